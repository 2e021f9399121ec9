"""Many agents at once: homes on this machine, and the pods of a namespace."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from automaton.core.clock import Clock
from automaton.core.control import Control, Switch
from automaton.core.errors import AutomatonError, InputError, explain
from automaton.core.home import Home
from automaton.core.money import ZERO, Usd
from automaton.core.process import AgentProcess
from automaton.lineage.local import root_of
from automaton.owner.fleet_members import Glance, Local, Member, pods_of

Result = TypeVar("Result")
_AT_ONCE = 32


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
class Round(Generic[Result]):
    """What came of asking every agent the same."""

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
        """Each folder is a home, or holds homes. With nothing named, it is the `usual` home."""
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

    def look(self) -> Round[Glance]:
        return asyncio.run(self._ask_all(lambda member: member.look()))

    def switch(self, position: Control) -> Round[str]:
        """Returns the places where it took effect."""

        async def ask(member: Member) -> list[str]:
            await member.switch(position)
            return [member.place]

        if position is not Control.ACTIVE:
            self._engage_at_once(position)
        return asyncio.run(self._ask_all(ask))

    def _engage_at_once(self, position: Control) -> None:
        """So that no agent spends on while others are slow to end. A failure shows afterwards."""
        for home in self.homes:
            with suppress(OSError):
                Switch(home, Clock()).engage(position)
        for home in self.homes:
            with suppress(OSError):
                AgentProcess(home).nudge()

    async def _ask_all(self, ask: Callable[[Member], Awaitable[list[Result]]]) -> Round[Result]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_AT_ONCE))
        outcome: Round[Result] = Round()
        await _ask_each(map(Local, self.homes), ask, outcome)
        if self.namespace:
            try:
                async with pods_of(self.namespace, self.context) as pods:
                    await _ask_each(pods, ask, outcome)
            except AutomatonError as error:
                outcome.unreached.append(Unreached(f"namespace {self.namespace}", str(error)))
        return outcome


def totals(glances: Sequence[Glance]) -> dict[str, Total]:
    """Agents that think on play money are never added to the others."""

    def total(group: list[Glance]) -> Total:
        return Total(
            agents=len(group),
            balance=sum((each.balance for each in group), ZERO),
            burn_per_day=sum((each.burn_per_day for each in group), ZERO),
            profit=sum((each.profit for each in group), ZERO),
            pending_approvals=sum(each.pending_approvals for each in group if not each.is_child),
        )

    return {
        "real": total([each for each in glances if not each.thinks_on_play_money]),
        "play": total([each for each in glances if each.thinks_on_play_money]),
    }


def _homes_in(folder: Home) -> list[Home]:
    """A folder with none stands for itself, and so is named as not reached."""

    def is_home(home: Home) -> bool:
        try:
            return home.settings.exists() or home.database.exists()
        except PermissionError:
            return home.root.name != "lost+found"

    if is_home(folder):
        return [folder]
    return list(filter(is_home, map(Home.at, sorted(folder.root.glob("*/"))))) or [folder]


async def _ask_each(
    members: Iterable[Member],
    ask: Callable[[Member], Awaitable[list[Result]]],
    outcome: Round[Result],
) -> None:
    turn = asyncio.Semaphore(_AT_ONCE)

    async def answer(member: Member) -> list[Result] | Unreached:
        try:
            async with turn:
                return await ask(member)
        except Exception as error:  # Whatever ails one agent, a stop must reach the others.
            return Unreached(member.place, explain(error))

    for each in await asyncio.gather(*map(answer, members)):
        if isinstance(each, Unreached):
            outcome.unreached.append(each)
        else:
            outcome.reached += each
