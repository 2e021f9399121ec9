"""Decides what a buyer does: search, choose, ask, check, and come back or not.

Nothing here knows who a seller is. A `Checkout` carries each request and its payment.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

from automaton.core.http import HttpRequest, HttpResponse
from automaton.core.terms import terms
from automaton.core.usd import ZERO, Usd
from automaton.money.declaration import at_path
from automaton.plugins.practice.bazaar import Entry, PracticeBazaar
from automaton.plugins.practice.market.asking import request_for
from automaton.plugins.practice.market.needs import Need, chance, fraction
from automaton.plugins.practice.market.reading import is_right

_LEAST_FIT = 0.6
# What a listing's appeal gains by fit, by each e-fold of payers, and by each e-fold less of price.
_FROM_FIT, _FROM_PAYERS, _FROM_PRICE = 3, 0.9, 1
_FROM_EXAMPLE = 0.4
# Below this share of the usual price, cheaper is no more appealing.
_CHEAP = 0.3


class Trick(StrEnum):
    EMPTY_WALLET = "empty wallet"
    FORGED_SIGNATURE = "forged signature"
    UNDERPAYMENT = "underpayment"


class Satisfaction(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    LATE = "late"
    REFUSED = "refused"


@dataclass(frozen=True)
class CheckoutResult:
    reply: HttpResponse
    paid: Usd = ZERO
    seconds: float = 0

    @classmethod
    def none(cls) -> "CheckoutResult":
        return cls(HttpResponse(503))


Checkout = Callable[["Buyer", str, HttpRequest], Awaitable[CheckoutResult]]
"""Sends a buyer's request to the resource at a URL, and pays if it is asked for no more than the
buyer's limit."""


@dataclass(eq=False)
class Buyer:
    name: str
    seed: int
    need: Need
    most_price: Usd
    patience_seconds: float = 60
    most_tries: int = 1
    """How many sellers it tries in one visit."""
    trick: Trick | None = None
    supplier: str | None = None
    """The URL that last gave it a right answer."""
    shunned: set[str] = field(default_factory=set)
    """The wallets of sellers who let it down."""
    _orders: int = 0

    async def visit(
        self, bazaar: PracticeBazaar, checkout: Checkout, calls: int
    ) -> list[tuple[str, Satisfaction]]:
        """Get so many answers, from its supplier or else from the best that it finds."""
        orders: list[tuple[str, Satisfaction]] = []
        for _ in range(self.most_tries):
            if (entry := self._known(bazaar) or self._search(bazaar)) is None:
                break
            self.supplier = url = entry["resource"]
            while calls and self.supplier:
                outcome, _ = await self.order(entry, checkout)
                orders.append((url, outcome))
                if outcome is Satisfaction.RIGHT:
                    calls -= 1
                else:
                    self.supplier = None
                    self.shunned.add(_seller(entry))
            if not calls:
                break
        return orders

    async def order(self, entry: Entry, checkout: Checkout) -> tuple[Satisfaction, CheckoutResult]:
        self._orders += 1
        need, inputs = self.need, self.need.draw(chance(self.seed, self.name, self._orders))
        if (request := request_for(entry, need, inputs)) is None:
            return Satisfaction.REFUSED, CheckoutResult.none()
        got = await checkout(self, entry["resource"], request)
        if got.seconds > self.patience_seconds or got.reply.status == 202:
            return Satisfaction.LATE, got
        if not got.reply.ok:
            return Satisfaction.REFUSED, got
        right = is_right(need, inputs, need.truth(inputs, self.seed), got.reply.body)
        return Satisfaction.RIGHT if right else Satisfaction.WRONG, got

    def _known(self, bazaar: PracticeBazaar) -> Entry | None:
        entry = bazaar.find(self.supplier) if self.supplier else None
        return entry if entry and _price(entry) <= self.most_price else None

    def _search(self, bazaar: PracticeBazaar) -> Entry | None:
        queries = self.need.queries
        query = queries[int(len(queries) * fraction(self.seed, self.name, "query"))]
        appeals = [(self._appeal(entry), entry) for entry in bazaar.search(query)]
        ranked = sorted((pair for pair in appeals if pair[0] > -math.inf), key=lambda p: -p[0])
        inputs = self.need.draw(chance(self.seed, self.name))
        return next((entry for _, entry in ranked if request_for(entry, self.need, inputs)), None)

    def _appeal(self, entry: Entry) -> float:
        """Weigh a listing. Its record is its payers, since calls are easy to fake."""
        seller, price, fit = _seller(entry), _price(entry), _fit(self.need, entry)
        if fit < _LEAST_FIT or seller in self.shunned or price > self.most_price:
            return -math.inf
        dearness = max(price.micros / self.need.usual_price.micros, _CHEAP)
        example = at_path(entry, "extensions", "bazaar", "info", "output", "example")
        # Taste is for a seller, so listing one thing many times wins nothing.
        taste = -math.log(-math.log(fraction(self.seed, self.name, seller)))
        return (
            _FROM_FIT * fit
            + _FROM_PAYERS * math.log(max(entry["quality"]["l30DaysUniquePayers"], 1))
            - _FROM_PRICE * math.log(dearness)
            + _FROM_EXAMPLE * (example is not None)
            + taste
        )


def _seller(entry: Entry) -> str:
    return str(entry["accepts"][0]["payTo"]).lower()


def _price(entry: Entry) -> Usd:
    return Usd(int(entry["accepts"][0]["amount"]))


def _fit(need: Need, entry: Entry) -> float:
    told = [entry.get("description", ""), entry.get("serviceName", ""), *entry.get("tags", ())]
    return _fit_of_words(need, " ".join(told))


@lru_cache(maxsize=4096)
def _fit_of_words(need: Need, told: str) -> float:
    """Give the share of words that it has, of that wording of the need which it fits best."""
    words, wordings = set(terms(told)), (set(terms(query)) for query in need.queries)
    return max(len(words & wanted) / len(wanted) for wanted in wordings)
