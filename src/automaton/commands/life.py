"""Declares `run`, `pause`, `resume` and `stop`."""

from contextlib import nullcontext, suppress
from typing import Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.prompts import passphrase_for
from automaton.core.base import Core
from automaton.core.errors import StoppedError
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.runtime import control


@command("run")
def run(
    core: Core,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Do all that is due now, then exit.")
    ] = False,
    supervised: Annotated[
        bool, typer.Option("--supervised", help="For launchd: exit 0, not 3, if it is stopped.")
    ] = False,
) -> None:
    """Let the agent live, until Ctrl-C or a stop.

    \b
    Example:
      automaton run
    """
    from automaton.commands.live_view import is_live, showing_life
    from automaton.runtime import launch

    passphrase = passphrase_for(core)
    with suppress(StoppedError) if supervised else nullcontext(), showing_life(core):
        launch.run(core, until_idle=until_idle, passphrase=passphrase, watched=is_live(core))


@command("pause", button=[])
def pause(home: Home) -> Shown[None]:
    """No thinking and no spending until you resume.

    \b
    Example:
      automaton pause
    """
    said = f"The agent is {control.halt(home, Control.PAUSED)}. It thinks and spends nothing"
    return Shown(None, f"{said} until `automaton resume`.", on_page=f"{said}.")


@command("resume", button=[])
def resume(core: Core) -> Shown[None]:
    """Lift a pause or a stop.

    \b
    Example:
      automaton resume
    """
    control.resume(core)
    if core.process.running:
        return Shown(None, "Resumed.")
    said = "Resumed. Start it with `automaton run`"
    return Shown(None, f"{said}, unless you use `autostart`.", on_page=f"{said}.")


@command("stop", button=[])
def stop(home: Home) -> Shown[None]:
    """End the process and all that it started.

    \b
    Example:
      automaton stop
    """
    position = control.halt(home, Control.STOPPED)
    said = "Stopped. It will not run again until `automaton resume`."
    return Shown(None, said, on_page=f"The agent is {position}.")
