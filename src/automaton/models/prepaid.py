"""Pays for a model call from allowance or credits: holds the worst case, posts the real cost."""

from collections.abc import Callable
from decimal import Decimal

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.core.usd import Usd
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.messages import Completion, ModelResponse, TokenUsage
from automaton.models.prices import Tariff
from automaton.models.records import Attempt
from automaton.models.request import likely_tokens
from automaton.models.sending import FlexAbandonedError, Transmission
from automaton.models.sizing import LEAST_OUTPUT_TOKENS
from automaton.money.books import Hold, Holds

_MIGRATIONS = [
    """
    CREATE TABLE thinking_remainder (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        picodollars INTEGER NOT NULL
    );
    INSERT INTO thinking_remainder VALUES (1, coalesce((
        SELECT CAST(round(json_extract(value, '$') * 1e12) AS INTEGER)
        FROM state WHERE key = 'thinking remainder'
    ), 0));
    DELETE FROM state WHERE key = 'thinking remainder';
    """
]
# A price has at most six decimals and is for a million tokens.
_PICOS_PER_DOLLAR = 10**12


async def call_prepaid(
    core: Core, transmission: Transmission, holds: Holds, place_hold: Callable[..., Hold]
) -> Completion:
    """Send one try under a hold. One that fails is booked at an estimate, unless it was free."""
    core.database.migrate("prepaid", _MIGRATIONS)
    attempt = transmission.attempt
    thought = attempt.thought
    asked = attempt.tariff.at("flex") if attempt.flex else attempt.tariff
    unseen_output = min(attempt.max_tokens, LEAST_OUTPUT_TOKENS)
    blind_estimate = asked.estimate(thought.request.likely_tokens, unseen_output)
    spend = thought.budget.spend(attempt.worst_cost, attempt.model.name)
    hold = place_hold(spend, estimate=blind_estimate)
    try:
        completion = await transmission.run()
    except BaseException as error:
        if _was_free(transmission, error):
            holds.void(hold)
            raise
        seen = transmission.traffic.started or isinstance(error, FlexAbandonedError)
        cost = _cost_so_far(attempt, asked, transmission.so_far()) if seen else blind_estimate
        holds.post(hold, cost, note=f"estimated, {_why_estimated(transmission, error)}")
        thought.charge(cost)
        raise
    dollars, note = _cost(attempt, completion)
    with core.database.transaction():
        cost = _rounded(core.database, dollars)
        holds.post(hold, cost, note=note)
    thought.charge(cost)
    return completion


def _was_free(transmission: Transmission, error: BaseException) -> bool:
    """Tell whether the model surely did no work. An unknown outcome is never free."""
    if transmission.traffic.started:
        return False
    refused = isinstance(error, ModelFaultError) and error.fault not in (Fault.LOST, Fault.EMPTY)
    return refused or not transmission.traffic.sent


def _why_estimated(transmission: Transmission, error: BaseException) -> str:
    if isinstance(error, FlexAbandonedError):
        return "flex was given up before its first token"
    if not isinstance(error, ModelFaultError):
        return "the call was interrupted"
    if transmission.traffic.finished:
        return "the answer could not be used"
    return "the stream broke off" if transmission.traffic.started else "no answer arrived"


def _cost_so_far(attempt: Attempt, tariff: Tariff, partial: ModelResponse) -> Usd:
    """Price the input, as the stream counted it if it did, and the output that arrived."""
    usage = partial.usage
    written = max(likely_tokens(partial), usage.output_tokens)
    if not usage.input_tokens:
        return tariff.estimate(attempt.thought.request.likely_tokens, written)
    read = ("input_tokens", "cache_read_tokens", "cache_write_tokens")
    counts = {name: usage.counts.get(name, 0) for name in read}
    return tariff.cost(TokenUsage(counts | {"output_tokens": written}))


def _cost(attempt: Attempt, completion: Completion) -> tuple[Decimal, str]:
    usage, named_tier = completion.response.usage, completion.response.service_tier
    tariff = attempt.tariff.at(named_tier)
    tier = "" if tariff is attempt.tariff else f", {named_tier}"
    note = f"{usage.input_tokens} in ({usage.cached_tokens} cached), {usage.output_tokens} out"
    if usage.charged > 0 and not tariff.set_by_owner:
        return usage.charged, f"{note}, as charged"
    if usage.input_tokens > 0:
        try:
            return tariff.dollars(usage), note + tier
        except ValueError:
            pass  # Counts that contradict each other are as good as none.
    written = max(likely_tokens(completion.response), usage.output_tokens)
    estimate = tariff.estimate(attempt.thought.request.likely_tokens, written)
    return Decimal(estimate.decimal), f"estimated, no usage reported{tier}"


def _rounded(database: Database, dollars: Decimal) -> Usd:
    """Round to a micro-dollar and carry the rest, so that the sum matches the provider's bill."""
    if dollars == Decimal((cost := Usd.nearest(dollars)).decimal):
        return cost
    carried = database.value("SELECT picodollars FROM thinking_remainder")
    owed = dollars + Decimal(carried) / _PICOS_PER_DOLLAR
    cost = Usd.nearest(owed)
    rest = round((owed - Decimal(cost.decimal)) * _PICOS_PER_DOLLAR)
    database.run("UPDATE thinking_remainder SET picodollars = ?", rest)
    return cost
