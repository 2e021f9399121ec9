"""Made-up buyers, with throwaway keys, who pay over real x402."""

import secrets
from dataclasses import replace

from automaton.core.clock import Clock
from automaton.core.http import Http, Request, Response
from automaton.core.money import Usd
from automaton.practice.network import PracticeNetwork
from automaton.wallet import x402
from automaton.wallet.authorization import Authorization
from automaton.wallet.networks import PRACTICE
from automaton.wallet.signer import Signer


class Customer:
    def __init__(self, name: str, text: str, network: PracticeNetwork, clock: Clock) -> None:
        self.name = name
        self.text = text
        self._clock = clock
        self._signer = Signer(secrets.token_bytes(32), PRACTICE, clock)
        network.faucet(self._signer.address, Usd.parse("2"))

    async def buy(self, http: Http, url: str, text: str) -> Response:
        request = Request("POST", url, text.encode())
        demand = await http.send(request)
        if demand.status != 402:
            return demand
        offer, signer = x402.choose_offer(demand, PRACTICE), self._signer
        expiry, nonce = int(self._clock.now()) + offer.seconds, f"0x{secrets.token_hex(32)}"
        signed = Authorization(signer.address, offer.payee, offer.amount, 0, expiry, nonce)
        header = x402.payment_header(offer.envelope, signed, signer.sign_authorization(signed))
        return await http.send(replace(request, headers=header))
