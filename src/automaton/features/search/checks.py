"""Adds the search provider to what `doctor` tries, as far as that costs nothing."""

from collections.abc import Iterator
from functools import partial

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.http import Http, NoReplyError
from automaton.features.search import SEARCH
from automaton.features.search.errors import NOTICE_OPENING, SearchSetupError
from automaton.features.search.limits import require_fair_price
from automaton.features.search.providers import (
    BRAVE,
    SELLER,
    TAVILY,
    SearchService,
    chosen_provider,
    unpayable,
)
from automaton.money import x402
from automaton.money.networks import NETWORKS
from automaton.runtime.checks import CHECKS, Check, CheckResult, Examination, failed, ok, warning

_QUERY = "weather"


async def search(core: Core, http: Http) -> CheckResult:
    if (provider := chosen_provider(core.settings)) is None:
        return ok("With no `search.provider`, the agent reads pages but cannot search.")
    try:
        found = await _try(core, http, SearchService(core, provider))
    except SearchSetupError as error:
        return failed(error.cause, error.mend)
    except AutomatonError:
        return warning(f"{provider.name} is down, or refuses a plain request.", "Try again later.")
    # A used-up quota, and a key of Brave's that is no longer good, show only in a real search.
    if provider.key_variable and any(
        notice.text.startswith(NOTICE_OPENING) for notice in core.notices.standing()
    ):
        return warning(f"{found} But the last search failed.", "`automaton status` says why.")
    return ok(found)


async def _try(core: Core, http: Http, service: SearchService) -> str:
    """Say what was found to work, or raise."""
    provider = service.provider
    if provider is BRAVE:
        return "Brave has a key. It is not tried, since Brave bills each search."
    try:
        reply = await http.send(
            service.usage_request() if provider is TAVILY else service.request(_QUERY)
        )
    except NoReplyError:
        raise service.unreachable() from None
    if provider is TAVILY:
        service.require_ok(reply, _QUERY)
        if not reply.json_object():
            raise service.unreadable()
        return "Tavily takes the key."
    if provider is SELLER and reply.status == 402:
        try:
            offer = x402.choose_offer(reply, NETWORKS[core.settings.network])
        except x402.OfferError as error:
            raise unpayable(error) from None
        require_fair_price(offer.amount, SEARCH.of(core.settings))
        return f"{provider.name} asks {offer.amount} a search. Nothing was paid."
    service.read(reply, _QUERY)
    return f"{provider.name} answers a search."


@CHECKS
def checks(exam: Examination) -> Iterator[tuple[str, Check]]:
    yield "search", partial(search, exam.core, exam.bank.wallet.http)
