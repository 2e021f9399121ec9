"""Declares `import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import fields
from automaton.commands.prompts import passphrase_to_encrypt
from automaton.core.home import Home
from automaton.core.usd import Usd

if TYPE_CHECKING:
    from automaton.plugins.importer.moving import Imported


@command("import")
def import_original(
    home: Home,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The original's folder.")],
    rpc_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The chain's node, kept as `chain.rpc_url`.")
    ] = None,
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
) -> Shown["Imported"]:
    """Move an agent in from the TypeScript original, paused. Its folder is not changed.

    \b
    Example:
      automaton import ~/.automaton --home ~/ada
    """
    from automaton.plugins.importer.moving import import_agent
    from automaton.plugins.importer.settings import ImportOptions

    passphrase = passphrase_to_encrypt() if encrypt else None
    options = ImportOptions(rpc_url, conway_url, model, base_url, Usd.parse(budget), passphrase)
    imported = import_agent(folder, home, options)
    holds = "a balance not known yet" if imported.wallet is None else imported.wallet
    brought = [f"{kind}: {number:,}" for kind, number in imported.brought.items()]
    summary = fields(
        [
            ("Wallet", f"{imported.address} on base, with {holds}"),
            ("Credits", imported.credits),
            ("Brought", ", ".join(["the key", "settings", *brought])),
            ("Left behind", "\n".join(imported.left_behind) or None),
            ("Note", "\n".join(imported.notes) or None),
        ]
    )
    return Shown(
        imported,
        f"Imported {imported.name} to {imported.home}. It is paused.\n\n{summary}\n\n"
        "Stop the original for good: it has the same key, and its payments would freeze the\n"
        "wallet here. Then `automaton backup FILE`, `automaton resume` and `automaton run`.",
    )
