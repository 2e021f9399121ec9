"""A model call on allowance or credits: hold the worst case, call, post the real cost."""

import asyncio
from collections.abc import Callable

from pydantic_ai import models
from pydantic_ai.messages import ModelResponse

from automaton.core.money import Usd
from automaton.inference.billing import LEAST_OUTPUT_TOKENS, Job, Reply, require_content
from automaton.inference.conversation import likely_tokens
from automaton.inference.faults import Fault, ModelFaultError
from automaton.inference.providers import Providers
from automaton.ledger.holds import Hold
from automaton.treasury.gate import Treasury


async def call_on_allowance(job: Job, treasury: Treasury, providers: Providers) -> Reply:
    # Before the hold: connecting is slow the first time, and a crash during it should be free.
    client = providers.client(job.model)
    return await call_prepaid(job, treasury, providers, client, treasury.hold_allowance)


async def call_prepaid(
    job: Job,
    treasury: Treasury,
    providers: Providers,
    client: models.Model,
    place_hold: Callable[..., Hold],
) -> Reply:
    request, tariff, tab = job.request, job.tariff, job.tab
    worst = tariff.worst(request.most_tokens, job.max_tokens)
    hold = place_hold(
        tab.thought(worst, job.model.name),
        estimate=tariff.estimate(request.likely_tokens, min(job.max_tokens, LEAST_OUTPUT_TOKENS)),
    )
    try:
        response = await providers.send(client, job)
    except ModelFaultError as error:
        if error.fault in (Fault.LOST, Fault.EMPTY):
            tab.spent += treasury.book_lost_thought(hold, "no answer arrived")
        else:
            treasury.funds.holds.void(hold)
        raise
    except asyncio.CancelledError:
        tab.spent += treasury.book_lost_thought(hold, "the call was interrupted")
        raise
    cost, note = _cost(response, job)
    treasury.funds.holds.post(hold, cost, note=note)
    tab.spent += cost
    require_content(response)
    return Reply(job.model.name, response, cost)


def _cost(response: ModelResponse, job: Job) -> tuple[Usd, str]:
    usage, tariff = response.usage, job.tariff
    note = f"{usage.input_tokens} in ({usage.cache_read_tokens} cached), {usage.output_tokens} out"
    if usage.cost is not None and usage.cost > 0 and not tariff.set_by_owner:
        return Usd.nearest(usage.cost), f"{note}, as charged"
    if usage.input_tokens > 0:
        try:
            return tariff.cost(usage), note
        except ValueError:
            pass  # Counts that contradict each other are as good as none.
    output_tokens = max(likely_tokens(response), usage.output_tokens)
    return tariff.estimate(job.request.likely_tokens, output_tokens), "estimated, no usage reported"
