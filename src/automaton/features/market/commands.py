"""Declares `market`, `go-live` and `go-live withdraw`."""

from typing import Annotated, Any

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import YesOption, confirm, interactive, show, show_json
from automaton.commands.prompts import passphrase_for
from automaton.commands.wallet import ToOption, destination
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import printable

_LABELS = {"ok": "done", "warning": "note", "failed": "to do", "skipped": "later"}
_INDENT = " " * 7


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


@command("go-live", changes=True)
def go_live(core: Core, yes: YesOption = False, as_json: bool = False) -> None:
    """Walk from here to a public, listed shop, checking each step. Run it again at any point.

    \b
    Example:
      automaton go-live
    """
    from automaton.features.market.go_live import walk
    from automaton.features.market.own_listings import listing_wallets

    def agrees(question: str) -> bool:
        return yes or (interactive() and not as_json and typer.confirm(printable(question)))

    steps = {}
    for name, step in walk(core, passphrase_for(core), agrees):
        steps[name] = step
        if not as_json:
            show(f"{_LABELS[step.verdict]:<6} {name}: {step.detail}")
            lines = [f"→ {step.mend}"] if step.mend else []
            lines += [f"  {line}" for line in step.commands]
            for file, text in step.files.items():
                lines += [f"{file}:", *(f"  {line}" for line in text.splitlines())]
            for line in lines:
                show(_INDENT + line)
    remaining = [name for name, step in steps.items() if step.remains]
    if as_json:
        show_json(
            {
                "ok": not remaining,
                "network": core.settings.network,
                "listing_wallet": listing_wallets(core).get(core.settings.network),
                "remaining": remaining,
                "steps": [{"step": name, **vars(step)} for name, step in steps.items()],
            }
        )
    if remaining:
        raise AutomatonError(f"Still to do: {', '.join(remaining)}. Then run this again.")


@command("go-live withdraw")
def withdraw_rest(core: Core, to: ToOption = None, yes: YesOption = False) -> Shown[object]:
    """Take back what is left in the listing wallet.

    \b
    Example:
      automaton go-live withdraw --to 0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1
    """
    import asyncio

    from automaton.features.market.listing_wallet import ListingWallet
    from automaton.money.bank import open_bank

    address = destination(core, to)
    wallet = ListingWallet(core, open_bank(core, passphrase_for(core)))
    with asyncio.Runner() as runner:
        rest = runner.run(wallet.balance())
        record = {"amount": rest, "from": wallet.address, "to": address}
        if not rest:
            return Shown(record, f"The listing wallet {wallet.address} is empty.")
        confirm(f"Send {rest} to {address} on {core.settings.network}?", yes=yes)
        runner.run(wallet.empty(address, rest))
    return Shown(record, f"Sent {rest} to {address}.")
