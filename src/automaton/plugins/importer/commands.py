"""`import`."""

from pathlib import Path
from typing import Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    show,
    show_fields,
    show_json,
)
from automaton.commands.prompts import passphrase_to_encrypt
from automaton.core.home import Home
from automaton.core.usd import Usd
from automaton.features.backup.commands import RpcOption

app = typer.Typer()


@app.command("import")
def import_original(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The original's folder.")],
    rpc_url: RpcOption = None,
    conway_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Conway's API, kept as `conway.api_url`.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="M", help="provider:name, in place of its models.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server.")
    ] = None,
    budget: Annotated[str, typer.Option(metavar="USD", help="A first allowance.")] = "0",
    encrypt: Annotated[
        bool, typer.Option("--encrypt", help="Encrypt the wallet's key with a passphrase.")
    ] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move an agent in from the TypeScript original, paused. Its folder is not changed.

    \b
    Example:
      automaton import ~/.automaton --home ~/ada
    """
    from automaton.plugins.importer.moving import import_agent
    from automaton.plugins.importer.settings import Choices

    passphrase = passphrase_to_encrypt() if encrypt else None
    choices = Choices(rpc_url, conway_url, model, base_url, Usd.parse(budget), passphrase)
    imported = import_agent(folder, Home.at(home), choices)
    if as_json:
        return show_json(imported)
    show(f"Imported {imported.name} to {imported.home}. It is paused.\n")
    holds = "a balance not known yet" if imported.wallet is None else imported.wallet
    brought = [f"{kind}: {number:,}" for kind, number in imported.brought.items()]
    show_fields(
        [
            ("Wallet", f"{imported.address} on base, with {holds}"),
            ("Credits", imported.credits),
            ("Brought", ", ".join(["the key", "settings", *brought])),
            ("Left behind", "\n".join(imported.left_behind) or None),
            ("Note", "\n".join(imported.notes) or None),
        ]
    )
    show("\nStop the original for good: it has the same key, and its payments would freeze the")
    show("wallet here. Then `automaton backup FILE`, `automaton resume` and `automaton run`.")
