"""`identity`."""

from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    JsonOption,
    YesOption,
    confirm,
    open_core,
    show,
    show_fields,
    show_json,
    show_table,
)
from automaton.commands.prompts import passphrase_for
from automaton.core.clock import iso

if TYPE_CHECKING:
    from automaton.plugins.erc8004.admin import IdentityView

app = typer.Typer()


@app.command()
def identity(
    register: Annotated[
        bool, typer.Option("--register", help="Register the agent, or update its entry. Costs gas.")
    ] = False,
    yes: YesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Its public ERC-8004 identity and reputation.

    \b
    Example:
      automaton identity
    """
    from automaton.plugins.erc8004 import admin

    core = open_core(home)
    if register:
        name, network = core.settings.name, core.settings.network
        confirm(f"List {name} in the public registry on {network}, for good?", yes=yes)
        admin.register(core, passphrase_for(core))
    found = admin.identity(core)
    if as_json:
        return show_json(found)
    _show_identity(found)
    if found.transactions:
        rows = [
            (iso(t.at), t.what, t.outcome, t.gas_eth, t.transaction) for t in found.transactions
        ]
        show()
        show_table(("When", "What", "Outcome", "ETH", "Transaction"), rows, empty="")


def _show_identity(found: "IdentityView") -> None:
    absent = "not registered; `automaton identity --register` does that"
    place = "on the chain itself" if (found.uri or "").startswith("data:") else found.uri
    stale = "" if found.current else " (out of date)"
    listed = [f"{s.get('title', s['name'])}  {s['endpoint']}" for s in found.file["services"]]
    show_fields(
        [
            ("Agent", absent if found.agent_id is None else found.agent_id),
            ("Registry", found.registry),
            ("File", place and place + stale),
            ("Lists" if found.uri else "Would list", "\n".join(listed)),
            ("Reputation", found.reputation),
            ("For gas", found.eth and f"{found.eth} ETH"),
            ("Chain", found.unreadable),
        ]
    )
