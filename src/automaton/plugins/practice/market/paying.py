"""Carries buyers' requests over HTTP, and their payments over the practice chain."""

import secrets
import time
from contextlib import suppress
from dataclasses import replace

from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.http import Http, HttpRequest, HttpResponse
from automaton.core.usd import ZERO, Usd
from automaton.money import x402
from automaton.money.keys import Signer
from automaton.money.networks import PRACTICE
from automaton.money.signing import USUAL_VALIDITY_SECONDS, Authorization
from automaton.plugins.practice.bazaar_rules import is_loopback
from automaton.plugins.practice.market.buyers import Buyer, CheckoutResult, Trick
from automaton.plugins.practice.market.needs import secret
from automaton.plugins.practice.network import PracticeNetwork

_PURCHASES_FUNDED = 200


class HttpCheckout:
    """Contacts only loopback, whatever a listing names."""

    def __init__(self, network: PracticeNetwork, clock: Clock) -> None:
        self._network = network
        self._clock = clock
        self._http = Http()
        self._funds: dict[str, Usd] = {}

    async def probe(self, url: str) -> None:
        with suppress(AutomatonError):
            await self.offer_at(url)

    async def offer_at(self, url: str) -> HttpResponse:
        return await self._send(HttpRequest("POST", url, timeout_seconds=10))

    async def buy(self, buyer: Buyer, url: str, request: HttpRequest) -> CheckoutResult:
        request = replace(request, timeout_seconds=buyer.patience_seconds)
        began = time.monotonic()
        try:
            if (reply := await self._send(request)).status != 402:
                return CheckoutResult(reply)
            if (offer := x402.choose_offer(reply, PRACTICE)).amount > buyer.most_price:
                return CheckoutResult(reply)
            headers = {**request.headers, **await self._payment(buyer, offer)}
            began = time.monotonic()
            reply = await self._send(replace(request, headers=headers))
        except AutomatonError:
            return replace(CheckoutResult.none(), seconds=time.monotonic() - began)
        return CheckoutResult(reply, offer.amount if x402.transaction_in(reply) else ZERO)

    async def _send(self, request: HttpRequest) -> HttpResponse:
        if not is_loopback(request.url):
            raise AutomatonError("Practice buyers stay on this machine.")
        return await self._http.send(request)

    async def _payment(self, buyer: Buyer, offer: x402.Offer) -> dict[str, str]:
        signer = Signer(secret(buyer.seed, "wallet", buyer.name), PRACTICE, self._clock)
        if buyer.trick is not Trick.EMPTY_WALLET:
            await self._fund(signer.address, offer.amount)
        amount = Usd(1) if buyer.trick is Trick.UNDERPAYMENT else offer.amount
        expiry = int(self._clock.now()) + min(offer.seconds, USUAL_VALIDITY_SECONDS)
        nonce = f"0x{secrets.token_hex(32)}"
        told = signed = Authorization(signer.address, offer.payee, amount, 0, expiry, nonce)
        if buyer.trick is Trick.FORGED_SIGNATURE:
            signed = replace(told, valid_after=1)
        return x402.payment_header(offer.envelope, told, signer.sign_authorization(signed))

    async def _fund(self, address: str, price: Usd) -> None:
        if self._funds.get(address, ZERO) < price:
            self._funds[address] = price.scaled(_PURCHASES_FUNDED)
            gift = self._network.faucet(address, self._funds[address])
            while seconds := self._network.chain.seconds_until_mined(gift):
                await self._clock.sleep(seconds)
        self._funds[address] -= price
