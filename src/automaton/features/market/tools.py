"""Provides `search_market`, and remembers for `x402_fetch` how the listings shown are called."""

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.base import Core
from automaton.features.market import MARKET
from automaton.features.market.bazaar import COINBASE_BAZAAR, Bazaar, market_url
from automaton.features.market.survey import Survey, survey
from automaton.money.declaration import Declaration, without_query
from automaton.money.shaping import LISTED_AS

_SEEN = "market_seen"
_MOST_SEEN = 100


@tool(
    "web",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    cues="bazaar, x402 market*|find|search|listing*|demand|sell*, "
    "agents buy*|paying|pay_for|sell|selling what|which, "
    "competitor*|rival*|others|other_sellers charge*|charging|selling, "
    "find|search|look_for|is_there paid api*|service*|endpoint*, "
    "market|demand sell|service* !stock*",
)
async def search_market(context: Context, query: str = "") -> Result:
    """What others sell over x402 for a need: price, calls, payers, input and output. With no
    query, where the demand is."""
    core, settings = context.core, context.core.settings
    # The owner did not name this host, so their limits on the network hold for it.
    unnamed = not MARKET.of(settings).url and market_url(settings) == COINBASE_BAZAAR
    guard = settings.guard_for_dealings if unnamed else None
    found = await survey(core, Bazaar(context.bank.wallet.http, settings, guard), query)
    _remember(core, found)
    return Result(found.text(), Effect.OBSERVED)


def _remember(core: Core, found: Survey) -> None:
    new = {
        without_query(each.listing.url): each.declared.model_dump(exclude_defaults=True)
        for each in found.listings
        if each.declared
    }
    older = [pair for pair in (core.database.recall(_SEEN) or {}).items() if pair[0] not in new]
    core.database.keep(_SEEN, dict([*older, *new.items()][-_MOST_SEEN:]))


@LISTED_AS
def listed_as(core: Core, url: str) -> Declaration | None:
    seen = (core.database.recall(_SEEN) or {}).get(without_query(url))
    return Declaration.model_validate(seen) if seen else None


TOOLS = (search_market,)
