"""Turns this process into the agent's: takes the lock, builds it and handles the signals."""

import asyncio
import gc
import logging
import os
import signal
import sys
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.errors import StoppedError
from automaton.core.switch import Control
from automaton.models.sdk.host import kept_apart
from automaton.models.selection import Model
from automaton.money.funds import Funds

if TYPE_CHECKING:
    from automaton.runtime.scheduler import Scheduler

log = logging.getLogger(__name__)


def run(core: Core, *, until_idle: bool, passphrase: str | None, watched: bool = False) -> None:
    """Run until a stop, Ctrl-C or SIGTERM, or with `until_idle` until nothing is due."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), core.process.claim() as wake_pipe:
        control = require_runnable(core)
        logging.getLogger("automaton").setLevel(core.settings.log_level.upper())
        funds = Funds(core)
        log.info("%s is %s with %s", core.settings.name, control, funds.balance())
        asyncio.run(_serve(core, _assemble(core, passphrase, watched), wake_pipe, until_idle))


def require_runnable(core: Core) -> Control:
    """Raise if the agent may not run. Call it under the lock, so that a later stop is heard."""
    if (control := core.switch.position) is Control.RETIRED:
        raise StoppedError("The agent is retired, and never runs again.")
    if control is Control.STOPPED:
        raise StoppedError("The agent is stopped. Allow it to run with `automaton resume`.")
    return control


def _assemble(core: Core, passphrase: str | None, watched: bool) -> "Scheduler":
    # Importing makes many lasting objects. Collecting among them only slows the start, and every
    # collection after it.
    gc.disable()
    from automaton.runtime.scheduler import Scheduler

    agent = Scheduler(core, passphrase, watched=watched)
    gc.freeze()
    gc.enable()
    return agent


async def _serve(core: Core, agent: "Scheduler", wake_pipe: int, until_idle: bool) -> None:
    if sys.version_info < (3, 12) and hasattr(os, "pidfd_open"):
        # Later Pythons do this themselves. It saves a thread for each command.
        watcher = asyncio.PidfdChildWatcher()
        watcher.attach_loop(asyncio.get_running_loop())
        asyncio.set_child_watcher(watcher)
    models = core.settings.models
    provider = "compatible" if models.base_url else Model(models.normal).provider
    # A process that ends when idle has no need of a second one that does.
    async with nullcontext() if until_idle else kept_apart(provider):
        work = agent.run_until_idle() if until_idle else agent.live()
        await _until_signalled(asyncio.ensure_future(agent.obey(work, wake_pipe)))


async def _until_signalled(serving: asyncio.Task[None]) -> None:
    def leave() -> None:
        if not serving.cancelling():
            serving.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, leave)
    with suppress(asyncio.CancelledError):
        await serving
