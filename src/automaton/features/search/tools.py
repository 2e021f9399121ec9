"""Provides `web_search`, and puts what a search costs in the books."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

from automaton.agent.money_tools import acknowledge, require_delivery
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.http import HttpResponse, NoReplyError, UnreachedError
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.features.search.errors import INSTEAD, NOTICE_OPENING, SearchSetupError
from automaton.features.search.limits import bought_searches
from automaton.features.search.providers import (
    HOW_TO_GET_ONE,
    SELLER,
    SearchService,
    chosen_provider,
    is_used_up,
    unpayable,
)
from automaton.features.search.results import results_in
from automaton.money import accounts
from automaton.money.books import Hold
from automaton.money.limits import Limit, OverLimitError
from automaton.money.purchases import Purchases, seller_of
from automaton.money.x402 import OfferError

_NOTICES = "search"
# Brave's free plan takes one search a second, and models send several in a turn.
_RATE_LIMIT_SECONDS = 1.1
_GATEWAY_TIMEOUT = 504

# Spaces are evened out, so that a repeat of an undelivered search is known for one.
Query = Annotated[
    str,
    Field(min_length=1, max_length=400),
    BeforeValidator(lambda query: " ".join(query.split()) if isinstance(query, str) else query),
]


# Not `pays`, which would close it to subtasks whatever the provider. `_buy` refuses them itself.
@tool("web", Risk.CAUTION, OpenTo.SUBTASKS, everyday=True)
async def web_search(context: Context, query: Query) -> Result:
    """Search the web."""
    core = context.core
    if (provider := chosen_provider(core.settings)) is None:
        return _without_a_provider(core)
    try:
        service = SearchService(core, provider)
        result = await (_buy if provider is SELLER else _ask)(context, service, query)
    except SearchSetupError as error:
        _tell(core, error)
        raise
    except UnreachedError as error:
        _tell(core, service.unreachable())
        raise OutageError(f"{error} Your owner has been told. Try later. {INSTEAD}") from None
    except NoReplyError as error:
        raise OutageError(f"{error} Try again later, or other words. {INSTEAD}") from None
    core.notices.clear(_NOTICES)
    return result


def _tell(core: Core, error: SearchSetupError) -> None:
    text = f"{NOTICE_OPENING} {error.cause} {error.mend}"
    core.notices.tell(NoticeKind.FAULT, text, dedupe_key=f"{_NOTICES}:{error.cause}")


def _without_a_provider(core: Core) -> Result:
    core.notices.clear(_NOTICES)
    # With no dedupe key, or `status` would go on showing it to an owner who wants none.
    if not core.database.recall("search_suggested"):
        with core.database.transaction():
            core.database.keep("search_suggested", True)
            text = f"The agent tried to search the web, and has no provider. {HOW_TO_GET_ONE}"
            core.notices.tell(NoticeKind.FAULT, text)
    text = (
        "Error: no search provider is set up. Only your owner can set `search.provider` (searxng, "
        f"brave, tavily or x402), and has been told how. {INSTEAD}"
    )
    return Result(text, Effect.REFUSED, quoted="")


async def _ask(context: Context, service: SearchService, query: str) -> Result:
    """Search where it is free, or where the owner's account is billed."""
    reply = await _send(context, service, query)
    if reply.status == 429 and service.provider.key_variable and not is_used_up(reply):
        await context.core.clock.sleep(_RATE_LIMIT_SECONDS)
        reply = await _send(context, service, query)
    return Result(service.read(reply, query), Effect.OBSERVED)


async def _send(context: Context, service: SearchService, query: str) -> HttpResponse:
    """Send one request under a hold. A refusal is free; an unknown outcome never is."""
    send = partial(context.bank.wallet.http.send, service.request(query))
    if not service.price:
        return await send()
    gate, hold = context.gate, _hold(context, service, query)
    try:
        reply = await send()
    except UnreachedError:
        gate.funds.holds.void(hold)
        raise
    except BaseException:
        context.budget.spent += gate.book_lost_thought(hold, "no answer was read")
        raise
    if reply.ok:
        gate.funds.holds.post(hold, hold.amount)
        context.budget.spent += hold.amount
    elif reply.status == _GATEWAY_TIMEOUT:
        context.budget.spent += gate.book_lost_thought(hold, "a gateway lost the answer")
    else:
        gate.funds.holds.void(hold)
    return reply


def _hold(context: Context, service: SearchService, query: str) -> Hold:
    """Hold the price as thinking is held, so that each limit on thinking covers it."""
    budget, price, name = context.budget, service.price, service.provider.name
    spend = budget.spend(price, f'{name} search for "{excerpt(query, 80)}"')
    spend = replace(spend, account=accounts.searches(spend.account))
    try:
        context.gate.check(spend)  # First, so that a refusal names the job's budget if that is it.
        if price > budget.room.left:
            raise OverLimitError(price, budget.room)
        return context.gate.hold_allowance(spend, estimate=price)
    except OverLimitError as error:
        if error.room.limit is not Limit.BALANCE:
            raise
        raise SearchSetupError(
            f"{name} bills real money, and there is too little allowance for a search.",
            "Grant some with `automaton fund 1`, or set `search.price` to 0 on a free plan.",
        ) from None


async def _buy(context: Context, service: SearchService, query: str) -> Result:
    """Search over x402, as `x402_fetch` buys."""
    if context.delegated:
        raise AutomatonError(
            "Here each search is paid from the wallet, which a subtask may not do. Say in your "
            f"result what to search for. {INSTEAD}"
        )
    request, account = service.request(query), bought_searches(context.gate.funds)
    only_the_seller = Guard([seller_of(request)], public=False)
    try:
        fetched = await Purchases(context.core, context.bank).fetch(
            request, only_the_seller, context.approval, context.job, account
        )
    except OfferError as error:
        raise unpayable(error) from None
    if (payment := fetched.payment) is None:
        assert fetched.unpaid_reply
        return Result(service.read(fetched.unpaid_reply, query), Effect.OBSERVED)
    paid = f"[paid {payment.amount}]\n"
    if fetched.unfinished:
        text = "The seller is still at work. The same query again collects, and does not pay again."
        return Result(paid + text, Effect.OBSERVED)
    results = results_in(fetched.goods.content if fetched.goods else fetched.text.encode())
    if fetched.delivered and results is None:
        # It then counts as undelivered: it is not bought again, and counts against the seller.
        context.gate.payments.keep_reply(payment, None)
        _tell(context.core, service.unreadable())
        fetched = replace(fetched, delivered=False, text=f"No results in: {fetched.text}")
    require_delivery(context, request, fetched, payment)
    saved = partial(acknowledge, context, payment)
    return Result(f"{paid}{results}", Effect.OBSERVED, once_saved=saved)


TOOLS = (web_search,)
