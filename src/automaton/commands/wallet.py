"""Declares `wallet`, `withdraw` and `retire`, with which the owner reaches the money itself."""

import io
import secrets
import sqlite3
import sys
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import (
    YesOption,
    confirm,
    fields,
    show,
    show_error,
)
from automaton.commands.prompts import new_passphrase, passphrase_for, show_made_passphrase
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address, parse_address
from automaton.core.home import Home, expanded, write_atomically
from automaton.core.usd import Usd
from automaton.money import salvage
from automaton.money.keys import Keyring
from automaton.runtime import views
from automaton.runtime.control import unreached_problem
from automaton.runtime.hooks import FAMILY_MONEY

if TYPE_CHECKING:
    from automaton.runtime.withdrawals import Withdrawn

WALLET = Group("wallet", "The wallet's address and key.")
ToOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Where to; `creator_address` if left out.")
]


def funding_advice(funding: views.Funding) -> str:
    """Say how to fund the wallet, with a code for a wallet app to scan where one is of use."""
    if funding.chain_id is None:
        return (
            f"Its address is {funding.address}, on no network yet: do not send anything there. "
            "Choose one with `automaton config set network practice`."
        )
    advice = fields(
        [
            ("Address", funding.address),
            ("Chain", f"{funding.network} (chain id {funding.chain_id}), and no other"),
            ("Token", f"USDC at {funding.token}"),
            ("Money", "real" if funding.real_money else "play money"),
        ]
    )
    if funding.real_money and not funding.backed_up:
        advice = (
            "Before you fund it, back up the key: `automaton wallet export FILE`.\n"
            f"Money at this address is lost for good if the key is.\n\n{advice}"
        )
    if funding.network == "practice":
        return f"{advice}\nFund it with `automaton practice faucet {funding.address} 20`."
    return f"{advice}\n{_qr_code(funding.uri)}"


def _qr_code(text: str) -> str:
    import segno

    drawing = io.StringIO()
    segno.make(text).terminal(drawing, compact=True, border=2)
    return drawing.getvalue().removesuffix("\n")


@command("wallet show")
def show_wallet(core: Core) -> Shown[views.Funding]:
    """How to fund the wallet.

    \b
    Example:
      automaton wallet show
    """
    funding = views.funding(core)
    return Shown(funding, funding_advice(funding))


@command("wallet export")
def export(
    home: Home,
    file: Annotated[Path, typer.Argument(help="A new file, outside the home; - to print it.")],
    network: Annotated[
        str | None, typer.Option(metavar="NET", help="The key of an earlier network.")
    ] = None,
) -> None:
    """Write the key as a standard keystore file.

    \b
    Example:
      automaton wallet export ~/ada-key.json
    """
    export_key(salvage.for_the_key(home), file, network)


def export_key(core: Core, file: Path, network: str | None = None) -> None:
    """Write the key to a file, or print it, under a passphrase that is made if none is given."""
    printed = str(file) == "-"
    if not printed:
        core.home.require_new_file_outside(expanded(file))
    unlock = passphrase_for(core)
    chosen = unlock or new_passphrase()
    lock = chosen or secrets.token_urlsafe(18)
    write = show if printed else partial(write_atomically, expanded(file), overwrite=False)
    keyring = Keyring(core, unlock)
    network = network or salvage.SalvagedSettings(core.home).current.network
    known = sorted({*keyring.addresses(), *Keyring.networks_in(core.home)})
    if known and network not in known:
        raise InputError(f"There are keys only for: {', '.join(known)}.")
    write(keyring.keystore(network, lock))
    # The key is out, even if the books cannot say so.
    with suppress(sqlite3.Error):
        keyring.mark_backed_up(network)
        core.audit.record("wallet", f"exported the key for {network}")
    with redirect_stdout(sys.stderr if printed else sys.stdout):
        done = "That is the key" if printed else f"Wrote {file}"
        show(f"{done}. Keep it and its passphrase away from this machine.")
        if not chosen:
            show_made_passphrase(lock)


@command("withdraw")
def withdraw(
    home: Home,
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
) -> Shown[object]:
    """Take USDC out of the wallet.

    \b
    Example:
      automaton withdraw --to 0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1
      automaton withdraw --amount 20
    """
    from automaton.runtime import withdrawals

    dollars = None if amount is None else Usd.parse_positive(amount)
    if not home.private.is_dir():
        home.require_agent()
    settings = salvage.SalvagedSettings(
        home, network, rpc_url=rpc_url, facilitator_url=facilitator_url
    )
    if settings.problem:
        show_error(f"{settings.problem} Its valid entries are used meanwhile.")
    try:
        core = salvage.with_books(home, settings)
        address = destination(core, to)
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
        taken = _take_everything(salvage.without_books(home, settings), to, yes)
    return _report(taken)


def _take_everything(core: Core, to: str | None, yes: bool) -> "Withdrawn":
    from automaton.runtime import withdrawals

    address = destination(core, to)
    show_error(
        "Open orders cannot be known. Buyers' money is taken too, so any refund is yours to make."
    )
    for remark in (each for family in FAMILY_MONEY for each in family.out_of_reach(core.home)):
        show_error(remark)
    where = f"{address} on {core.settings.network}"
    confirm(f"Stop the agent, and send its whole wallet to {where}?", yes=yes)
    return withdrawals.withdraw_without_books(core, address, passphrase_for(core), show_error)


@command("retire")
def retire(
    core: Core,
    to: ToOption = None,
    yes: YesOption = False,
) -> Shown[object]:
    """Refund open orders, stop for good, and take all the money.

    \b
    Example:
      automaton retire --to 0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1
    """
    from automaton.runtime import withdrawals

    address = None if core.settings.network == "none" else destination(core, to)
    where = f", and send all its USDC to {address}" if address else ""
    for remark in withdrawals.remarks(core, retiring=True):
        show_error(remark)
    confirm(f"Retire {core.settings.name} for good{where}?", yes=yes)
    taken = withdrawals.retire(core, address, passphrase_for(core))
    return _report(taken, f"Retired. Its books and keys stay in {core.home.root}.")


def destination(core: Core, typed: str | None) -> Address:
    address = parse_address(typed) if typed is not None else core.settings.creator_address
    if address is None:
        raise InputError("Say where the money goes with --to ADDRESS.")
    return address


def _report(taken: "Withdrawn", if_complete: str | None = None) -> Shown[object]:
    """Say what was sent, and then fail if some of the family was not reached."""
    record: dict[str, object] = {}
    lines = [f"{each.name} sent {each.amount} ({each.receipt})." for each in taken.paid]
    if sent := taken.own:
        payment, signed = sent.payment, sent.payment.authorization
        record = {
            "amount": payment.amount,
            "to": signed.payee,
            "nonce": signed.nonce,
            "transaction": payment.transaction_hash,
            "earlier": sent.repeat,
        }
        what = f"{payment.amount} to {signed.payee}"
        if sent.repeat:
            lines.append(f"Your earlier withdrawal of {what} has arrived; no new one was made.")
        else:
            lines.append(f"Sent {what} ({payment.receipt}).")
    if taken.paid:
        record["family"] = taken.paid
    problem = unreached_problem("What could be taken is sent", taken.unreached)
    if if_complete and not problem:
        lines.append(if_complete)
    return Shown(record or None, "\n".join(lines), problem)
