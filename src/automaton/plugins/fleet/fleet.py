"""Asks many agents the same at once: homes on this machine, and the pods of a namespace."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Generic, Protocol, TypeVar

from pydantic import PlainValidator, TypeAdapter

from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError, InputError, explain
from automaton.core.home import Home
from automaton.core.process import AgentProcess
from automaton.core.switch import Control, Switch
from automaton.core.text import json_object
from automaton.core.usd import ZERO, Usd
from automaton.features.children.public import ChildStage, Descent, root_of, tree
from automaton.money.funds import Tier
from automaton.runtime import control, views

if TYPE_CHECKING:
    from automaton.plugins.fleet.kubernetes import Namespace


COMMANDS = {Control.ACTIVE: "resume", Control.PAUSED: "pause", Control.STOPPED: "stop"}
_Signed = Annotated[Usd, PlainValidator(lambda text: Usd.nearest(Decimal(text)))]
_SignedOrNone = Annotated[
    Usd | None, PlainValidator(lambda text: None if text is None else Usd.nearest(Decimal(text)))
]

Result = TypeVar("Result")
_AT_ONCE = 32


@dataclass(frozen=True)
class AgentSummary:
    name: str
    place: str
    is_child: bool
    state: views.AgentState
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


class FleetAgent(Protocol):
    @property
    def place(self) -> str: ...

    async def status(self) -> list[AgentSummary]: ...

    async def switch(self, position: Control) -> None: ...


@dataclass(frozen=True)
class LocalAgent:
    home: Home

    @property
    def place(self) -> str:
        return str(self.home.root)

    async def status(self) -> list[AgentSummary]:
        """Summarize it, and its descendants on this machine."""
        core = Core(self.home)
        with closing(core.database):
            summaries, children = [_summary_of(core)], tree(core)
        for child in children:
            if child.home and child.address and child.status is not ChildStage.CLEANED_UP:
                core = Core(Home(child.home))
                with closing(core.database):
                    summaries.append(_summary_of(core))
        return summaries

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


def _summary_of(core: Core) -> AgentSummary:
    status, report = views.status(core), views.report(core, by_service=False)
    return AgentSummary(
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
        pending_approvals=len(Approvals(core).live(ApprovalState.PENDING)),
    )


@dataclass(frozen=True)
class PodAgent:
    """Reaches an agent in a pod, by running the same `fleet` command there."""

    namespace: "Namespace"
    agent: str

    @property
    def place(self) -> str:
        return f"{self.namespace.name}/{self.agent}"

    async def status(self) -> list[AgentSummary]:
        output = await self.namespace.run(self.agent, "fleet", "status", "--json")
        try:
            summaries = TypeAdapter(list[AgentSummary]).validate_python(
                json_object(output).get("agents")
            )
        except (ValueError, TypeError, ArithmeticError):
            raise AutomatonError("Its answer is not a status. Check its image's release.") from None
        return [replace(summary, place=self.place) for summary in summaries]

    async def switch(self, position: Control) -> None:
        attempt = partial(self.namespace.run, self.agent, "fleet", COMMANDS[position], "--yes")
        await self.namespace.deliver(self.agent, position, attempt)


@asynccontextmanager
async def pods_of(name: str, context: str | None) -> AsyncIterator[list[PodAgent]]:
    from automaton.plugins.fleet.kubernetes import Namespace

    async with Namespace.opened(name, context) as namespace:
        if not (agents := await namespace.agents()):
            raise AutomatonError("It holds no agent. Check its name, and the context.")
        yield [PodAgent(namespace, agent) for agent in agents]


@dataclass(frozen=True)
class Total:
    agents: int
    balance: Usd
    burn_per_day: Usd
    profit: Usd
    pending_approvals: int


@dataclass(frozen=True)
class Unreached:
    place: str
    reason: str


@dataclass
class FleetResults(Generic[Result]):
    """Holds what came of asking every agent the same."""

    reached: list[Result] = field(default_factory=list)
    unreached: list[Unreached] = field(default_factory=list)


@dataclass(frozen=True)
class Fleet:
    homes: Sequence[Home]
    namespace: str | None = None
    context: str | None = None

    @classmethod
    def find(
        cls, folders: Sequence[Path], namespace: str | None, context: str | None, usual: Home
    ) -> "Fleet":
        """Gather the homes that the folders are or hold. With nothing named, take the `usual`."""
        if namespace is not None and not re.fullmatch(r"[a-z0-9-]{1,63}", namespace):
            raise InputError(
                f"{namespace!r} is no namespace. Use lower-case letters, digits and dashes."
            )
        if context and not namespace:
            raise InputError("--context needs --namespace.")
        named = [Home.at(folder) for folder in folders] or ([] if namespace else [usual])
        homes = dict.fromkeys(home for each in named for home in _homes_in(each))
        # A root covers its descendants.
        return cls([home for home in homes if root_of(home) not in homes], namespace, context)

    def status(self) -> FleetResults[AgentSummary]:
        return asyncio.run(self._ask_all(lambda agent: agent.status()))

    def switch(self, position: Control) -> FleetResults[str]:
        """Move every switch, and give the places where that took effect."""

        async def ask(agent: FleetAgent) -> list[str]:
            await agent.switch(position)
            return [agent.place]

        if position is not Control.ACTIVE:
            self._engage_at_once(position)
        return asyncio.run(self._ask_all(ask))

    def _engage_at_once(self, position: Control) -> None:
        """Halt the local ones first, or some would spend on while others are slow to end."""
        # A failure shows when each is asked afterwards.
        for home in self.homes:
            with suppress(OSError):
                Switch(home, Clock()).engage(position)
        for home in self.homes:
            with suppress(OSError):
                AgentProcess(home).nudge()

    async def _ask_all(
        self, ask: Callable[[FleetAgent], Awaitable[list[Result]]]
    ) -> FleetResults[Result]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_AT_ONCE))
        results: FleetResults[Result] = FleetResults()
        await _ask_each(map(LocalAgent, self.homes), ask, results)
        if self.namespace:
            try:
                async with pods_of(self.namespace, self.context) as pods:
                    await _ask_each(pods, ask, results)
            except AutomatonError as error:
                results.unreached.append(Unreached(f"namespace {self.namespace}", str(error)))
        return results


def totals(summaries: Sequence[AgentSummary]) -> dict[str, Total]:
    """Add up the agents that think on real money, and apart from them those on play money."""

    def total(group: list[AgentSummary]) -> Total:
        return Total(
            agents=len(group),
            balance=sum((each.balance for each in group), ZERO),
            burn_per_day=sum((each.burn_per_day for each in group), ZERO),
            profit=sum((each.profit for each in group), ZERO),
            pending_approvals=sum(each.pending_approvals for each in group if not each.is_child),
        )

    return {
        "real": total([each for each in summaries if not each.thinks_on_play_money]),
        "play": total([each for each in summaries if each.thinks_on_play_money]),
    }


def _homes_in(folder: Home) -> list[Home]:
    """List a folder's homes. One with none stands for itself, and is named as not reached."""

    def is_home(home: Home) -> bool:
        try:
            return home.settings.exists() or home.database.exists()
        except PermissionError:
            return home.root.name != "lost+found"

    if is_home(folder):
        return [folder]
    return list(filter(is_home, map(Home.at, sorted(folder.root.glob("*/"))))) or [folder]


async def _ask_each(
    agents: Iterable[FleetAgent],
    ask: Callable[[FleetAgent], Awaitable[list[Result]]],
    results: FleetResults[Result],
) -> None:
    semaphore = asyncio.Semaphore(_AT_ONCE)

    async def answer(agent: FleetAgent) -> list[Result] | Unreached:
        try:
            async with semaphore:
                return await ask(agent)
        except Exception as error:  # Whatever ails one agent, a stop must reach the others.
            return Unreached(agent.place, explain(error))

    for each in await asyncio.gather(*map(answer, agents)):
        if isinstance(each, Unreached):
            results.unreached.append(each)
        else:
            results.reached += each
