"""`run`, `pause`, `resume` and `stop`."""

from contextlib import nullcontext, suppress
from typing import Annotated

import typer

from automaton.commands.declare import command
from automaton.commands.output import HomeOption, open_core, show
from automaton.commands.prompts import passphrase_for
from automaton.core.errors import StoppedError
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.runtime import control

app = typer.Typer()


@app.command()
def run(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Do all that is due now, then exit.")
    ] = False,
    supervised: Annotated[
        bool, typer.Option("--supervised", help="For launchd: exit 0, not 3, if it is stopped.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Let the agent live, until Ctrl-C or a stop.

    \b
    Example:
      automaton run
    """
    from automaton.commands.live_view import is_live, showing_life
    from automaton.runtime import launch

    core = open_core(home)
    passphrase = passphrase_for(core)
    with suppress(StoppedError) if supervised else nullcontext(), showing_life(core):
        launch.run(core, until_idle=until_idle, passphrase=passphrase, watched=is_live(core))


@command("pause", button=[])
def pause(home: Home) -> str:
    """No thinking and no spending until you resume.

    \b
    Example:
      automaton pause
    """
    position = control.halt(home, Control.PAUSED)
    return f"The agent is {position}. It thinks and spends nothing until `automaton resume`."


@app.command()
def resume(home: HomeOption = None) -> None:
    """Lift a pause or a stop.

    \b
    Example:
      automaton resume
    """
    core = open_core(home)
    control.resume(core)
    how_to_start = " Start it with `automaton run`, unless you use `autostart`."
    show("Resumed." + ("" if core.process.running else how_to_start))


@app.command()
def stop(home: HomeOption = None) -> None:
    """End the process and all that it started.

    \b
    Example:
      automaton stop
    """
    control.halt(Home.at(home), Control.STOPPED)
    show("Stopped. It will not run again until `automaton resume`.")
