"""Takes one order: the same payment never buys twice, and nothing unpaid is handed over."""

import asyncio
import hashlib
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.ledger import accounts
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.shell import Shell
from automaton.shop.back_office import BackOffice
from automaton.shop.checkout import Tender, objection
from automaton.shop.listing import Listing
from automaton.shop.location import Location
from automaton.shop.orders import Order, Orders, Stage
from automaton.shop.services import Service, Services
from automaton.shop.workshop import WorkFailedError, run_command
from automaton.treasury.bank import Bank
from automaton.treasury.payments import Kind, Spend, State
from automaton.wallet.errors import ChainError
from automaton.wallet.facilitator import Facilitator, Verdict

MOST_IN_PROGRESS = 200
MOST_INSTRUCTION_BYTES = 32 * 1024
_MOST_BEING_VERIFIED = 64
_FRESH_SECONDS = 5 * MINUTE
_TRUSTED_SECONDS = MINUTE


class RefusedError(AutomatonError):
    """Nothing was sent to be settled."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


@dataclass(frozen=True)
class Purchase:
    service: str
    request: bytes
    tender: Tender

    @property
    def request_hash(self) -> str:
        return hashlib.sha256(f"{self.service} ".encode() + self.request).hexdigest()


class Counter:
    def __init__(self, core: Core, bank: Bank, shell: Shell, office: BackOffice) -> None:
        self._core = core
        self._bank = bank
        self._shell = shell
        self._office = office
        self._payments = bank.treasury.payments
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._location = Location(core)
        self._in_progress: dict[tuple[str, str], tuple[Purchase, asyncio.Task[Order]]] = {}
        self._benches = asyncio.Semaphore(4 * (os.cpu_count() or 1))
        self._being_verified = 0
        self._paid_at: dict[str, float] = {}

    def listing(self) -> Listing:
        connection = self._bank.wallet.connect()
        name = self._core.settings.name
        return Listing(name, connection.address, connection.network, self._location.url)

    def require_on_offer(self, name: str, request: bytes) -> Service:
        """Raises why it cannot be bought now, so that nobody signs in vain."""
        service = self._services.get(name)
        if service is None or not service.on_sale:
            raise RefusedError(404, "There is no such service. The catalogue is at /.")
        self._require_facilitator()
        if self._core.switch.position is not Control.ACTIVE:
            raise RefusedError(503, "The seller is not working now. Nothing was charged.")
        if service.instructions:
            if len(request) > MOST_INSTRUCTION_BYTES:
                raise RefusedError(413, f"The limit here is {MOST_INSTRUCTION_BYTES:,} bytes.")
            if reason := self._office.refusal(service, request):
                raise RefusedError(503, f"{reason} Nothing was charged.")
        return service

    async def take(self, purchase: Purchase) -> Order:
        """Parallel copies of one purchase share one piece of work."""
        signed = purchase.tender.authorization
        key = (signed.payer, signed.nonce)
        if key not in self._in_progress:
            if len(self._in_progress) >= MOST_IN_PROGRESS:
                raise RefusedError(503, "The seller is busy. Nothing was charged.")
            task = asyncio.create_task(self._serve(purchase))
            self._in_progress[key] = purchase, task
            task.add_done_callback(lambda _: self._in_progress.pop(key))
        first, task = self._in_progress[key]
        if first != purchase:
            raise RefusedError(409, "This payment belongs to another request.")
        return await asyncio.shield(task)

    async def close(self) -> None:
        tasks = [task for _, task in self._in_progress.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, purchase: Purchase) -> Order:
        order = self._earlier(purchase)
        fresh = order is None
        if order is None:
            order = await self._accept(purchase)
        try:
            await self._collect_payment(order, first_try=fresh)
        finally:
            # The mind starts only once the chain shows the payment, and the buyer is waiting.
            self._office.follow_up(hurry=fresh and order.stage is Stage.WORKING)
        return self._orders.get(order.id)

    def _earlier(self, purchase: Purchase) -> Order | None:
        tender, network = purchase.tender, self._bank.wallet.connect().network
        signed = tender.authorization
        if payment := self._payments.by_nonce(network.name, signed):
            order = self._orders.by_payment(payment.id)
            if order and order.stage is Stage.UNPAID:
                raise RefusedError(402, "invalid_exact_evm_payload_authorization_valid_before")
            same = (payment.authorization, payment.signature) == (signed, tender.signature)
            same = same and order is not None and order.identifier == tender.identifier
        elif order := self._orders.by_identifier(signed.payer, tender.identifier):
            # A retry with a new signature, which proves the buyer and is never settled.
            same = signed.signed_by_payer(network, tender.signature)
        else:
            return None
        if not (same and order and order.request_hash == purchase.request_hash):
            raise RefusedError(409, "This payment or its identifier belongs to another request.")
        return order

    async def _accept(self, purchase: Purchase) -> Order:
        service, tender = self.require_on_offer(purchase.service, purchase.request), purchase.tender
        connection, now = self._bank.wallet.connect(), self._core.clock.now()
        if reason := objection(tender, connection.network, connection.address, service.price, now):
            raise RefusedError(402, reason)
        with suppress(ChainError):
            await self._bank.sync(unless_fresher_than=_FRESH_SECONDS)
        # While the books cannot follow the chain, a payment could be neither booked nor refunded.
        if self._bank.treasury.funds.wallet_problem():
            raise RefusedError(503, "The seller cannot read the chain. Nothing was charged.")
        await self._verify(tender, shortcut=service.command is not None)
        text = await self._run(service, purchase.request) if service.command else purchase.request
        with self._core.database.transaction():
            if twin := self._earlier(purchase):
                return twin
            if service.instructions:
                # Other orders may have filled the queue meanwhile.
                self.require_on_offer(purchase.service, purchase.request)
            network, signed = connection.network.name, tender.authorization
            memo = f"{signed.payer} paid for {service.name}"
            sale = Spend(Kind.SALE, accounts.wallet(network), signed.amount, memo)
            return self._orders.add(
                text,
                service=service.name,
                payment=self._payments.add(network, sale, signed, tender.signature).id,
                payer=signed.payer,
                identifier=tender.identifier,
                request_hash=purchase.request_hash,
                token=secrets.token_urlsafe(24),
                stage=Stage.READY if service.command else Stage.WORKING,
            )

    async def _verify(self, tender: Tender, *, shortcut: bool) -> None:
        """A buyer who has just paid is spared this: at worst a command runs for nothing, once."""
        paid_at = self._paid_at.get(tender.authorization.payer, 0)
        if (
            shortcut
            and tender.from_plain_key
            and self._core.clock.now() < paid_at + _TRUSTED_SECONDS
        ):
            return
        if self._being_verified >= _MOST_BEING_VERIFIED:
            raise RefusedError(503, "The seller is busy. Nothing was charged.")
        self._being_verified += 1
        try:
            word = await self._require_facilitator().verify(tender.authorization, tender.signature)
        finally:
            self._being_verified -= 1
        if word.verdict in (Verdict.UNKNOWN, Verdict.TRY_AGAIN):
            raise RefusedError(503, "The seller's facilitator is down. Nothing was charged.")
        if word.verdict is not Verdict.YES:
            raise RefusedError(402, word.reason or "invalid_payload")

    async def _run(self, service: Service, request: bytes) -> bytes:
        files = self._services.files(service.name)
        try:
            async with self._benches:
                result = await run_command(self._shell, service, files, request)
        except WorkFailedError as error:
            self._office.note_outcome(service.name, error)
            raise RefusedError(422, f"{error.cause} Nothing was charged.") from None
        except SandboxError:
            raise RefusedError(503, "The seller cannot run it now. Nothing was charged.") from None
        self._office.note_outcome(service.name, None)
        return result

    async def _collect_payment(self, order: Order, *, first_try: bool) -> None:
        payment = self._payments.get(order.payment)
        if order.cleared or payment.state is not State.OPEN or order.stage is Stage.FAILED:
            return
        service = self._services.get(order.service)
        advertised = service and self._location.public_url and self.listing().discovery(service)
        word = await self._require_facilitator().settle(
            payment.authorization, payment.signature, advertised or None
        )
        self._paid_at.pop(order.payer, None)
        if word.verdict is Verdict.YES:
            self._remember_payer(order.payer)
            self._orders.note(order, cleared=True, claimed_transaction=word.transaction)
        elif first_try and "insufficient" in word.reason and not word.transaction:
            # If it settles after all, it is refunded.
            self._orders.move(order, Stage.FAILED, remark="insufficient_funds", identifier=None)
            raise RefusedError(402, "insufficient_funds")
        else:
            await self._bank.confirm(payment, patient=False)

    def _remember_payer(self, payer: str) -> None:
        self._paid_at[payer] = self._core.clock.now()
        if len(self._paid_at) > 10_000:
            del self._paid_at[next(iter(self._paid_at))]

    def _require_facilitator(self) -> Facilitator:
        if facilitator := self._bank.wallet.connect().facilitator:
            return facilitator
        raise RefusedError(503, "The seller has no facilitator, and cannot take payments.")
