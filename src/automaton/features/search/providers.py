"""Writes each provider's request, and says what its refusals mean."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.fields import is_local
from automaton.core.http import HttpRequest, HttpResponse
from automaton.core.settings import Settings
from automaton.core.text import excerpt, mask_secrets
from automaton.core.usd import ZERO, Usd
from automaton.features.search import SEARCH
from automaton.features.search.errors import INSTEAD, SearchSetupError
from automaton.features.search.results import MOST_RESULTS, results_in
from automaton.runtime.hooks import API_KEYS

HOW_TO_GET_ONE = (
    "For Tavily, which has a free plan, run `automaton key TAVILY_API_KEY` and `automaton config "
    "set search.provider tavily`. The others are `brave`, a `searxng` of your own, and `x402`; "
    "see docs/search.md."
)
_SECONDS = 30
_MOST_REPLY_BYTES = 2 * 2**20
_USED_UP = (402, 432, 433)
_SEARXNG_REFUSALS = {
    403: (
        "its JSON format is off.",
        "Add `json` to `search.formats` in its settings.yml, and restart it.",
    ),
    429: (
        "its limiter turns programs away.",
        "Set `server.limiter` to false in its settings.yml, or run a SearXNG of your own.",
    ),
}


@dataclass(frozen=True)
class SearchProvider:
    name: str
    path: str = "/search"
    origin: str | None = None
    """None where the owner must name one."""
    key_variable: str | None = None
    list_price: Usd = ZERO


SEARXNG = SearchProvider("SearXNG")
BRAVE = SearchProvider(
    "Brave",
    "/res/v1/web/search",
    "https://api.search.brave.com",
    "BRAVE_API_KEY",
    Usd.parse("0.005"),
)
TAVILY = SearchProvider(
    "Tavily", "/search", "https://api.tavily.com", "TAVILY_API_KEY", Usd.parse("0.008")
)
SELLER = SearchProvider("The search seller")
_PROVIDERS = {"searxng": SEARXNG, "brave": BRAVE, "tavily": TAVILY, "x402": SELLER}


def chosen_provider(settings: Settings) -> SearchProvider | None:
    return _PROVIDERS.get(SEARCH.of(settings).provider or "none")


@API_KEYS
def api_keys(settings: Settings) -> Iterator[str]:
    if (provider := chosen_provider(settings)) and provider.key_variable:
        yield provider.key_variable


class SearchService:
    """Holds a provider as the owner has set it up. Making one raises if something is missing."""

    def __init__(self, core: Core, provider: SearchProvider) -> None:
        settings = SEARCH.of(core.settings)
        if (url := settings.url or provider.origin) is None:
            raise SearchSetupError(
                f"{provider.name} has no address.", "Run `automaton config set search.url URL`."
            )
        if provider is SELLER and core.settings.network == "none":
            raise SearchSetupError(
                "Searches over x402 need a wallet.", "Set `network`, or another `search.provider`."
            )
        parts = urlsplit(url)
        whole = parts.path.endswith("/search") or (provider is SELLER and parts.path)
        self._url = parts if whole else parts._replace(path=parts.path.rstrip("/") + provider.path)
        self._key = _key_for(core, provider, url)
        self.provider = provider
        own_price = settings.price if provider.key_variable else None
        self.price = provider.list_price if own_price is None else own_price
        """What the owner is billed for a search."""

    def request(self, query: str) -> HttpRequest:
        """Put the query in the one place where it cannot change the request's target."""
        if self.provider is SEARXNG:
            return self._get(self._url.path, {"q": query, "format": "json"})
        if self.provider is BRAVE:
            asked = {"q": query, "count": MOST_RESULTS, "text_decorations": "false"}
            return self._get(self._url.path, asked)
        return HttpRequest.posting(
            self._url.geturl(),
            {"query": query, "max_results": MOST_RESULTS},
            headers=self._headers,
            timeout_seconds=_SECONDS,
            most_reply_bytes=_MOST_REPLY_BYTES,
        )

    def usage_request(self) -> HttpRequest:
        """Ask Tavily what its key has used, which is free."""
        return self._get(self._url.path.removesuffix("/search") + "/usage", {})

    def read(self, reply: HttpResponse, query: str) -> str:
        self.require_ok(reply, query)
        if (results := results_in(reply.body)) is None:
            raise self.unreadable()
        return self._without_key(results)

    def unreadable(self) -> SearchSetupError:
        cause = f"{self.provider.name} answers with something other than search results in JSON."
        return SearchSetupError(cause, "Check that `search.url` names its API, and no other page.")

    def unreachable(self) -> SearchSetupError:
        mend = "Check this machine's network, any `search.url`, and that its server runs."
        return SearchSetupError(f"{self.provider.name} cannot be reached.", mend)

    def require_ok(self, reply: HttpResponse, query: str) -> None:
        """Raise, for a refusal, an error that says who can mend it and how."""
        if reply.ok:
            return
        name, status, variable = self.provider.name, reply.status, self.provider.key_variable
        answers = f"{name} answers HTTP {status}"
        # Brave gives 422 for a bad key, and 429 for a month's quota too.
        if variable and (status in (401, 403) or b"SUBSCRIPTION_TOKEN_INVALID" in reply.body):
            raise SearchSetupError(f"{answers}: it does not take the key.", _store(variable))
        if variable and is_used_up(reply):
            raise SearchSetupError(
                f"{answers}: the plan's quota is used up.",
                f"Raise it at {name}, wait for its next month, or change `search.provider`.",
            )
        if self.provider is SEARXNG and status in _SEARXNG_REFUSALS:
            cause, mend = _SEARXNG_REFUSALS[status]
            raise SearchSetupError(f"{answers}: {cause}", mend)
        if status == 429:
            raise OutageError(f"{answers}: too many searches. Wait a minute, and send fewer.")
        if status >= 500 or status == 408:
            raise OutageError(f"{answers}: it is down. Try again later. {INSTEAD}")
        if status in (400, 413, 414, 422):
            said = excerpt(self._without_key(reply.text), 300)
            raise AutomatonError(
                f"{answers} to this query. Use fewer, plain words. It said: {said}"
            )
        if status >= 400:
            raise SearchSetupError(
                f"{answers}.", "Check that `search.url` names its API, with no login."
            )
        if self.provider is SEARXNG and "!" in query:
            raise AutomatonError(f"{answers}: it takes ! for a jump to another site. Leave it out.")
        raise SearchSetupError(
            f"{answers}, a redirect, which is never followed.",
            "Put the final address in `search.url`.",
        )

    def _without_key(self, text: str) -> str:
        return mask_secrets(text, {self._key: "[secret]"}, excerpts=True) if self._key else text

    @property
    def _headers(self) -> dict[str, str]:
        headers = {"accept": "application/json"}
        if self.provider is BRAVE:
            return headers | {"x-subscription-token": self._key}
        return headers | {"authorization": f"Bearer {self._key}"} if self._key else headers

    def _get(self, path: str, parameters: Mapping[str, object]) -> HttpRequest:
        query = "&".join(filter(None, (self._url.query, urlencode(parameters))))
        url = self._url._replace(path=path, query=query).geturl()
        return HttpRequest("GET", url, b"", self._headers, _SECONDS, _MOST_REPLY_BYTES)


def unpayable(error: AutomatonError) -> SearchSetupError:
    return SearchSetupError(
        "The search seller offers no way to pay that this wallet can use.",
        "Name one in `search.url` that takes USDC on the wallet's `network`.",
        str(error),
    )


def is_used_up(reply: HttpResponse) -> bool:
    return reply.status in _USED_UP or b"QUOTA_LIMITED" in reply.body


def _key_for(core: Core, provider: SearchProvider, url: str) -> str:
    if (variable := provider.key_variable) is None:
        return ""
    # Or an address that was left from another provider would be handed the key.
    if not (is_local(url) or f"{url}/".startswith(f"{provider.origin}/")):
        raise SearchSetupError(
            f"`search.url` is neither {provider.name} nor on your own network, so it gets no key.",
            'Run `automaton config set search.url ""`.',
        )
    if not re.fullmatch("[!-~]+", key := core.home.secret(variable) or ""):
        fault = "holds stray characters" if key else "is not set"
        raise SearchSetupError(f"{variable} {fault}.", _store(variable))
    return key


def _store(variable: str) -> str:
    return f"Run `automaton key {variable}`. A key in the environment comes before a stored one."
