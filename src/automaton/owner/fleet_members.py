"""One agent of a fleet, wherever it lives."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Protocol

from pydantic import PlainValidator, TypeAdapter

from automaton.core.base import Core
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.money import ZERO, Usd
from automaton.core.text import json_object
from automaton.lineage.errands import Descent
from automaton.lineage.stages import Stage
from automaton.owner import control, family, views
from automaton.policy.approvals import Approvals, Standing
from automaton.treasury.tiers import Tier

if TYPE_CHECKING:
    from automaton.kubernetes.namespace import Namespace

COMMANDS = {Control.ACTIVE: "resume", Control.PAUSED: "pause", Control.STOPPED: "stop"}
_Signed = Annotated[Usd, PlainValidator(lambda text: Usd.nearest(Decimal(text)))]
_SignedOrNone = Annotated[
    Usd | None, PlainValidator(lambda text: None if text is None else Usd.nearest(Decimal(text)))
]


@dataclass(frozen=True)
class Glance:
    name: str
    place: str
    is_child: bool
    state: views.State
    control: Control
    process_running: bool
    tier: Tier
    balance: _Signed
    burn_per_day: _Signed
    runway_days: float | None
    profit: _Signed
    """Without its descendants', or a total would count that money twice."""
    play_money: bool
    pending_approvals: int
    """A root's include its descendants'."""
    play_profit: _SignedOrNone = None

    @property
    def thinks_on_play_money(self) -> bool:
        return self.play_money and self.play_profit is None


class Member(Protocol):
    @property
    def place(self) -> str: ...

    async def look(self) -> list[Glance]: ...

    async def switch(self, position: Control) -> None: ...


@dataclass(frozen=True)
class Local:
    home: Home

    @property
    def place(self) -> str:
        return str(self.home.root)

    async def look(self) -> list[Glance]:
        """With its descendants on this machine."""
        core = Core(self.home)
        with closing(core.database):
            glances, children = [_glance_at(core)], family.tree(core)
        for child in children:
            if child.home and child.address and child.status is not Stage.CLEANED_UP:
                core = Core(Home(child.home))
                with closing(core.database):
                    glances.append(_glance_at(core))
        return glances

    async def switch(self, position: Control) -> None:
        await asyncio.to_thread(self._switch, position)

    def _switch(self, position: Control) -> None:
        if position is not Control.ACTIVE:
            control.halt(self.home, position)
            return
        core = Core(self.home)
        with closing(core.database):
            if core.switch.position is not Control.RETIRED:
                control.resume(core)


def _glance_at(core: Core) -> Glance:
    status, report = views.status(core), views.report(core)
    return Glance(
        name=status.name,
        place=str(core.home.root),
        is_child=Descent.of(core) is not None,
        state=status.state,
        control=status.control,
        process_running=status.process_running,
        tier=status.tier,
        balance=status.balance,
        burn_per_day=status.burn_per_day,
        runway_days=status.runway_days,
        profit=report.profit + report.by_category.get("children", ZERO),
        play_money=report.play_money,
        play_profit=report.play_profit,
        pending_approvals=len(Approvals(core).live(Standing.PENDING)),
    )


@dataclass(frozen=True)
class Pod:
    """It runs the same `fleet` command on its one home."""

    namespace: "Namespace"
    agent: str

    @property
    def place(self) -> str:
        return f"{self.namespace.name}/{self.agent}"

    async def look(self) -> list[Glance]:
        ran = await self.namespace.run(self.agent, "fleet", "status", "--json")
        try:
            glances = TypeAdapter(list[Glance]).validate_python(
                json_object(ran.checked()).get("agents")
            )
        except (ValueError, TypeError, ArithmeticError):
            raise AutomatonError("Its answer is not a status. Check its image's release.") from None
        return [replace(glance, place=self.place) for glance in glances]

    async def switch(self, position: Control) -> None:
        async def attempt() -> None:
            (await self.namespace.run(self.agent, "fleet", COMMANDS[position], "--yes")).checked()

        await self.namespace.deliver(self.agent, position, attempt)


@asynccontextmanager
async def pods_of(name: str, context: str | None) -> AsyncIterator[list[Pod]]:
    from automaton.kubernetes.namespace import Namespace

    async with Namespace.opened(name, context) as namespace:
        if not (agents := await namespace.agents()):
            raise AutomatonError("It holds no agent. Check its name, and the context.")
        yield [Pod(namespace, agent) for agent in agents]
