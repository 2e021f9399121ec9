"""`soul`."""

from typing import Annotated

import typer

from automaton.cli.common import HomeOption, JsonOption, open_core, show, show_json, show_table
from automaton.core.clock import iso
from automaton.core.errors import AutomatonError
from automaton.persona.change_log import mark

app = typer.Typer()


@app.command()
def soul(
    history: Annotated[bool, typer.Option("--history", help="List its versions.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Its purpose, values and strategy. To change them, edit self/SOUL.md.

    \b
    Example:
      automaton soul --history
    """
    from automaton.owner.soul import view_soul

    view = view_soul(open_core(home))
    if as_json:
        show_json(view.history if history else view)
    elif history:
        rows = [(c.id, iso(c.at), c.author, c.summary + mark(c.tainted)) for c in view.history]
        show_table(("Change", "When", "Who", "What"), rows, empty="It is as it was at birth.")
    else:
        show(view.text)
        show(
            f"Version {view.version}{mark(view.tainted)}. "
            f"Alignment with the genesis: {view.alignment:.2f} of 1."
        )
    if view.problem:
        raise AutomatonError(f"{view.problem} Until it is mended, the last sound version holds.")
