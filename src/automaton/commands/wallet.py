"""`wallet`, `withdraw`, `retire` and `reconcile`."""

import secrets
import sqlite3
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    YesOption,
    confirm,
    open_core,
    show,
    show_error,
    show_fields,
    show_json,
)
from automaton.commands.prompts import new_passphrase, passphrase_for, show_made_passphrase
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address, parse_address
from automaton.core.home import Home, expanded, write_atomically
from automaton.core.usd import Usd
from automaton.runtime import views
from automaton.runtime.hooks import FAMILY_MONEY

if TYPE_CHECKING:
    from automaton.runtime.withdrawals import Withdrawn

app = typer.Typer()
wallet = typer.Typer(help="The wallet's address and key.", no_args_is_help=True)
app.add_typer(wallet, name="wallet")
ToOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Where to; `creator_address` if left out.")
]


def show_funding(core: Core) -> None:
    funding = views.funding(core)
    if funding.chain_id is None:
        return show(
            f"Its address is {funding.address}, on no network yet: do not send anything there. "
            "Choose one with `automaton config set network practice`."
        )
    if funding.real_money and not funding.backed_up:
        show("Before you fund it, back up the key: `automaton wallet export FILE`.")
        show("Money at this address is lost for good if the key is.\n")
    show_fields(
        [
            ("Address", funding.address),
            ("Chain", f"{funding.network} (chain id {funding.chain_id}), and no other"),
            ("Token", f"USDC at {funding.token}"),
            ("Money", "real" if funding.real_money else "play money"),
        ]
    )
    if funding.network == "practice":
        return show(f"Fund it with `automaton practice faucet {funding.address} 20`.")
    import segno

    segno.make(funding.uri).terminal(sys.stdout, compact=True, border=2)


@wallet.command("show")
def show_wallet(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """How to fund the wallet.

    \b
    Example:
      automaton wallet show
    """
    core = open_core(home)
    show_json(views.funding(core)) if as_json else show_funding(core)


@wallet.command()
def export(
    file: Annotated[Path, typer.Argument(help="A new file, outside the home; - to print it.")],
    network: Annotated[
        str | None, typer.Option(metavar="NET", help="The key of an earlier network.")
    ] = None,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
) -> None:
    """Write the key as a standard keystore file.

    \b
    Example:
      automaton wallet export ~/ada-key.json
    """
    from automaton.money.salvage import for_the_key

    export_to(for_the_key(Home.at(home)), file, network)


def export_to(core: Core, file: Path, network: str | None = None) -> None:
    from automaton.runtime.withdrawals import export_key

    printed = str(file) == "-"
    if not printed:
        core.home.require_new_file_outside(expanded(file))
    unlock = passphrase_for(core)
    chosen = unlock or new_passphrase()
    lock = chosen or secrets.token_urlsafe(18)
    write = show if printed else partial(write_atomically, expanded(file), overwrite=False)
    export_key(core, write, network, unlock, lock)
    with redirect_stdout(sys.stderr if printed else sys.stdout):
        done = "That is the key" if printed else f"Wrote {file}"
        show(f"{done}. Keep it and its passphrase away from this machine.")
        if not chosen:
            show_made_passphrase(lock)


@app.command()
def withdraw(
    to: ToOption = None,
    amount: Annotated[
        str | None,
        typer.Option(
            metavar="USD", help="From this wallet. If left out, all of every wallet in the family."
        ),
    ] = None,
    rpc_url: Annotated[
        str | None, typer.Option(metavar="URL", help="This wallet's node, for this once.")
    ] = None,
    facilitator_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Its facilitator, or `none`, for this once.")
    ] = None,
    network: Annotated[
        str | None, typer.Option(metavar="NET", help="Where damaged settings no longer name it.")
    ] = None,
    yes: YesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take USDC out of the wallet.

    \b
    Example:
      automaton withdraw --to 0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1
      automaton withdraw --amount 20
    """
    from automaton.money import salvage
    from automaton.runtime import withdrawals

    folder, dollars = Home.at(home), None if amount is None else Usd.parse_positive(amount)
    if not folder.private.is_dir():
        folder.require_agent()
    settings = salvage.SalvagedSettings(
        folder, network, rpc_url=rpc_url, facilitator_url=facilitator_url
    )
    if settings.problem:
        show_error(f"{settings.problem} Its valid entries are used meanwhile.")
    try:
        core = salvage.with_books(folder, settings)
        address = _destination(core, to)
        try:
            for remark in withdrawals.remarks(core, retiring=False):
                show_error(remark)
            what = dollars or "all free USDC"
            confirm(f"Send {what} to {address} on {core.settings.network}?", yes=yes)
            taken = withdrawals.withdraw(core, address, dollars, passphrase_for(core))
        except sqlite3.Error as error:
            raise salvage.as_unusable(error) from None
    except salvage.UnusableBooksError as error:
        if dollars:
            raise AutomatonError(
                f"{error} Without them only everything can be withdrawn: leave out --amount."
            ) from None
        show_error(str(error))
        taken = _take_everything(salvage.without_books(folder, settings), to, yes)
    _show_taken(taken, as_json)


def _take_everything(core: Core, to: str | None, yes: bool) -> "Withdrawn":
    from automaton.runtime import withdrawals

    address = _destination(core, to)
    show_error(
        "Open orders cannot be known. Buyers' money is taken too, so any refund is yours to make."
    )
    for remark in (each for family in FAMILY_MONEY for each in family.out_of_reach(core.home)):
        show_error(remark)
    where = f"{address} on {core.settings.network}"
    confirm(f"Stop the agent, and send its whole wallet to {where}?", yes=yes)
    return withdrawals.withdraw_without_books(core, address, passphrase_for(core), show_error)


@app.command()
def retire(
    to: ToOption = None,
    yes: YesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Refund open orders, stop for good, and take all the money.

    \b
    Example:
      automaton retire --to 0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1
    """
    from automaton.runtime import withdrawals

    core = open_core(home)
    address = None if core.settings.network == "none" else _destination(core, to)
    where = f", and send all its USDC to {address}" if address else ""
    for remark in withdrawals.remarks(core, retiring=True):
        show_error(remark)
    confirm(f"Retire {core.settings.name} for good{where}?", yes=yes)
    _show_taken(withdrawals.retire(core, address, passphrase_for(core)), as_json)
    if not as_json:
        show(f"Retired. Its books and keys stay in {core.home.root}.")


@app.command()
def reconcile(
    accept: Annotated[
        bool, typer.Option("--accept", help="Book the difference, write off the rest, unfreeze.")
    ] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the books with the chain.

    \b
    Example:
      automaton reconcile
    """
    from automaton.runtime import withdrawals

    found = withdrawals.reconcile(open_core(home), accept=accept)
    if as_json:
        return show_json(found)
    show_fields(
        [
            ("Chain", found.chain),
            ("Books", found.books),
            ("Difference", found.difference),
            *(("Open", payment) for payment in found.open_payments),
            *(("Undelivered", payment) for payment in found.undelivered),
        ]
    )
    if found.frozen:
        show("The wallet is frozen. `automaton reconcile --accept` books the difference.")


def _destination(core: Core, typed: str | None) -> Address:
    address = parse_address(typed) if typed is not None else core.settings.creator_address
    if address is None:
        raise InputError("Say where the money goes with --to ADDRESS.")
    return address


def _show_taken(taken: "Withdrawn", as_json: bool) -> None:
    from automaton.runtime.control import require_reached

    sent = taken.own
    if as_json:
        record = views.payment_record(sent.payment) | {"earlier": sent.repeat} if sent else {}
        show_json(record | ({"family": taken.paid} if taken.paid else {}) or None)
    else:
        for each in taken.paid:
            show(f"{each.name} sent {each.amount} ({each.receipt}).")
        if sent:
            what = f"{sent.payment.amount} to {sent.payment.authorization.payee}"
            if sent.repeat:
                show(f"Your earlier withdrawal of {what} has arrived; no new one was made.")
            else:
                show(f"Sent {what} ({sent.payment.receipt}).")
    require_reached("What could be taken is sent", taken.unreached)
