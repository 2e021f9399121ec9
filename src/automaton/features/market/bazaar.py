"""Asks a Bazaar over plain HTTP, since the SDK's client drops the counts of calls and payers."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.http import Http, HttpRequest, NoReplyError
from automaton.core.settings import Settings
from automaton.features.market import MARKET
from automaton.money.declaration import at_path, one_line
from automaton.money.networks import BASE, NETWORKS, Network

COINBASE_BAZAAR = "https://api.cdp.coinbase.com/platform/v2/x402"
MOST_QUERY_CHARACTERS = 400
PAGE_SIZE = 1000
_MOST_FOUND = 20
_MOST_OF_A_MERCHANT = 100

Entry = dict[str, Any]
"""A listing as the index gave it. Any field may be missing, null or hostile."""


class NotOfferedError(AutomatonError):
    """Says that the index lacks this path, as PayAI's lacks search and validation."""


@dataclass(frozen=True)
class ListingVerdict:
    """Holds what the index makes of a resource. Its texts are safe to show."""

    valid: bool
    problems: tuple[str, ...]
    """Why it would not be listed."""
    advice: tuple[str, ...]
    listed: bool
    status: int | None
    """What the resource answered the probe with. None: it was not reached."""


def market_network(settings: Settings) -> Network:
    """Give the network whose market is meant. An agent with no wallet looks at the real one."""
    return NETWORKS.get(settings.network, BASE)


def market_url(settings: Settings) -> str:
    if chosen := MARKET.of(settings).url:
        return chosen
    if (network := market_network(settings)).is_local:
        node = (settings.chain.rpc_urls or [network.rpc_url])[0]
        return urljoin(node, ".").rstrip("/")
    return COINBASE_BAZAAR


class Bazaar:
    def __init__(self, http: Http, settings: Settings, guard: Guard | None = None) -> None:
        self.url = market_url(settings)
        self.network = market_network(settings)
        self._http = http
        self._guard = guard

    async def search(self, query: str) -> list[Entry]:
        """Give the best entries on our network. Raises `NotOfferedError` if it has no search."""
        asked = {"query": query, "network": self.network.caip2, "limit": _MOST_FOUND}
        return self._entries(await self._get("/discovery/search", asked))[:_MOST_FOUND]

    async def page(self, offset: int, **filters: str) -> tuple[list[Entry], int | None]:
        """Give the entries from `offset` on, and how many there are in all if it says so."""
        asked = {"type": "http", "limit": PAGE_SIZE, "offset": offset, **filters}
        answer = await self._get("/discovery/resources", asked)
        total = at_path(answer, "pagination", "total")
        return self._entries(answer)[:PAGE_SIZE], total if type(total) is int else None

    async def merchant(self, pay_to: str) -> list[Entry]:
        """Give the entries that pay an address, up to a hundred."""
        try:
            asked = {"payTo": pay_to, "limit": _MOST_OF_A_MERCHANT}
            entries = self._entries(await self._get("/discovery/merchant", asked))
        except NotOfferedError:
            entries, _ = await self.page(0, payTo=pay_to)
        return [entry for entry in entries if _pays(entry, pay_to)][:_MOST_OF_A_MERCHANT]

    async def validate(self, resource: str, method: str) -> ListingVerdict:
        """Have the index probe a resource. Raises `NotOfferedError` if it cannot."""
        asked = {"resource": resource, "method": method}
        answer = await self._ask(HttpRequest.posting(f"{self.url}/validate", asked))
        problems: list[str] = []
        advice: list[str] = []
        for check in _objects(answer.get("preflight"))[:100]:
            if not check.get("passed"):
                said = f"{one_line(check.get('check'), 60)}: {one_line(check.get('detail'), 300)}"
                (advice if check.get("severity") == "advisory" else problems).append(said)
        valid, status = answer.get("valid") is True, answer.get("statusCode")
        reason = one_line(at_path(answer, "simulation", "rejectionReason"), 300)
        return ListingVerdict(
            valid,
            () if valid else tuple(problems or [reason or "It gave no reason."]),
            tuple(advice),
            listed=at_path(answer, "index", "active") is True,
            status=status if type(status) is int else None,
        )

    async def _get(self, path: str, parameters: dict[str, Any]) -> dict[str, Any]:
        return await self._ask(HttpRequest("GET", f"{self.url}{path}?{urlencode(parameters)}"))

    async def _ask(self, request: HttpRequest) -> dict[str, Any]:
        try:
            reply = await self._http.send(request, self._guard)
        except NoReplyError as error:
            raise OutageError(f"The market cannot be read. {error} {self._next_step}") from None
        answer = reply.json_object()
        if reply.ok and answer:
            return answer
        said = one_line(answer.get("errorMessage"), 200)
        text = f"{self._name} answered HTTP {reply.status}" + (f" ({said})" if said else "")
        # A site that shows its front page for any unknown path answers 200.
        if reply.ok or reply.status in (404, 405, 501):
            path = urlsplit(request.url).path
            raise NotOfferedError(f"{text}, and has no Bazaar at {path}. Check `market.url`.")
        if reply.status >= 500 or reply.status in (408, 429):
            raise OutageError(f"{text}. Try again later.")
        raise AutomatonError(f"{text}." if said else f"{text}. Check `market.url`.")

    def _entries(self, answer: dict[str, Any]) -> list[Entry]:
        if not {"items", "resources"} & answer.keys():
            raise NotOfferedError(f"{self._name} answered with no listings. Check `market.url`.")
        listed = answer.get("items") or answer.get("resources")
        # What is no object keeps its place, or the next page would start too early.
        return [e if isinstance(e, dict) else {} for e in listed] if type(listed) is list else []

    @property
    def _name(self) -> str:
        return f"The market at {urlsplit(self.url).netloc}"

    @property
    def _next_step(self) -> str:
        start = "Start `automaton practice serve`" if self.network.is_local else "Try again later"
        return f"{start}, or check `market.url`."


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def offers_in(entry: Entry) -> list[dict[str, Any]]:
    return _objects(entry.get("accepts"))


def _pays(entry: Entry, address: str) -> bool:
    return any(str(offer.get("payTo")).lower() == address.lower() for offer in offers_in(entry))
