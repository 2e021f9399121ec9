"""The owner's hand at Conway Cloud. All of it works while the process is down."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd
from automaton.models.faults import ModelBackoffs
from automaton.models.selection import ladder
from automaton.money import accounts
from automaton.money.bank import open_bank
from automaton.money.funds import Tier
from automaton.money.payments import PaymentKind, PaymentState, Spend
from automaton.plugins.conway import sign_in
from automaton.plugins.conway.api import CENT, ConwayRefusedError
from automaton.plugins.conway.cloud import Conway
from automaton.plugins.conway.leases import Holder
from automaton.plugins.conway.sign_in import ConwayIdentity
from automaton.runtime import admin


@dataclass(frozen=True)
class AccountStatus:
    account: Address | None
    credits: Usd
    read_at: datetime | None
    stale: str | None
    """Why the credits are only the last known ones."""
    missing: Usd
    unfinished_top_up: str | None
    frozen: bool


@dataclass(frozen=True)
class Moved:
    amount: Usd
    earlier: bool = False
    """By a withdrawal whose outcome was not known, and not by this one."""


def open_conway(core: Core, passphrase: str | None = None) -> Conway:
    return Conway(core, open_bank(core, passphrase))


def left_by_login(conway: Conway, account: Address | None) -> str | None:
    """What a key of `account`, or of the wallet's, would put out of reach."""
    if os.environ.get(sign_in.KEY_VARIABLE, "").strip():
        raise AutomatonError(
            f"The key in the environment would be used instead. Unset {sign_in.KEY_VARIABLE}, also "
            "for the agent's process, and log in again."
        )
    present, sandboxes = sign_in.account_of_key(conway.core), conway.leases.running()
    if present in (None, account or _identity(conway).address):
        return None
    if conway.credits.booked <= ZERO and not sandboxes and not conway.credits.unfinished_top_up:
        return None
    rented = " and its sandboxes" if sandboxes else ""
    return f"the account {present}, with {conway.credits.booked} of credits{rented}"


async def log_in(conway: Conway) -> None:
    identity = _identity(conway)
    try:
        await sign_in.log_in(conway.core, conway.client.api, identity)
    except AutomatonError as error:
        raise AutomatonError(
            f"{error} Try later, or give a key that you have with `--key-of ADDRESS`."
        ) from None
    ModelBackoffs(conway.core).allow_retry()


async def use_key(conway: Conway, typed: str, account: Address) -> None:
    """It is tried first, so that a mistyped one replaces none that works."""
    key = admin.checked_key(typed)
    await conway.client.balance(key)
    sign_in.keep_account(conway.core, key, account)
    admin.store_key(conway.core, sign_in.KEY_VARIABLE, key)


async def standing(conway: Conway, *, accept: bool = False) -> AccountStatus:
    core, credits = conway.core, conway.credits
    sign_in.api_key(core)
    if credits.unfinished_top_up:
        with suppress(AutomatonError):
            await conway.bank.sync()
    if accept:
        await credits.sync()
        await conway.sandboxes.take_stock()
        credits.accept()
    else:
        with suppress(AutomatonError):
            await credits.sync()
    core.process.nudge()
    reading, payment = credits.reading, credits.unfinished_top_up
    return AccountStatus(
        account=sign_in.account_of_key(core),
        credits=credits.booked,
        read_at=utc(reading.read_at) if reading.read_at else None,
        stale=reading.unreadable,
        missing=Usd(reading.unexplained_micros),
        unfinished_top_up=f"{payment.amount}, {payment.state}, {payment.receipt}"
        if payment
        else None,
        frozen=reading.frozen or (payment is not None and payment.state is not PaymentState.OPEN),
    )


async def unserved_models(conway: Conway) -> list[str]:
    """Those in the settings that Conway does not list."""
    served = {model.id for model in await conway.client.models()}
    named = ladder(conway.core.settings.models, Tier.HIGH)
    return [model.name for model in named if model.wire_name not in served]


async def top_up(conway: Conway, amount: Usd) -> AccountStatus:
    payment = await conway.top_ups.buy(amount)
    assert payment
    if not (payment.acknowledged or payment.reply):
        raise AutomatonError(
            f"{amount} is signed ({payment.receipt}), and its credits have not arrived. No other "
            "top-up is made until they do: see `automaton conway reconcile`."
        )
    return await standing(conway)


async def withdraw(conway: Conway, to: Address, amount: Usd | None) -> Moved:
    """As credits, to the Conway account of `to`. Without an amount, all that are free."""
    idempotency_key = f"withdrawal {to} {amount or 'all'}"
    await conway.credits.sync()
    conway.purchases.require_none_open()
    if amount is None:
        # "All" twice cannot pay twice.
        conway.purchases.acknowledge(idempotency_key)
        free = max(conway.credits.free, ZERO)
        if not (amount := Usd(free.micros - free.micros % CENT.micros)):
            return Moved(ZERO)
    account = conway.bank.gate.funds.here(accounts.WITHDRAWALS)
    spend = Spend(
        PaymentKind.WITHDRAWAL, account, amount, f"Credits withdrawn to {to}", to, idempotency_key
    )
    sent = await conway.send_credits(spend, "Withdrawal")
    conway.purchases.acknowledge(idempotency_key)
    conway.core.process.nudge()
    return Moved(amount, earlier=not sent)


async def delete_sandbox(conway: Conway, sandbox: str) -> None:
    """A mistyped id must not pass for a sandbox that has stopped billing."""
    listed = [each.id for each in await conway.client.sandboxes()]
    if sandbox not in listed and conway.leases.holder_of(sandbox) is None:
        raise AutomatonError(f"There is no sandbox {sandbox}. See `automaton conway sandbox list`.")
    await conway.sandboxes.delete(sandbox)


def left_behind(core: Core) -> list[str]:
    """What stays at Conway when the owner takes the USDC, by the last reading."""
    conway = open_conway(core)
    rented = (lease for lease in conway.leases.running() if lease.holder is not Holder.CHILD)
    remarks = [lease.reminder for lease in rented]
    if (credits := conway.credits.booked) > ZERO:
        remarks.append(
            f"{credits} of credits stay at Conway, which turns none back into USDC. Move them to "
            "your own account there with `automaton conway withdraw --to ADDRESS`."
        )
    if payment := conway.credits.unfinished_top_up:
        remarks.append(
            f"A top-up of {payment.amount} is not finished: see `automaton conway reconcile`."
        )
    return remarks


async def return_credits(core: Core, to: Address) -> None:
    """Before a child's key is given up. A lasting refusal must not keep its sandbox billing."""
    conway = open_conway(core)
    if sign_in.account_of_key(core) is None:
        return  # It did not sign in itself, so the credits are someone else's.
    if conway.credits.unfinished_top_up:
        await conway.bank.sync()
    try:
        await withdraw(conway, to, None)
    except ConwayRefusedError as error:
        misrouted = error.status == 404 and conway.credits.reading.unreadable
        if error.passing or misrouted:
            raise
        text = f"Its {conway.credits.booked} of Conway credits could not be returned. {error}"
        core.notices.tell(NoticeKind.MONEY, text)
    conway.top_ups.require_none_awaited()
    await conway.top_ups.poll()


async def register(conway: Conway) -> str:
    """The agent's id at Conway."""
    core, settings = conway.core, conway.core.settings
    if settings.creator_address is None:
        raise AutomatonError(
            "Conway asks who made the agent: `automaton config set creator_address ADDRESS`."
        )
    automaton_id = str(core.database.recall("conway:id") or uuid.uuid4())
    core.database.keep("conway:id", automaton_id)
    registration = _identity(conway).registration(
        automaton_id,
        str(uuid.uuid4()),
        name=settings.name,
        creator=settings.creator_address,
        genesis=settings.genesis,
    )
    try:
        await conway.client.register(registration)
    except ConwayRefusedError as error:
        if error.status == 409:
            raise AutomatonError(f"Conway already knows this id or address. {error}") from None
        raise
    core.audit.record("signature", f"registered with Conway as {automaton_id}")
    return automaton_id


def _identity(conway: Conway) -> ConwayIdentity:
    return ConwayIdentity.of(conway.bank.wallet, conway.core.settings.network)


class _ImportedAccount:
    """Takes over the account of an agent that moves in."""

    keep_owner = staticmethod(sign_in.keep_account)

    async def read_credits(self, core: Core) -> Usd:
        credits = open_conway(core).credits
        await credits.sync()
        return credits.booked


IMPORTED_ACCOUNT = _ImportedAccount()
