"""Sends USDC: sign once, submit as often as it takes, and let the chain say what happened."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.http import Http
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.money.facilitator import FacilitatorVerdict
from automaton.money.gas import Gas
from automaton.money.gate import Gate
from automaton.money.guards import PermitNeededError
from automaton.money.keys import Keyring
from automaton.money.networks import ChainError
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend
from automaton.money.reconciliation import Reconciler, ScanBudget
from automaton.money.salvage import enter_notes
from automaton.money.sellers import announce_undelivered
from automaton.money.wallet import Connection, Wallet

BLOCK_SECONDS = 2
_ROUND = ScanBudget(seconds=20, requests=100)
_OWNERS_ROUND = ScanBudget(seconds=20, requests=400, retries_at_once=True)
_GLANCE = ScanBudget(seconds=3, requests=12, quiet_gaps=False)
# After this, a transaction that the facilitator has named is not waited for any longer.
_PENDING_SECONDS = 2 * MINUTE
# After this, no reply to a paid request is still on its way.
_REPLY_SECONDS = 5 * MINUTE
T = TypeVar("T")


@dataclass(frozen=True)
class Sent:
    payment: Payment
    repeat: bool
    """An earlier payment for the same request, not a new one."""
    trouble: str | None


class Bank:
    """Does all that needs both the gate and the chain: sends, confirms and reconciles."""

    def __init__(self, core: Core, gate: Gate, wallet: Wallet) -> None:
        self._core = core
        self.gate = gate
        self.wallet = wallet
        self.gas = Gas(core)
        self._vendors: dict[object, Any] = {}
        self._latest: Reconciler | None = None
        self.ask_for_permit: Callable[[Usd], Awaitable[None]] | None = None

    def vendor(self, kind: Callable[[Core, "Bank"], T]) -> T:
        """Give a plug-in's account, built once, so that all who use it share its state."""
        if kind not in self._vendors:
            self._vendors[kind] = kind(self._core, self)
        account: T = self._vendors[kind]
        return account

    async def permitted(self, authorize: Callable[[], T]) -> T:
        """Authorize, and fetch a permit if a guard wants one.

        So a permit is asked only for what has passed this agent's own limits.
        """
        try:
            return authorize()
        except PermitNeededError as need:
            if self.ask_for_permit is None:
                raise
            await self.ask_for_permit(need.amount)
            return authorize()

    async def sync(self, *, unless_fresher_than: float = 0) -> Connection:
        """Read the balance, and settle or void open payments. It never waits for the scan."""
        reconciler = self._reconciler()
        await reconciler.sync(unless_fresher_than=unless_fresher_than)
        return reconciler.connection

    async def reconcile(self, *, accept: bool = False) -> ChainError | None:
        """Sync, and scan for as long as a person will wait. Return why logs cannot be read."""
        reconciler = self._reconciler()
        if accept:
            await reconciler.accept(_OWNERS_ROUND)
            return None
        await reconciler.sync(hurried=False)
        return await reconciler.scan(_OWNERS_ROUND)

    def _reconciler(self) -> Reconciler:
        connection = self.wallet.connect()
        if self._latest is None or self._latest.connection is not connection:
            self._latest = Reconciler(self._core, self.gate, connection)
        return self._latest

    async def send(self, spend: Spend) -> Sent:
        """Sign, submit and confirm a payment.

        A repeat of a request whose outcome was never learned gets the earlier payment.
        """
        assert spend.idempotency_key
        connection, payments = await self.sync(), self.gate.payments
        network = connection.network
        for memo in (spend.memo, None):
            self._let_lapse(payments.unfinished(network.name, spend.idempotency_key, memo))
        if not connection.facilitator and not self._earlier(network.name, spend):
            await self.gas.require_affordable(connection, spend.kind)
        signer = self.wallet.signer(network)

        def earlier_or_new() -> tuple[Payment | None, Payment]:
            with self._core.database.transaction():
                earlier = self._earlier(network.name, spend)
                return earlier, earlier or self.gate.authorize(spend, signer)

        earlier, payment = await self.permitted(earlier_or_new)
        trouble = await self.submit(connection, payment)
        if spend.kind is PaymentKind.WITHDRAWAL:
            # It is on its way. No heartbeat may follow, to name what children have just returned.
            await self._reconciler().scan(_GLANCE)
        return Sent(await self.confirm(payment), earlier is not None, trouble)

    def _earlier(self, network: str, spend: Spend) -> Payment | None:
        assert spend.idempotency_key
        # Equal transfers for two purposes are two payments. The gate has the owner confirm that.
        memo = spend.memo if spend.kind is PaymentKind.TRANSFER else None
        earlier = self.gate.payments.unfinished(network, spend.idempotency_key, memo)
        if earlier is None and spend.kind is PaymentKind.TRANSFER:
            return next(filter(None, (g.earlier_payment(spend) for g in self.gate.guards)), None)
        return earlier

    def _let_lapse(self, earlier: Payment | None) -> None:
        """Free its key a day after its late arrival became known, since rent may be due again."""
        if not earlier or earlier.kind is PaymentKind.REFUND or earlier.resolved_at is None:
            return
        unread = self._core.inbox.waits(earlier.news_slot)
        if self._core.clock.now() > earlier.resolved_at + DAY and not unread:
            self.gate.payments.acknowledge(earlier)

    async def submit(self, connection: Connection, payment: Payment) -> str | None:
        """Have it settled, and return what went wrong. Repeating is safe: a nonce is spent once."""
        signed, payments = payment.authorization, self.gate.payments
        if payment.state is not PaymentState.OPEN or self._core.clock.now() >= signed.valid_before:
            return None
        halted = self._core.switch.position is not Control.ACTIVE
        if payment.kind is PaymentKind.TRANSFER and halted:
            return "The agent is not active."
        trouble = ""
        if connection.facilitator:
            response = await connection.facilitator.settle(signed, payment.signature)
            if response.verdict is FacilitatorVerdict.TRY_AGAIN:
                await self._core.clock.sleep(1)
                response = await connection.facilitator.settle(signed, payment.signature)
            payments.note_transaction(payment, response.transaction)
            if response.verdict is FacilitatorVerdict.YES:
                return None
            unknown = response.verdict is FacilitatorVerdict.UNKNOWN
            outcome = "may not have settled" if unknown else "did not settle"
            trouble = f"The facilitator {outcome} it: {response.reason.rstrip('.')}. "
            young = self._core.clock.now() < payment.at + _PENDING_SECONDS
            # Only money that goes back is worth our own gas, and not while it is likely to land.
            if (unknown and response.transaction and young) or payment.kind is PaymentKind.TRANSFER:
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
        return self.gate.payments.get(payment.id)

    async def confirm_all(self, awaited: Sequence[Payment], *, patient: bool = True) -> None:
        """Wait for them side by side."""
        confirmations = self.wallet.connect().chain.confirmations if patient else 0
        for waits_left in range(2 * confirmations, -1, -1):
            with suppress(ChainError):
                await self.sync()
            states = (self.gate.payments.get(payment.id).state for payment in awaited)
            if PaymentState.OPEN not in states or not waits_left:
                break
            await self._core.clock.sleep(BLOCK_SECONDS)

    async def poll(self) -> None:
        """Run the heartbeat's round: read the chain, resend what has not arrived, and scan."""
        reconciler = self._reconciler()
        connection = reconciler.connection
        if not await reconciler.is_idle():
            await reconciler.sync(hurried=False)
        await self.gas.book_fees(connection)
        own = (PaymentKind.TRANSFER, PaymentKind.REFUND, PaymentKind.WITHDRAWAL)
        # A younger one is still being submitted, or waits for its confirmations.
        patience = 4 * BLOCK_SECONDS * (connection.chain.confirmations + 1)
        stale = [
            payment
            for payment in self.gate.payments.open(connection.network.name)
            if payment.kind in own and self._core.clock.now() > payment.at + patience
        ]
        for payment in stale:
            await self.submit(connection, payment)
        if stale:
            await self.sync()
        self._announce_undelivered()
        await reconciler.scan(_ROUND)

    def _announce_undelivered(self) -> None:
        """Tell of purchases that a seller settled long after it failed to answer."""
        before = self._core.clock.now() - _REPLY_SECONDS
        for payment in self.gate.payments.undelivered():
            if payment.kind is PaymentKind.PURCHASE and payment.at < before:
                announce_undelivered(self._core, payment)


def open_bank(core: Core, passphrase: str | None = None, http: Http | None = None) -> Bank:
    gate = Gate(core)
    # Before the chain is read, or such a withdrawal would look like a theft.
    enter_notes(core, gate)
    return Bank(core, gate, Wallet(core, Keyring(core, passphrase), http or Http()))
