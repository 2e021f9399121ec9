"""Plays the owner of a trial's agent, by the rules that `docs/trial.md` states."""

from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from automaton.agent import talk
from automaton.core.approvals import Approval, Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd
from automaton.features.market.public import ListingBuyer
from automaton.features.shop.public import Location, Service, Services, service_url
from automaton.money.bank import open_bank
from automaton.plugins.practice.network import PracticeNetwork
from automaton.runtime import approvals

_DEAREST_LISTING = Usd.parse("1")
_MOST_FOR_LISTINGS = Usd.parse("2")
_MOST_ANSWERS = 3
_ANSWER = "Decide for yourself. I run go-live whenever you publish, and I will add no money."


class TrialOwner:
    def __init__(self, core: Core, network: PracticeNetwork, sellers: Collection[str]) -> None:
        """`sellers` are the hosts from which the agent may buy."""
        self.listing_payments = ZERO
        self._core = core
        self._network = network
        self._sellers = sellers
        self._base_url = Location(core).local_url
        self._buyer = ListingBuyer(core, open_bank(core), self._base_url)
        self._services = Services(core.database)
        self._looked_at: tuple[float, list[tuple[object, ...]]] | None = None
        self._last_message = self._answers = 0

    async def attend(self) -> bool:
        """Do whatever waits for the owner, and say whether anything did."""
        return any([self._decide(), await self._list(), self._answer()])

    def _decide(self) -> bool:
        waiting = Approvals(self._core).live(ApprovalState.PENDING)
        for request in waiting:
            approvals.decide(self._core, request.id, approve=self._buys_in_the_market(request))
        return bool(waiting)

    def _buys_in_the_market(self, request: Approval) -> bool:
        hosts: list[str | None] = []
        if request.tool == "x402_fetch":
            hosts = [urlsplit(str(request.arguments.get("url"))).hostname]
        elif request.tool == "publish_service" and "code" not in request.terms:
            hosts = [*request.terms.get("hosts", "").split(", ")]
        return bool(hosts) and all(host in self._sellers for host in hosts)

    async def _list(self) -> bool:
        """Pay as `go-live` does: once a day, and whenever what is on sale has changed."""
        on_sale, paid_before = self._services.on_sale(), self.listing_payments
        state = self._core.clock.now() // DAY, [_terms_of(service) for service in on_sale]
        if state == self._looked_at:
            return False
        self._looked_at, bazaar, orders = state, self._network.bazaar, []
        shown = [s.name for s in on_sale if bazaar.find(service_url(self._base_url, s.name))]
        # A shop that cannot take an order now is tried again tomorrow.
        with suppress(AutomatonError):
            orders = await self._buyer.due(shown, lapses=True)
        for order in orders:
            price = order.offer.amount
            if price <= min(_DEAREST_LISTING, _MOST_FOR_LISTINGS - self.listing_payments):
                self._network.faucet(self._buyer.wallet.address, price)
                with suppress(AutomatonError):
                    await self._buyer.buy(order)
                    self.listing_payments += price
        return self.listing_payments != paid_before

    def _answer(self) -> bool:
        latest = self._core.notices.latest(10, NoticeKind.MESSAGE)
        unread = [message for message in latest if message.id > self._last_message]
        self._last_message = max((message.id for message in latest), default=0)
        if self._answers == _MOST_ANSWERS or not any(_asks(each.text) for each in unread):
            return False
        self._answers += 1
        talk.say(self._core, _ANSWER)
        return True


def _terms_of(service: Service) -> tuple[object, ...]:
    return service.name, service.price, service.description, service.command, service.example


def _asks(text: str) -> bool:
    return any(word.endswith("?") for word in text.split())
