"""An agent inside another Python program."""

import asyncio
import os
import threading
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from automaton.agent import jobs, talk
from automaton.agent.extension_api import ExtensionTool, Store, query_store
from automaton.agent.extensions import HOST_NAMESPACE
from automaton.agent.jobs import JobReport
from automaton.agent.journal import Journal, Turn
from automaton.core.approvals import Approval, Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.errors import InputError
from automaton.core.fields import Dollars, first_problem
from automaton.core.home import Home
from automaton.core.notices import Notice, NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.money.books import Entry
from automaton.runtime import admin, control, creation, scheduler, views
from automaton.runtime.launch import require_runnable

Amount = Usd | Decimal | str | int | float
"""In dollars."""

_running_here: set[Home] = set()


class Agent:
    """Acts with the owner's authority. Any thread may use it, whether or not the agent runs."""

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
        passphrase: str | None = None,
        tools: Iterable[ExtensionTool] = (),
    ) -> Self:
        """What `automaton init` does. It calls no model."""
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
        """Without `home`, the one that the command line would use."""
        return cls(Home.at(None if home is None else Path(home)), tools, passphrase)

    def run(self) -> None:
        """Live until a stop."""
        asyncio.run(self.run_async())

    def run_until_idle(self) -> None:
        """Do all that is due now, then return."""
        asyncio.run(self.run_async(until_idle=True))

    async def run_async(self, *, until_idle: bool = False) -> None:
        """The same on your own event loop. Cancelling it ends all it started, with no stop."""
        core = self._core
        with core.process.claim() as wake_pipe:
            _running_here.add(self._home)
            try:
                require_runnable(core)
                agent = scheduler.Scheduler(core, self._passphrase, self._tools)
                await agent.obey(agent.settle() if until_idle else agent.live(), wake_pipe)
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
        """What `automaton say` does. Returns the job's id; the reply comes to `messages`."""
        if isinstance(files, str | os.PathLike):
            raise InputError("`files` takes a list of paths.")
        paths, cap = [Path(file) for file in files], None if budget is None else _dollars(budget)
        return talk.say(self._core, text, files=paths, budget=cap, hurry=hurry, new=new).job

    def cancel(self) -> None:
        """End the running job. It does not wait for that, so the agent's own loop may call it."""
        jobs.cancel(self._home, wait=False)

    def jobs(self, most: int = 100) -> list[JobReport]:
        """The latest, oldest first."""
        return jobs.latest(self._core, most)

    def fund(self, amount: Amount) -> None:
        admin.fund(self._core, _dollars(amount))

    def configure(self, key: str, value: str) -> None:
        """What `automaton config set` does, for any key but `network`."""
        if key.strip().lower() == "network":
            raise InputError("A new network needs a new key. Use `automaton config set network`.")
        admin.change_setting(self._core, key, value)

    def pause(self) -> None:
        control.halt(self._home, Control.PAUSED)

    def resume(self) -> None:
        control.resume(self._core)

    def stop(self) -> None:
        """Makes `run` return, and refuse until `resume`. Its descendants stop too."""
        if self._home not in _running_here:
            control.halt(self._home, Control.STOPPED)
            return
        # `halt` waits and then kills the agent's process, which is the caller's own.
        self._core.switch.engage(Control.STOPPED)
        self._core.process.nudge()
        self._core.audit.record("owner", Control.STOPPED)
        unreached = control.halt_descendants(self._home, Control.STOPPED, None)
        control.require_reached("The agent is stopped", unreached)

    def approvals(self) -> list[Approval]:
        """Those that wait."""
        return Approvals(self._core).live(ApprovalState.PENDING)

    def decide(self, approval_id: int, *, approve: bool) -> None:
        admin.decide(self._core, approval_id, approve=approve)

    def status(self) -> views.Status:
        return views.status(self._core)

    def messages(self, most: int = 100) -> list[Notice]:
        """The latest that the agent wrote to its owner, oldest first."""
        return self._core.notices.latest(most, NoticeKind.MESSAGE)

    def turns(self, most: int = 100) -> list[Turn]:
        """The latest, oldest first."""
        return Journal(self._core.database, self._core.clock).latest_turns(most)

    def transactions(self, *, after: int = 0) -> list[Entry]:
        """The ledger's entries with an id above `after`, oldest first."""
        return list(views.current_funds(self._core).books.entries(after=after))

    def store(self, extension: str = HOST_NAMESPACE) -> Store:
        """An installed extension's, by its entry point's name, or else that of your `tools`."""
        return Store(lambda *query: query_store(self._core.database, *query), extension)

    @property
    def _core(self) -> Core:
        """An SQLite connection belongs to one thread."""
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
    try:
        return TypeAdapter(Dollars).validate_python(amount)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
