"""What an owner sees of an agent's descendants."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import InputError
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children.control import Reach, locate, within
from automaton.features.children.local_host import LOCAL, home_of
from automaton.features.children.messages import ROOT
from automaton.features.children.registry import FamilyRegistry, Member, Transition
from automaton.features.children.stages import ChildStage
from automaton.money.funds import Tier


@dataclass(frozen=True)
class Child:
    """Its figures are those of the last visit, and None before the first."""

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


def tree(core: Core) -> list[Child]:
    """Depth first. It contacts nobody."""
    home, below = locate(core.home)
    if below == ROOT:
        return _children(FamilyRegistry(core), home, below)
    root = Core(home, core.clock)
    with closing(root.database):
        return _children(FamilyRegistry(root), home, below)


def refresh(core: Core) -> list[str]:
    """Visit every descendant. Returns a sentence for each that could not be reached."""
    return within(core, lambda reach: reach.visit(reach.members), [])


def history(core: Core, name: str) -> list[Transition]:
    async def read(reach: Reach) -> list[Transition]:
        return reach.register.history(named(reach.register.listed(reach.below), name).id)

    return within(core, read, [], even_if_childless=True)


def named(members: list[Member], name: str) -> Member:
    found = [m for m in members if name.strip().lower() in (m.id, m.name.lower())]
    found = [m for m in found if m.stage is not ChildStage.CLEANED_UP] or found[-1:]
    if len(found) > 1:
        raise InputError(
            f"Several are called {name}. Give one of: {', '.join(m.id for m in found)}."
        )
    if not found:
        raise InputError(f"There is no child {name!r}. See `automaton children`.")
    return found[0]


def _children(register: FamilyRegistry, root: Home, below: str) -> list[Child]:
    depths = {below: 0}
    children = []
    for member in register.listed(below):
        depths[member.id] = depths[member.parent] + 1
        figures, gone = member.figures, member.stage is ChildStage.CLEANED_UP
        held = f"Stopped: {member.held}." if member.held and not gone else None
        children.append(
            Child(
                id=member.id,
                name=member.name,
                parent=None if member.parent == below else member.parent,
                depth=depths[member.id],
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
            )
        )
    return children
