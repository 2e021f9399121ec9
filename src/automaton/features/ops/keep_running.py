"""Offers, at the end of `init`, to have the system's service manager run the agent."""

import shlex
import subprocess
import time

import typer

from automaton.commands.output import show, show_error
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.features.ops import autostart
from automaton.runtime import admin
from automaton.runtime.hooks import AFTER_INIT

_START_SECONDS = 10


@AFTER_INIT
def offer_autostart(core: Core) -> None:
    if not typer.confirm("Start it now, and keep it running across crashes and reboots?"):
        return
    for name in autostart.unstored_keys(core):
        if typer.confirm(f"A service does not see this shell. Store {name}?", default=True):
            admin.store_key(core, name, core.home.secret(name) or "")
    plan = autostart.plan(core.home, autostart.usual_manager())
    autostart.write(core, plan)
    show("\n".join(f"Wrote {path}." for path in plan.files))
    if cautions := autostart.cautions(core):
        raise AutomatonError("\n".join([*cautions, "Then turn it on with:", *plan.start]))
    _turn_on(core, plan)


def _turn_on(core: Core, plan: autostart.ServicePlan) -> None:
    for position, line in enumerate(plan.start):
        if not _succeeds(line):
            rest = ["That failed. Once it is mended, run:", *plan.start[position:]]
            return show_error("\n".join(rest))
    deadline = time.monotonic() + _START_SECONDS
    while not core.process.running:
        if time.monotonic() > deadline:
            raise AutomatonError("The service has not started it. `automaton doctor` may say why.")
        time.sleep(0.05)
    show("\n  ".join(["It runs. `automaton stop` ends it, and these undo the rest:", *plan.remove]))


def _succeeds(line: str) -> bool:
    show(f"$ {line}")
    try:
        return subprocess.run(shlex.split(line), check=False).returncode == 0
    except FileNotFoundError:
        return False
