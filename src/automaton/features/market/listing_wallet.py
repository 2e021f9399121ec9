"""Keeps the owner's second wallet, which pays for listings, since an index refuses self-sends.

Its key is derived from the agent's, so every backup of that one holds it, and a passphrase on that
one locks it. Only the owner's commands sign with it. Its money is the owner's, and so is in none of
the agent's books until it pays for an order.
"""

import hmac
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.http import HttpRequest, NoReplyError
from automaton.core.usd import Usd
from automaton.features.market.own_listings import note_listing_wallet
from automaton.money.bank import BLOCK_SECONDS, Bank
from automaton.money.facilitator import FacilitatorVerdict
from automaton.money.keys import Signer
from automaton.money.signing import USUAL_VALIDITY_SECONDS, Authorization

_MIGRATIONS = [
    """
    CREATE TABLE listing_payments (
        network TEXT NOT NULL,
        url TEXT NOT NULL,
        at REAL NOT NULL,
        terms TEXT NOT NULL,
        payee TEXT NOT NULL,
        amount INTEGER NOT NULL,
        valid_before INTEGER NOT NULL,
        nonce TEXT NOT NULL,
        signature TEXT NOT NULL,
        settled INTEGER NOT NULL DEFAULT false,
        PRIMARY KEY (network, url)
    ) WITHOUT ROWID;
    """
]
# A change would strand what is in every listing wallet.
_DERIVATION = b"automaton: the owner's listing wallet"
_MOST_BLOCKS_AWAITED = 30


@dataclass(frozen=True)
class ListingPayment:
    """Holds the latest payment that was signed for one service's URL."""

    network: str
    url: str
    at: float
    terms: str
    """A digest of the offer that it answered, and of the facilitator."""
    payee: Address
    amount: Usd
    valid_before: int
    nonce: str
    signature: str
    settled: bool = False


class ListingWallet:
    def __init__(self, core: Core, bank: Bank) -> None:
        core.database.migrate("listing_payments", _MIGRATIONS)
        self._core = core
        self._http = bank.wallet.http
        self._connection = bank.wallet.connect()
        self._network, self._chain = self._connection.network, self._connection.chain
        key = hmac.digest(bank.wallet.keyring.key(self._network.name), _DERIVATION, "sha256")
        self._signer = Signer(key, self._network, core.clock)
        self.address = self._signer.address
        # Before it can pay, so that the shop never takes it for a customer.
        note_listing_wallet(core, self._network.name, self.address)

    async def balance(self) -> Usd:
        return await self._chain.usdc_balance(self.address, "latest")

    async def draw_from_faucet(self, amount: Usd) -> None:
        wanted = {"address": self.address, "usd": amount.decimal}
        with suppress(NoReplyError):
            url = urljoin(self._chain.nodes.url, "faucet")
            await self._http.send(HttpRequest.posting(url, wanted))

    async def latest_payment(self, url: str) -> ListingPayment | None:
        """Give it unless the chain proves that it expired unused."""
        payment = self._stored(url)
        if payment is None or payment.settled:
            return payment
        block, this_one = await self._chain.confirmed_block(), (payment.network, url, payment.nonce)
        where = "WHERE network = ? AND url = ? AND nonce = ?"
        if await self._chain.is_used(self.authorization(payment), block.number):
            self._core.database.run(f"UPDATE listing_payments SET settled = 1 {where}", *this_one)
            return replace(payment, settled=True)
        if block.timestamp < payment.valid_before:
            return payment
        self._core.database.run(f"DELETE FROM listing_payments {where}", *this_one)
        return None

    def sign(
        self, url: str, payee: Address, amount: Usd, terms: str, *, after: ListingPayment | None
    ) -> ListingPayment:
        """Sign and store a payment. If another run has signed one since `after`, give that."""
        database, now = self._core.database, self._core.clock.now()
        with database.transaction():
            if (stored := self._stored(url)) and stored.nonce != (after and after.nonce):
                return stored
            signed, signature = self._authorize(payee, amount, f"the listing of {url}")
            database.run(
                "REPLACE INTO listing_payments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, false)",
                *(self._network.name, url, now, terms, payee, amount.micros),
                *(signed.valid_before, signed.nonce, signature),
            )
            stored = self._stored(url)
        assert stored
        return stored

    def authorization(self, payment: ListingPayment) -> Authorization:
        return Authorization(
            self.address, payment.payee, payment.amount, 0, payment.valid_before, payment.nonce
        )

    async def empty(self, to: Address, amount: Usd) -> None:
        """Send its whole balance. A repeat cannot send that twice, so nothing is stored."""
        if (facilitator := self._connection.facilitator) is None:
            raise AutomatonError("Sending needs a facilitator. Set `chain.facilitator_url`.")
        signed, signature = self._authorize(to, amount, "its rest")
        answer = await facilitator.settle(signed, signature)
        if answer.verdict in (FacilitatorVerdict.NO, FacilitatorVerdict.TRY_AGAIN):
            raise AutomatonError(f"The facilitator sent nothing ({answer.reason}). Try again.")
        for _ in range(_MOST_BLOCKS_AWAITED):
            if await self._chain.is_used(signed, (await self._chain.confirmed_block()).number):
                return
            await self._core.clock.sleep(BLOCK_SECONDS)
        raise AutomatonError(f"{amount} is signed but not confirmed. Run this again to see.")

    def _authorize(self, payee: Address, amount: Usd, purpose: str) -> tuple[Authorization, str]:
        expiry = int(self._core.clock.now()) + USUAL_VALIDITY_SECONDS
        signed = Authorization(self.address, payee, amount, 0, expiry, f"0x{secrets.token_hex(32)}")
        what = f"{amount} to {payee} on {self._network.name}, nonce {signed.nonce}"
        self._core.audit.record("owner", f"the listing wallet signed for {purpose}: {what}")
        return signed, self._signer.sign_authorization(signed)

    def _stored(self, url: str) -> ListingPayment | None:
        sql = "SELECT * FROM listing_payments WHERE network = ? AND url = ?"
        found = self._core.database.records(ListingPayment, sql, self._network.name, url)
        return next(iter(found), None)
