"""The owner's hand at Conway Cloud. All of it works while the process is down."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from automaton.conway import sign_in
from automaton.conway.api import RefusedError, certainly_undone
from automaton.conway.cloud import Conway
from automaton.conway.signing import Identity
from automaton.conway.wire import CENT
from automaton.core.address import Address
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.money import ZERO, Usd
from automaton.core.notices import NoticeKind
from automaton.inference.faults import Setbacks
from automaton.inference.models import ladder
from automaton.ledger import accounts
from automaton.owner import actions
from automaton.owner.wallet import open_bank
from automaton.treasury.payments import Kind, Spend
from automaton.treasury.tiers import Tier


@dataclass(frozen=True)
class Standing:
    account: Address | None
    credits: Usd
    read_at: datetime | None
    stale: str | None
    """Why the credits are only the last known ones."""
    missing: Usd
    unfinished_top_up: str | None
    frozen: bool


def open_conway(core: Core, passphrase: str | None = None) -> Conway:
    return Conway(core, open_bank(core, passphrase))


async def log_in(conway: Conway) -> None:
    identity = _identity(conway)
    try:
        await sign_in.log_in(conway.core, conway.client.api, identity)
    except AutomatonError as error:
        raise AutomatonError(
            f"{error} Try later, or give a key that you have with `--key-of ADDRESS`."
        ) from None
    Setbacks(conway.core).allow_retry()


def use_key(core: Core, key: str, account: Address) -> None:
    actions.store_key(core, sign_in.KEY_VARIABLE, key)
    sign_in.keep_account(core, key.strip(), account)


async def standing(conway: Conway, *, accept: bool = False) -> Standing:
    core, credits = conway.core, conway.credits
    sign_in.api_key(core)
    if credits.unfinished_top_up:
        with suppress(AutomatonError):
            await conway.bank.sync()
    if accept:
        await credits.sync()
        credits.accept()
    else:
        with suppress(AutomatonError):
            await credits.sync()
    core.process.nudge()
    reading, payment = credits.reading, credits.unfinished_top_up
    return Standing(
        account=sign_in.account_of_key(core),
        credits=credits.booked,
        read_at=utc(reading.read_at) if reading.read_at else None,
        stale=reading.unreadable,
        missing=Usd(reading.unexplained_micros),
        unfinished_top_up=f"{payment.amount}, {payment.state}, {payment.receipt}"
        if payment
        else None,
        frozen=reading.frozen or payment is not None,
    )


async def unserved_models(conway: Conway) -> list[str]:
    """Those in the settings that Conway does not list."""
    served = {model.id for model in await conway.client.models()}
    named = ladder(conway.core.settings.models, Tier.HIGH)
    return [model.name for model in named if model.wire_name not in served]


async def top_up(conway: Conway, amount: Usd) -> Standing:
    payment = await conway.top_ups.buy(amount)
    assert payment
    if not (payment.concluded or payment.reply):
        raise AutomatonError(
            f"{amount} is signed ({payment.receipt}), and its credits have not arrived. No other "
            "top-up is made until they do: see `automaton conway reconcile`."
        )
    return await standing(conway)


async def withdraw(conway: Conway, to: Address, amount: Usd | None) -> Usd:
    """As credits, to the Conway account of `to`. Without an amount, all that are free."""
    intent = f"withdrawal {to} {amount or 'all'}"
    await conway.credits.sync()
    free = max(conway.credits.free, ZERO)
    if amount is None:
        # "All" twice cannot pay twice.
        conway.purchases.conclude(intent)
        amount = Usd(free.micros - free.micros % CENT.micros)
    if amount:
        account = conway.bank.treasury.funds.here(accounts.WITHDRAWALS)
        spend = Spend(Kind.WITHDRAWAL, account, amount, f"Credits withdrawn to {to}", to, intent)
        await conway.send_credits(spend, "Withdrawal")
        conway.purchases.conclude(intent)
    conway.core.process.nudge()
    return amount


async def return_credits(core: Core, to: Address) -> None:
    """Before a child's key is given up. A plain refusal must not keep its sandbox billing."""
    conway = open_conway(core)
    if sign_in.account_of_key(core) is None:
        return  # It did not sign in itself, so the credits are someone else's.
    try:
        await withdraw(conway, to, None)
    except RefusedError as error:
        if not certainly_undone(error):
            raise
        text = f"Its {conway.credits.booked} of Conway credits could not be returned. {error}"
        core.notices.tell(NoticeKind.MONEY, text)
    if conway.purchases.open:
        raise AutomatonError("A transfer of its Conway credits has no known outcome yet.")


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
    except RefusedError as error:
        if error.status == 409:
            raise AutomatonError(f"Conway already knows this id or address. {error}") from None
        raise
    core.audit.record("signature", f"registered with Conway as {automaton_id}")
    return automaton_id


def _identity(conway: Conway) -> Identity:
    return Identity.of(conway.bank.wallet, conway.core.settings.network)
