"""Runs and steers an agent from inside another Python program.

Each method calls the function that the owner's command calls, on the `Core` of its own thread. So
an agent that runs on the caller's event loop hears of a change before it could seem idle.
"""

import asyncio
import os
import threading
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from automaton.agent import jobs, talk
from automaton.agent.extension_api import ExtensionTool, Store, query_store
from automaton.agent.extensions import HOST_NAMESPACE
from automaton.agent.jobs import JobReport
from automaton.agent.journal import Journal, Turn
from automaton.core.approvals import Approval, Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.errors import InputError
from automaton.core.fields import Dollars, checking_input
from automaton.core.home import Home
from automaton.core.notices import Notice, NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.money.books import Entry
from automaton.runtime import admin, approvals, control, creation, scheduler, views
from automaton.runtime.launch import require_runnable

Amount = Usd | Decimal | str | int | float
"""In dollars."""

_running_here: set[Home] = set()


class BaseAgent:
    """Holds the kernel's part of `automaton.Agent`, to which `exports` adds the features'."""

    def __init__(self, home: Home, tools: Iterable[ExtensionTool], passphrase: str | None) -> None:
        """Use `create` or `open`."""
        home.require_agent()
        self._home = home
        self._tools = _checked(tools)
        self._passphrase = passphrase
        self._of_thread = threading.local()

    @classmethod
    def create(
        cls,
        home: str | os.PathLike[str],
        *,
        name: str,
        genesis: str,
        model: str,
        budget: Amount = 5,
        cheap_model: str | None = None,
        cheapest_model: str | None = None,
        base_url: str | None = None,
        network: str = "none",
        creator: str | None = None,
        message: str | None = None,
        timezone: str = "UTC",
        passphrase: str | None = None,
        tools: Iterable[ExtensionTool] = (),
    ) -> Self:
        """Create an agent, as `automaton init` does. It calls no model."""
        where, checked = Home.at(Path(home)), _checked(tools)
        blueprint = creation.Blueprint(
            name=name,
            genesis=genesis,
            model=model,
            budget=_dollars(budget),
            cheap_model=cheap_model,
            cheapest_model=cheapest_model,
            base_url=base_url,
            message=message,
            network=network,
            creator=creator,
            timezone=timezone,
            passphrase=passphrase,
        )
        creation.create(where, blueprint).database.close()
        return cls(where, checked, passphrase)

    @classmethod
    def open(
        cls,
        home: str | os.PathLike[str] | None = None,
        *,
        tools: Iterable[ExtensionTool] = (),
        passphrase: str | None = None,
    ) -> Self:
        """Open the agent in `home`, or else the one that the command line would use."""
        return cls(Home.at(None if home is None else Path(home)), tools, passphrase)

    def run(self) -> None:
        """Live until a stop."""
        asyncio.run(self.run_async())

    def run_until_idle(self) -> None:
        """Do all that is due now, then return."""
        asyncio.run(self.run_async(until_idle=True))

    async def run_async(self, *, until_idle: bool = False) -> None:
        """Run on your own event loop. Cancelling it ends all it started, with no stop."""
        core = self._core
        with core.process.claim() as wake_pipe:
            _running_here.add(self._home)
            try:
                require_runnable(core)
                agent = scheduler.Scheduler(core, self._passphrase, self._tools)
                await agent.obey(agent.run_until_idle() if until_idle else agent.live(), wake_pipe)
            finally:
                _running_here.discard(self._home)

    def say(
        self,
        text: str,
        *,
        files: Iterable[str | os.PathLike[str]] = (),
        budget: Amount | None = None,
        hurry: bool = True,
        new: bool = False,
    ) -> int:
        """Send a message, as `automaton say` does, and return the job's id. See `messages`."""
        if isinstance(files, str | os.PathLike):
            raise InputError("`files` takes a list of paths.")
        paths, cap = [Path(file) for file in files], None if budget is None else _dollars(budget)
        return talk.say(self._core, text, files=paths, budget=cap, hurry=hurry, new=new).job

    def cancel(self) -> None:
        """End the running job. It does not wait for that, so the agent's own loop may call it."""
        jobs.cancel(self._home, wait=False)

    def jobs(self, most: int = 100) -> list[JobReport]:
        """List the latest jobs, oldest first."""
        return jobs.latest(self._core, most)

    def fund(self, amount: Amount) -> None:
        admin.fund(self._core, _dollars(amount))

    def configure(self, key: str, value: str) -> None:
        """Change any setting but `network`, as `automaton config set` does."""
        if key.strip().lower() == "network":
            raise InputError("A new network needs a new key. Use `automaton config set network`.")
        admin.change_setting(self._core, key, value)

    def pause(self) -> None:
        control.halt(self._home, Control.PAUSED)

    def resume(self) -> None:
        control.resume(self._core)

    def stop(self) -> None:
        """Make `run` return, and refuse until `resume`. Its descendants stop too."""
        control.halt(self._home, Control.STOPPED, wait=self._home not in _running_here)

    def approvals(self) -> list[Approval]:
        """List the requests that wait for a decision."""
        return Approvals(self._core).live(ApprovalState.PENDING)

    def decide(self, approval_id: int, *, approve: bool) -> None:
        approvals.decide(self._core, approval_id, approve=approve)

    def status(self) -> views.Status:
        return views.status(self._core)

    def messages(self, most: int = 100) -> list[Notice]:
        """List the latest messages that the agent wrote to its owner, oldest first."""
        return self._core.notices.latest(most, NoticeKind.MESSAGE)

    def turns(self, most: int = 100) -> list[Turn]:
        """List the latest turns, oldest first."""
        return Journal(self._core.database, self._core.clock).latest_turns(most)

    def transactions(self, *, after: int = 0) -> list[Entry]:
        """List the ledger's entries with an id above `after`, oldest first."""
        return list(views.current_funds(self._core).books.entries(after=after))

    def store(self, extension: str = HOST_NAMESPACE) -> Store:
        """Open an installed extension's store, by its entry point's name, or that of `tools`."""
        return Store(lambda *query: query_store(self._core.database, *query), extension)

    @property
    def _core(self) -> Core:
        """Open the home once for each thread, since an SQLite connection belongs to one."""
        if not hasattr(self._of_thread, "core"):
            self._of_thread.core = Core(self._home)
        core: Core = self._of_thread.core
        return core


def _checked(tools: Iterable[object]) -> list[ExtensionTool]:
    checked = []
    for each in tools:
        if not isinstance(each, ExtensionTool):
            raise InputError(f"{each!r} is not a tool. Decorate it with @tool(category, risk).")
        checked.append(each)
    return checked


def _dollars(amount: Amount) -> Usd:
    with checking_input():
        return TypeAdapter(Dollars).validate_python(amount)
