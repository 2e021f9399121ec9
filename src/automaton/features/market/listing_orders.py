"""Buys the shop's own services for the owner, so that the facilitator's index lists them."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace

from pydantic_core import to_json

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.http import HttpRequest, HttpResponse
from automaton.core.text import excerpt
from automaton.features.market.listing_wallet import ListingPayment, ListingWallet
from automaton.features.market.own_listings import RENEWAL_SECONDS
from automaton.features.shop.public import Orders, Service, Services, service_url
from automaton.money import x402
from automaton.money.bank import Bank

_REPLY_SECONDS = 120
_MOST_REPLY_BYTES = 32 * 2**20


@dataclass(frozen=True)
class ListingOrder:
    service: Service
    url: str
    offer: x402.Offer
    terms: str
    earlier: ListingPayment | None

    @property
    def is_signed(self) -> bool:
        """Say whether a payment for it is still open, and so is sent again instead of a new one."""
        return self.earlier is not None and not self.earlier.settled


class ListingBuyer:
    def __init__(self, core: Core, bank: Bank, base_url: str) -> None:
        self._core = core
        self._http = bank.wallet.http
        self._connection = bank.wallet.connect()
        self._base_url = base_url
        self._services = Services(core.database)
        self.wallet = ListingWallet(core, bank)

    async def due(self, shown: Collection[str], *, lapses: bool) -> list[ListingOrder]:
        """List what is neither shown nor paid for, and what is about to lapse."""
        since = self._core.clock.now() - RENEWAL_SECONDS
        paid_at, due = Orders(self._core.database, self._core.clock).last_paid(shown), []
        for service in self._services.on_sale():
            if service.name in shown and (not lapses or paid_at.get(service.name, 0) > since):
                continue
            order = await self._quote(service)
            earlier = order.earlier
            # On the same terms, a second payment would tell the index nothing new.
            is_paid = earlier and earlier.settled and earlier.terms == order.terms
            if not (earlier and is_paid and earlier.at > since):
                due.append(order)
        return due

    async def buy(self, order: ListingOrder) -> None:
        """Pay and send the example. Raises with the cause unless the shop takes the order."""
        offer, payment = order.offer, order.earlier
        if payment is None or payment.settled:
            payment = self.wallet.sign(
                order.url, offer.payee, offer.amount, order.terms, after=payment
            )
        authorization = self.wallet.authorization(payment)
        header = x402.payment_header(offer.envelope, authorization, payment.signature)
        request = self._request(order.service)
        reply = await self._http.send(replace(request, headers={**request.headers, **header}))
        if not reply.ok:
            until = self._core.zone.second(payment.valid_before)
            raise AutomatonError(
                f"{order.service.name} answered the payment with {_described(reply)}. Until "
                f"{until}, another run sends the same payment and signs no other."
            )

    async def _quote(self, service: Service) -> ListingOrder:
        request, connection = self._request(service), self._connection
        reply = await self._http.send(request)
        if reply.status != 402:
            raise AutomatonError(f"{service.name} answered its example with {_described(reply)}.")
        offer = x402.choose_offer(reply, connection.network)
        # The offer has passed through a proxy, and the owner confirms what the shop's books say.
        if (offer.payee, offer.amount) != (connection.address, service.price):
            raise AutomatonError(
                f"{request.url} asks for {offer.amount} to {offer.payee}, which is not this "
                "shop's offer. Nothing was signed."
            )
        facilitator = connection.facilitator and connection.facilitator.access.url
        terms = hashlib.sha256(to_json([facilitator, offer.envelope])).hexdigest()
        earlier = await self.wallet.latest_payment(request.url)
        return ListingOrder(service, request.url, offer, terms, earlier)

    def _request(self, service: Service) -> HttpRequest:
        example = self._services.example(service.name, "input") or service.example.encode()
        return HttpRequest(
            "POST",
            service_url(self._base_url, service.name),
            example,
            {"content-type": service.type_to_send},
            _REPLY_SECONDS,
            _MOST_REPLY_BYTES,
        )


def _described(reply: HttpResponse) -> str:
    said = x402.demand_in(reply).get("error")
    return f"HTTP {reply.status}" + (f" ({excerpt(str(said), 200).rstrip('.')})" if said else "")
