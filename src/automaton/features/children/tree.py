"""Shows the owner an agent's descendants, as the registry has them. It contacts nobody."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children.hosts import LOCAL, home_of, locate
from automaton.features.children.protocol import ROOT, ChildStage
from automaton.features.children.registry import ADOPTED, FamilyRegistry, Member, Transition
from automaton.money.funds import Tier
from automaton.runtime.views import Doing


@dataclass(frozen=True)
class Child:
    """Describes a descendant. Its figures are those of the last sync, and None before the first."""

    id: str
    name: str
    parent: str | None
    """The id of another in the list, or None for a child of the agent that was asked."""
    depth: int
    status: ChildStage
    control: Control | None
    host: str
    home: Path | None
    address: Address | None
    balance: Usd | None
    tier: Tier | None
    profit: Usd | None
    play_profit: Usd | None
    drift: float | None
    genesis: str
    problem: str | None
    seen_at: datetime | None
    doing: str | None
    last_step: str | None
    unreached: str | None
    """Why the latest try to reach it failed, if it did."""

    @property
    def trouble(self) -> str | None:
        """Complete "It is …" for one that the owner should look at."""
        if self.status is ChildStage.CLEANED_UP or self.host == ADOPTED:
            return None
        if self.unreached:
            return "out of reach"
        if self.status in (ChildStage.UNHEALTHY, ChildStage.FAILED):
            return "unhealthy"
        if self.status is not ChildStage.HEALTHY:
            return None
        if self.tier and self.tier.in_distress:
            return Doing.DEAD if self.tier is Tier.DEAD else Doing.CRITICAL
        return self.doing if self.doing in (Doing.BLOCKED, Doing.NOT_RUNNING) else None


def tree(core: Core) -> list[Child]:
    """List an agent's descendants, depth first."""
    with _registry_of(core) as (registry, root, below):
        members = registry.listed(below)
    depths = {below: 0}
    for member in members:
        depths[member.id] = depths[member.parent] + 1
    return [_child(member, root, depths[member.id]) for member in members]


def history(core: Core, name: str) -> list[Transition]:
    with _registry_of(core) as (registry, _, below):
        return registry.history(registry.named(name, below).id)


@contextmanager
def _registry_of(core: Core) -> Iterator[tuple[FamilyRegistry, Home, str]]:
    home, below = locate(core.home)
    if below == ROOT:
        yield FamilyRegistry(core), home, below
        return
    root = Core(home, core.clock)
    with closing(root.database):
        yield FamilyRegistry(root), home, below


def _child(member: Member, root: Home, depth: int) -> Child:
    figures, gone = member.figures, member.stage is ChildStage.CLEANED_UP
    held = f"Stopped: {member.held}." if member.held and not gone else None
    return Child(
        id=member.id,
        name=member.name,
        parent=member.parent if depth > 1 else None,
        depth=depth,
        status=member.stage,
        control=figures.control if figures else None,
        host=member.host,
        home=home_of(root, member.id).root if member.host == LOCAL else None,
        address=member.address,
        balance=Usd(figures.balance_micros) if figures else None,
        tier=figures.tier if figures and not gone else None,
        profit=figures.profit if figures else None,
        play_profit=figures.play_profit if figures else None,
        drift=figures.drift if figures else None,
        genesis=member.genesis,
        problem=member.problem or held,
        seen_at=utc(member.visited_at) if member.visited_at else None,
        doing=figures.doing if figures and not gone else None,
        last_step=figures.last_step if figures and not gone else None,
        unreached=None if gone else member.unreached,
    )
