"""Gets a usable reply from one model, in as few tries as that takes."""

import asyncio
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.features import Choice
from automaton.core.notices import NoticeKind
from automaton.core.settings import Effort
from automaton.core.text import json_object
from automaton.core.usd import ZERO, Usd
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.gateway import Gateway
from automaton.models.messages import Completion, Stop
from automaton.models.prepaid import call_prepaid
from automaton.models.prices import Tariff, tariff_of
from automaton.models.providers import Providers
from automaton.models.records import Attempt, Reseller, Thought
from automaton.models.selection import Model
from automaton.models.sending import Transmission
from automaton.models.server_quirks import Quirks, refuses_pictures
from automaton.models.sizing import (
    LEAST_OUTPUT_TOKENS,
    MODEST_OUTPUT_TOKENS,
    MOST_OUTPUT_TOKENS,
    ContextWindows,
    Sizing,
)
from automaton.money.bank import Bank
from automaton.money.limits import Headroom, OverLimitError
from automaton.money.payment_methods import is_resold

RESELLERS = Choice[Callable[[Core, Bank], Reseller]]("reseller")
"""Serves the models, for each value of `models.payment` that a plug-in adds."""
_MOST_REJECTIONS = 6
# A try with little more room than the last would most likely be cut too.
_WORTHWHILE_GROWTH = 1.5
_FLEX_FAILURES = (Fault.RATE_LIMIT, Fault.OUTAGE, Fault.REJECTED, Fault.LOST)


@dataclass
class _Plan:
    """Carries what the earlier tries have shown."""

    thought: Thought
    model: Model
    quirks: Quirks
    ceiling: int
    cut_at: int | None = None
    lowered_effort: Effort | None = None
    rejected_bodies: list[bytes] = field(default_factory=list)
    quirks_before: Quirks | None = None
    flex_to_blame: bool = False
    latest: Attempt | None = None


class AttemptLoop:
    """Sizes, pays for and sends tries, changing each by what the last one showed."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self.windows = ContextWindows(core)
        self._core = core
        self._gate = bank.gate
        self._bank = bank
        self._providers = Providers(core.home)
        self._gateway = Gateway(core, bank)
        self._quirks: dict[tuple[Model, str], Quirks] = {}
        self._under_way: dict[asyncio.Future[None], _Plan] = {}

    async def complete(self, model: Model, thought: Thought) -> Completion:
        """Give a completion that has a `stop`, or raise ModelFaultError or OverLimitError."""
        plan = _Plan(thought, model, self._quirks_of(model), self.ceiling(model))
        completion = await self._send_until_accepted(plan)
        while self._prepare_another(plan, completion):
            try:
                completion = await self._send_until_accepted(plan)
            except OverLimitError:
                break
        if completion.stop:
            return completion
        if not completion.reasoned:
            raise ModelFaultError(Fault.EMPTY)
        raise ModelFaultError(Fault.ALL_REASONING, self._why_no_answer(plan, completion))

    def ceiling(self, model: Model) -> int:
        """Give the longest reply that the owner and the model's server allow."""
        most = self._core.settings.models.max_output_tokens or MOST_OUTPUT_TOKENS
        return min(most, self._quirks_of(model).most_output or most)

    def tariff(self, model: Model) -> Tariff:
        if reseller := self._reseller():
            return reseller.tariff(model)
        return tariff_of(model, self._core.settings.models, self._core.clock.now())

    async def wait_for_holds(self, short: Usd) -> bool:
        """Wait for another call to end, if what the others hold could make up for `short`."""
        held = (plan.latest.worst_cost for plan in self._under_way.values() if plan.latest)
        if not ZERO < short <= sum(held, ZERO):
            return False
        await asyncio.wait(self._under_way, return_when=asyncio.FIRST_COMPLETED)
        return True

    async def _send_until_accepted(self, plan: _Plan) -> Completion:
        """Send the request until the server takes it, for as long as its rejections teach how."""
        while True:
            if plan.thought.budget.aside:
                await self._wait_for_room(plan)
            try:
                completion = await self._pay_and_send(plan)
            except ModelFaultError as error:
                if self._adapt(plan, error):
                    continue
                if plan.quirks_before and error.fault in (Fault.REJECTED, Fault.NO_API):
                    # The lessons did not help, so the server's words were misread.
                    vars(plan.quirks).update(vars(plan.quirks_before))
                raise
            assert plan.latest
            if plan.latest.flex:
                plan.quirks.flex_failures = 0
            elif plan.flex_to_blame:
                plan.quirks.rest_flex(self._core.clock.now())
                plan.flex_to_blame = False
            counted = completion.response.usage.input_tokens
            self.windows.check(plan.model, plan.thought.request, counted)
            return completion

    async def _wait_for_room(self, plan: _Plan) -> None:
        """Wait while other calls hold money that a reply of the usual length needs.

        Orders side by side would otherwise each get less room than the last.
        """
        budget, request = plan.thought.budget, plan.thought.request
        tokens = min(plan.ceiling, MODEST_OUTPUT_TOKENS)
        while True:
            usual = self.tariff(plan.model).worst(request.most_tokens, tokens)
            room = min(self._gate.room_for(budget.spend(ZERO)), budget.room)
            if not await self.wait_for_holds(min(usual, budget.allowed - budget.spent) - room.left):
                return

    def _adapt(self, plan: _Plan, error: ModelFaultError) -> bool:
        """Change the plan so that the next try escapes this fault. False if none would."""
        attempt, complaint, thought = plan.latest, error.complaint, plan.thought
        window = complaint.window if complaint and error.fault is Fault.TOO_LONG else None
        if window:
            self.windows.learn(plan.model, window)
        if attempt is None or error.midway:
            return False
        # A gateway that prices a picture by its bytes asks far more than we would pay.
        unseeing = refuses_pictures(complaint) if complaint else error.fault is Fault.BAD_QUOTE
        if unseeing and thought.request.has_pictures and not plan.quirks.blind:
            plan.quirks.blind = True
            text = f"{plan.model.name} takes no pictures, so the agent is told that it cannot see."
            self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key=f"blind:{plan.model.name}")
            return True
        rejected = plan.rejected_bodies
        if complaint and error.sent not in rejected and len(rejected) < _MOST_REJECTIONS:
            rejected.append(error.sent)
            plan.quirks_before = plan.quirks_before or deepcopy(plan.quirks)
            if window and _limit_overflowed(attempt, complaint.numbers, window):
                plan.ceiling = max(attempt.max_tokens // 2, LEAST_OUTPUT_TOKENS)
                return True
            about_flex = attempt.flex and complaint.mentions(r"service.tier|\bflex\b")
            if not about_flex and plan.quirks.learn(complaint, json_object(error.sent)):
                return True
        if attempt.flex and error.fault in _FLEX_FAILURES:
            thought.flex_failed = True
            plan.flex_to_blame = complaint is not None or not thought.budget.hurried()
            return True
        return False

    def _prepare_another(self, plan: _Plan, completion: Completion) -> bool:
        """Plan one more try for a reply that ran out of room or holds only reasoning."""
        assert plan.latest
        limit = plan.latest.max_tokens
        if completion.stop is Stop.CUT or completion.response.ran_out_of_room:
            try:
                more = self._sized(replace(plan, cut_at=limit)).max_tokens
            except OverLimitError:
                return False
            if more >= limit * _WORTHWHILE_GROWTH:
                plan.cut_at = limit
                return True
        if completion.stop or not completion.reasoned or plan.lowered_effort:
            return False
        plan.lowered_effort = completion.lower_effort
        return plan.lowered_effort is not None

    def _why_no_answer(self, plan: _Plan, completion: Completion) -> str:
        assert plan.latest
        if not completion.response.ran_out_of_room:
            return "it stopped by itself; choose another model if that goes on"
        limit, window = plan.latest.max_tokens, self.windows.of(plan.model)
        if limit == plan.quirks.most_output:
            cure = "its server allows no more, so choose another model"
        elif limit >= self.ceiling(plan.model):
            cure = "raise `models.max_output_tokens`, or choose another model"
        elif window and window - plan.thought.request.likely_tokens < 2 * limit:
            cure = "its context window leaves no more, so give it a larger one"
        else:
            cure = "the money covered no more, so fund the agent or raise the budget"
        return f"it had {limit:,} tokens; {cure}"

    async def _pay_and_send(self, plan: _Plan) -> Completion:
        ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._under_way[ended], plan.latest = plan, None
        try:
            if self._core.settings.models.payment == "x402":
                await self._gateway.prepare()
                return await self._gateway.call(partial(self._sized, plan))
            if reseller := self._reseller():
                return await reseller.call(partial(self._sized, plan))
            # This raises if the agent cannot pay, before an SDK is loaded in vain. The try is
            # sized again afterwards, since other calls may have spent meanwhile.
            self._sized(plan)
            responses_api, gate = plan.quirks.needs_responses_api, self._gate
            client = await self._providers.client(plan.model, responses_api=responses_api)
            transmission = Transmission(self._core, client, self._sized(plan))
            holds = gate.funds.holds
            return await call_prepaid(self._core, transmission, holds, gate.hold_allowance)
        finally:
            del self._under_way[ended]
            ended.set_result(None)

    def _sized(self, plan: _Plan, *more_rooms: Headroom) -> Attempt:
        thought, model, tariff = plan.thought, plan.model, self.tariff(plan.model)
        sizing = Sizing(
            tariff,
            thought.request,
            ceiling=min(plan.ceiling, self.ceiling(model)),
            window=self.windows.of(model),
            paid_by_limit=self._core.settings.models.payment == "x402",
        )
        budget = thought.budget
        rooms = [self._gate.room_for(budget.spend(ZERO)), *budget.rooms, *more_rooms]
        limit = sizing.limit(rooms, plan.cut_at)
        flex = self._asks_for_flex(plan, tariff)
        plan.latest = Attempt(thought, model, tariff, plan.quirks, limit, flex, plan.lowered_effort)
        return plan.latest

    def _asks_for_flex(self, plan: _Plan, tariff: Tariff) -> bool:
        settings, model = self._core.settings.models, plan.model
        offered = settings.payment == "allowance" and "flex" in tariff.by_tier
        resting = plan.thought.flex_failed or self._core.clock.now() < plan.quirks.flex_rests_until
        if not offered or resting or settings.service_tier == "standard":
            return False
        if settings.service_tier == "flex":
            return model.provider == "openai" or model.base_url is not None
        return (
            model.provider == "openai" and not model.base_url and not plan.thought.budget.hurried()
        )

    def _quirks_of(self, model: Model) -> Quirks:
        now, payment = self._core.clock.now(), self._core.settings.models.payment
        quirks = self._quirks.get((model, payment))
        if quirks is None or now >= quirks.forget_at:
            # A paid reply is collected whole.
            quirks = self._quirks[model, payment] = Quirks(now + DAY, streams=payment != "x402")
        return quirks

    def _reseller(self) -> Reseller | None:
        payment = self._core.settings.models.payment
        return RESELLERS.get(payment)(self._core, self._bank) if is_resold(payment) else None


def _limit_overflowed(attempt: Attempt, named: list[int], window: int) -> bool:
    """Tell whether the input would have fitted, and the server counted the output limit too."""
    read, limit = attempt.thought.request.likely_tokens, attempt.max_tokens
    if limit <= LEAST_OUTPUT_TOKENS or read + LEAST_OUTPUT_TOKENS > window:
        return False
    return any(n == limit or abs(n - limit - read) < read / 2 for n in named if n != window)
