"""Declares `market`, and brings in the commands of `go_live_commands.py`."""

from typing import Annotated, Any

import typer

from automaton.commands.declare import Shown, command
from automaton.core.base import Core
from automaton.features.market.go_live_commands import go_live, withdraw_rest  # noqa: F401


@command("market")
def market(
    core: Core,
    query: Annotated[
        list[str] | None, typer.Argument(help="A need, in a few words.", show_default=False)
    ] = None,
) -> Shown[dict[str, Any]]:
    """Show what others sell, at what price and to how many. With no query, where the demand is.

    \b
    Example:
      automaton market "text from a PDF"
    """
    import asyncio  # The help loads every command, and has no time to spare.

    from automaton.core.http import Http
    from automaton.features.market.bazaar import Bazaar
    from automaton.features.market.survey import survey

    found = asyncio.run(survey(core, Bazaar(Http(), core.settings), " ".join(query or ())))
    return Shown(found.data(), found.text())
