"""The one metered model call: which model, at what length, paid in which way."""

from collections.abc import Callable
from functools import partial

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.money import Usd
from automaton.inference.allowance import call_on_allowance
from automaton.inference.billing import LEAST_OUTPUT_TOKENS, Job, Reply, Reseller
from automaton.inference.conversation import Request
from automaton.inference.faults import Fault, ModelFaultError, Setback, Setbacks
from automaton.inference.gateway import Gateway, list_price_within
from automaton.inference.models import SUCCESSORS, Model, ladder
from automaton.inference.prices import Tariff, UnpricedError, tariff_of
from automaton.inference.providers import Providers
from automaton.treasury.bank import Bank
from automaton.treasury.limits import Limit, OverLimitError, Room
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier

_REJECTIONS = (Fault.TOO_LONG, Fault.REJECTED)


class ModelUnavailableError(AutomatonError):
    def __init__(self, setback: Setback, *, rejected: bool = False) -> None:
        """`rejected`: the provider has just refused this very request, perhaps for its content."""
        super().__init__(setback.text)
        self.rejected = rejected
        self.retry_at = setback.until


class HistoryRejectedError(AutomatonError):
    """The provider refuses the conversation so far, but may take a fresh one."""

    too_long = True


class Inference:
    def __init__(
        self, core: Core, bank: Bank, reseller: Callable[[], Reseller] | None = None
    ) -> None:
        """The reseller is asked for only while the settings name it."""
        self._core = core
        self._reseller_on_demand = reseller
        self._treasury = bank.treasury
        self._providers = Providers(core)
        self._gateway = Gateway(core, bank, self._providers)
        self._setbacks = Setbacks(core)
        # A new process may have a new environment.
        self._setbacks.allow_retry(only=Fault.KEY)

    async def think(self, request: Request, tier: Tier, tab: Tab, on_text: object = None) -> Reply:
        """Ask the tier's model or, if money is too short for it, the next cheaper one."""
        *dearer, cheapest = ladder(self._core.settings.models, tier)
        for model in dearer:
            try:
                return await self._ask_or_fall_back(model, request, tab)
            except OverLimitError as error:
                # A wake at its cap should end, not limp on with a weaker model.
                if error.room.limit in (Limit.WAKE, Limit.JOB) and not tab.aside:
                    raise
        return await self._ask_or_fall_back(cheapest, request, tab)

    async def try_out(self, model: Model, request: Request, tab: Tab) -> Reply:
        """That very model, whatever its past faults. A new fault holds up nobody else."""
        reply = await self._call(model, request, tab)
        self._setbacks.clear(model)
        return reply

    def window(self, tier: Tier) -> int | None:
        return (self._core.settings.models.context_tokens or 0) * 3 // 4 or None

    def cache_seconds(self, tier: Tier) -> float:
        return 1800

    def least_cost(self, request: Request, tier: Tier) -> Usd:
        """The money that the shortest answer from the cheapest working model needs."""
        settings = self._core.settings.models
        models = ladder(settings, tier)
        if (setback := self._setbacks.holding(models[0])) and not settings.fallback:
            raise ModelUnavailableError(setback)
        least = min(settings.max_output_tokens, LEAST_OUTPUT_TOKENS)
        return min(self._tariff(m).worst(request.most_tokens, least) for m in models)

    async def _ask_or_fall_back(self, model: Model, request: Request, tab: Tab) -> Reply:
        asked = self._setbacks.holding(model) is None
        outcome = await self._ask(model, request, tab)
        if isinstance(outcome, Reply):
            return outcome
        setbacks = [outcome]
        for stand_in in self._stand_ins(model, outcome):
            try:
                outcome = await self._ask(stand_in, request, tab)
            except (OverLimitError, UnpricedError):
                continue
            if isinstance(outcome, Reply):
                return outcome
            setbacks.append(outcome)
        rejected = asked and Fault[setbacks[0].fault] in _REJECTIONS
        raise ModelUnavailableError(min(setbacks, key=lambda each: each.until), rejected=rejected)

    def _stand_ins(self, model: Model, setback: Setback) -> list[Model]:
        retired = setback.fault == Fault.UNKNOWN_MODEL.name and not model.base_url
        names = [
            SUCCESSORS.get(model.name) if retired else None,
            self._core.settings.models.fallback,
        ]
        return [Model(name, model.base_url) for name in names if name and name != model.name]

    async def _ask(self, model: Model, request: Request, tab: Tab) -> Reply | Setback:
        if setback := self._setbacks.holding(model):
            return setback
        try:
            reply = await self._call(model, request, tab)
        except ModelFaultError as error:
            rejected = error.fault in _REJECTIONS
            if (rejected and request.can_shrink) or (
                tab.aside and (rejected or error.fault is Fault.EMPTY)
            ):
                raise HistoryRejectedError(f"{model.name} {error.fault.advice} ({error})") from None
            return self._setbacks.record(model, error)
        self._setbacks.clear(model)
        return reply

    async def _call(self, model: Model, request: Request, tab: Tab) -> Reply:
        if self._core.settings.models.payment == "x402":
            await self._gateway.prepare()
            return await self._gateway.call(self._sized(model, request, tab))
        if reseller := self._reseller():
            return await reseller.call(partial(self._sized, model, request, tab))
        job = self._sized(model, request, tab)
        return await call_on_allowance(job, self._treasury, self._providers)

    def _reseller(self) -> Reseller | None:
        if not self._treasury.funds.credits_count:
            return None
        assert self._reseller_on_demand
        return self._reseller_on_demand()

    def _tariff(self, model: Model) -> Tariff:
        if reseller := self._reseller():
            return reseller.tariff(model)
        return tariff_of(model, self._core.settings.models, self._core.clock.now())

    def _sized(self, model: Model, request: Request, tab: Tab, *rooms: Room) -> Job:
        """Shrinks the output limit until there is money for the worst case."""
        settings = self._core.settings.models
        tariff = self._tariff(model)
        least = min(settings.max_output_tokens, LEAST_OUTPUT_TOKENS)
        room = min(self._treasury.room_for(tab.thought(Usd(0))), tab.room, *rooms)
        if (shortest := tariff.worst(request.most_tokens, least)) > room.left:
            raise OverLimitError(shortest, room)
        money = list_price_within(room.left) if settings.payment == "x402" else room.left
        most = tariff.affordable_output(request.most_tokens, settings.max_output_tokens, money)
        return Job(model, tariff, request, max(most, least), tab)
