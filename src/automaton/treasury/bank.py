"""Sends USDC: sign once, submit as often as it takes, and let the chain say what happened."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.money import Usd
from automaton.treasury.gas import Gas
from automaton.treasury.gate import Treasury
from automaton.treasury.payments import Kind, Payment, Spend, State
from automaton.treasury.permits import PermitNeededError
from automaton.treasury.purchase_notices import announce_undelivered
from automaton.treasury.reconciliation import Reconciler
from automaton.treasury.scan import Effort
from automaton.wallet.connection import Connection, Wallet
from automaton.wallet.errors import ChainError
from automaton.wallet.facilitator import Verdict

BLOCK_SECONDS = 2
_ROUND = Effort(seconds=20, requests=100)
_OWNERS_ROUND = Effort(seconds=20, requests=400, retries_at_once=True)
_GLANCE = Effort(seconds=3, requests=12, quiet_gaps=False)
# After this, a transaction that the facilitator has named is not waited for any longer.
_PENDING_SECONDS = 2 * MINUTE
# After this, no reply to a paid request is still on its way.
_REPLY_SECONDS = 5 * MINUTE
T = TypeVar("T")


@dataclass(frozen=True)
class Sent:
    payment: Payment
    repeat: bool
    """An earlier payment for the same wish, not a new one."""
    trouble: str | None


class Bank:
    def __init__(self, core: Core, treasury: Treasury, wallet: Wallet) -> None:
        self._core = core
        self.treasury = treasury
        self.wallet = wallet
        self.gas = Gas(core)
        self._latest: Reconciler | None = None
        self.ask_for_permit: Callable[[Usd], Awaitable[None]] | None = None

    async def permitted(self, authorize: Callable[[], T]) -> T:
        """The root is asked only for what has passed this agent's own limits."""
        try:
            return authorize()
        except PermitNeededError as need:
            if self.ask_for_permit is None:
                raise
            await self.ask_for_permit(need.amount)
            return authorize()

    async def sync(self, *, unless_fresher_than: float = 0) -> Connection:
        """Reads the balance, and settles or voids open payments. Never waits for the scan."""
        reconciler = self._reconciler()
        await reconciler.sync(unless_fresher_than=unless_fresher_than)
        return reconciler.connection

    async def reconcile(self, *, accept: bool = False) -> ChainError | None:
        """Syncs, and scans for as long as a person will wait. Returns why logs cannot be read."""
        reconciler = self._reconciler()
        if accept:
            await reconciler.accept(_OWNERS_ROUND)
            return None
        await reconciler.sync(hurried=False)
        return await reconciler.scan(_OWNERS_ROUND)

    def _reconciler(self) -> Reconciler:
        connection = self.wallet.connect()
        if self._latest is None or self._latest.connection is not connection:
            self._latest = Reconciler(self._core, self.treasury, connection)
        return self._latest

    async def send(self, spend: Spend) -> Sent:
        """A repeat of a wish whose outcome was never learned gets the earlier payment."""
        assert spend.intent
        connection, payments = await self.sync(), self.treasury.payments
        network = connection.network
        for memo in (spend.memo, None):
            self._let_lapse(payments.unfinished(network.name, spend.intent, memo))
        if not connection.facilitator and not self._earlier(network.name, spend):
            await self.gas.require_affordable(connection, spend.kind)
        signer = self.wallet.signer(network)

        def earlier_or_new() -> tuple[Payment | None, Payment]:
            with self._core.database.transaction():
                earlier = self._earlier(network.name, spend)
                return earlier, earlier or self.treasury.authorize(spend, signer)

        earlier, payment = await self.permitted(earlier_or_new)
        trouble = await self.submit(connection, payment)
        if spend.kind is Kind.WITHDRAWAL:
            # It is on its way. No heartbeat may follow, to name what children have just returned.
            await self._reconciler().scan(_GLANCE)
        return Sent(await self.confirm(payment), earlier is not None, trouble)

    def _earlier(self, network: str, spend: Spend) -> Payment | None:
        assert spend.intent
        # Equal transfers for two purposes are two payments. The gate has the owner confirm that.
        memo = spend.memo if spend.kind is Kind.TRANSFER else None
        earlier = self.treasury.payments.unfinished(network, spend.intent, memo)
        if earlier is None and spend.kind is Kind.TRANSFER:
            return self.treasury.lost.repeats.twin(network, spend)
        return earlier

    def _let_lapse(self, earlier: Payment | None) -> None:
        """A day after a late arrival became known, the same wish is a new one, such as rent."""
        if not earlier or earlier.kind is Kind.REFUND or earlier.resolved_at is None:
            return
        unread = self._core.inbox.waits(earlier.news_slot)
        if self._core.clock.now() > earlier.resolved_at + DAY and not unread:
            self.treasury.payments.conclude(earlier)

    async def submit(self, connection: Connection, payment: Payment) -> str | None:
        """Safe to repeat, since a nonce is spent once. Returns what went wrong, if anything."""
        signed, payments = payment.authorization, self.treasury.payments
        if payment.state is not State.OPEN or self._core.clock.now() >= signed.valid_before:
            return None
        if payment.kind is Kind.TRANSFER and self._core.switch.position is not Control.ACTIVE:
            return "The agent is not active."
        trouble = ""
        if connection.facilitator:
            word = await connection.facilitator.settle(signed, payment.signature)
            if word.verdict is Verdict.TRY_AGAIN:
                await self._core.clock.sleep(1)
                word = await connection.facilitator.settle(signed, payment.signature)
            payments.note_transaction(payment, word.transaction)
            if word.verdict is Verdict.YES:
                return None
            unknown = word.verdict is Verdict.UNKNOWN
            outcome = "may not have settled" if unknown else "did not settle"
            trouble = f"The facilitator {outcome} it: {word.reason.rstrip('.')}. "
            young = self._core.clock.now() < payment.at + _PENDING_SECONDS
            # Only money that goes back is worth our own gas, and not while it is likely to land.
            if (unknown and word.transaction and young) or payment.kind is Kind.TRANSFER:
                return trouble.strip()
        try:
            signer = self.wallet.signer(connection.network)
            payments.note_transaction(payment, await self.gas.submit(connection, signer, payment))
        except AutomatonError as error:
            return f"{trouble}{error}"
        return None

    async def confirm(self, payment: Payment, *, patient: bool = True) -> Payment:
        """Wait as long as confirmation should take. It may still be open after that."""
        await self.confirm_all([payment], patient=patient)
        return self.treasury.payments.get(payment.id)

    async def confirm_all(self, awaited: Sequence[Payment], *, patient: bool = True) -> None:
        """Wait for them side by side."""
        confirmations = self.wallet.connect().chain.confirmations if patient else 0
        for waits_left in range(2 * confirmations, -1, -1):
            with suppress(ChainError):
                await self.sync()
            states = (self.treasury.payments.get(payment.id).state for payment in awaited)
            if State.OPEN not in states or not waits_left:
                break
            await self._core.clock.sleep(BLOCK_SECONDS)

    async def tend(self) -> None:
        """The heartbeat's round: read the chain, resend what has not arrived, and scan."""
        reconciler = self._reconciler()
        connection = reconciler.connection
        if not await reconciler.is_idle():
            await reconciler.sync(hurried=False)
        await self.gas.book_fees(connection)
        own = (Kind.TRANSFER, Kind.REFUND, Kind.WITHDRAWAL)
        # A younger one is still being submitted, or waits for its confirmations.
        patience = 4 * BLOCK_SECONDS * (connection.chain.confirmations + 1)
        stale = [
            payment
            for payment in self.treasury.payments.open(connection.network.name)
            if payment.kind in own and self._core.clock.now() > payment.at + patience
        ]
        for payment in stale:
            await self.submit(connection, payment)
        if stale:
            await self.sync()
        self._announce_undelivered()
        await reconciler.scan(_ROUND)

    def _announce_undelivered(self) -> None:
        """A seller may settle a payment long after it has failed to answer."""
        before = self._core.clock.now() - _REPLY_SECONDS
        for payment in self.treasury.payments.undelivered():
            if payment.kind is Kind.PURCHASE and payment.at < before:
                announce_undelivered(self._core, payment)
