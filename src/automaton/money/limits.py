"""Holds every limit on money in one table, against which `docs/money.md` is checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from automaton.core.clock import DAY, HOUR
from automaton.core.errors import AutomatonError
from automaton.core.jobs import Job
from automaton.core.settings import FULL_RESERVE, Settings
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.payments import PaymentKind, Spend
from automaton.money.spends import Spends

_LEAST_PACE = Usd.parse("0.02")

_THOUGHT = (PaymentKind.THOUGHT,)
_PURCHASE = (PaymentKind.PURCHASE,)
_TRANSFER = (PaymentKind.TRANSFER, PaymentKind.CLOUD)


class Cause(StrEnum):
    """Says on whose behalf the agent thinks."""

    OWNER = "owner"
    SELF = "self"
    ORDERS = "orders"
    STRANGERS = "strangers"

    @property
    def account(self) -> str:
        return f"{accounts.INFERENCE}:{self}"

    def account_in(self, job: Job | None) -> str:
        """Name the account for thinking in this job. One from a chat app is booked apart."""
        return f"{self.account}:chat" if job and job.from_chat else self.account


class Limit(StrEnum):
    """Names a limit, by the setting that lifts it where one does."""

    BALANCE = "balance"
    WAKE = "pace.max_per_wake"
    JOB = "the job's budget"
    ORDER = "the order's budget"
    PACE = "pace.daily_share"
    STRANGERS = "pace.strangers_daily"
    CHAT = "pace.chat_daily"
    INFERENCE_DAILY = "treasury.max_inference_daily"
    TRIAL = "the owner's cap on thinking"
    FREE = "free USDC"
    X402_PAYMENT = "treasury.max_x402_payment"
    SINGLE = "treasury.max_single_transfer"
    HOURLY = "treasury.max_hourly_transfer"
    DAILY = "treasury.max_daily_transfer"
    RESERVE = "treasury.minimum_reserve"
    HALF = "half of the purse"
    PER_TURN = "treasury.max_transfers_per_turn"
    COOLDOWN = "treasury.transfer_cooldown_seconds"
    UNCOMMITTED = "uncommitted USDC"
    OWED = "owed to buyers"


OWN_LIMITS = (Limit.WAKE, Limit.JOB, Limit.ORDER)
"""Those that one piece of work has to itself."""


@dataclass(frozen=True, order=True)
class Headroom:
    """Says what one limit still allows."""

    left: Usd
    limit: Limit


@dataclass(frozen=True)
class LimitContext:
    spend: Spend
    settings: Settings
    funds: Funds
    spends: Spends
    now: float

    def spent_in_a_day(self, account: str) -> Usd:
        return self.funds.spent(account, self.now - DAY)

    def sent_within(self, seconds: float) -> Usd:
        """Give the larger of what this agent sent, and what left its family."""
        funds, since = self.funds, self.now - seconds

        def booked(*names: str) -> Usd:
            return sum((funds.sent(name, since) for name in names), ZERO)

        outward = booked(funds.here(accounts.PURCHASES), funds.here(accounts.TRANSFERS))
        outward += self.spends.unbooked(funds.network, since, by_descendant=False)
        funding = descendants = ZERO
        if not self.spend.by_descendant:
            to_children = accounts.TO_CHILDREN
            funding = booked(funds.here(to_children), accounts.in_allowance(to_children))
        if self.spend.leaves_the_family:
            descendants = self.spends.unbooked(funds.network, since, by_descendant=True)
        return outward + max(funding, descendants)

    def purse(self) -> Usd:
        """Give what the paying purse holds, less its debts and holds."""
        funds = self.funds
        if self.spend.credits:
            return funds.free(self.spend.credits)
        return funds.unspent_allowance() if self.spend.from_allowance else funds.sendable()


@dataclass(frozen=True)
class LimitRule:
    limit: Limit
    kinds: tuple[PaymentKind, ...]
    meaning: str
    left: Callable[[LimitContext], Usd | None]
    """None where the rule has nothing to say."""


def daily_pace(funds: Funds, settings: Settings, now: float) -> Usd:
    deposited = funds.deposited(since=now - DAY)
    share = (funds.balance(at=now - DAY) + deposited).scaled(settings.pace.daily_share)
    return min(max(share, _LEAST_PACE), settings.pace.max_daily)


def reserve(settings: Settings, funds: Funds, spend: Spend | None = None) -> Usd:
    """Give what must stay in the purse that pays for `spend`, or else in the agent's main one."""
    if (chosen := settings.treasury.minimum_reserve) is not None:
        return chosen
    from_allowance = spend.from_allowance if spend else funds.network == "none"
    sources = [accounts.GRANTS if from_allowance else funds.here(accounts.DEPOSITS)]
    if spend and spend.credits:
        sources.append(accounts.CREDIT_DEPOSITS)
    put_in = -sum(map(funds.books.net, sources), ZERO)
    return min(FULL_RESERVE, max(put_in, ZERO).scaled(Decimal("0.5")))


def with_reserve_in_force(settings: Settings, funds: Funds) -> Settings:
    """Fill in the one default that depends on the books, to show it."""
    limits = settings.treasury.model_copy(update={"minimum_reserve": reserve(settings, funds)})
    return settings.model_copy(update={"treasury": limits})


def _pace(context: LimitContext) -> Usd | None:
    if not accounts.is_under(context.spend.account, Cause.SELF.account):
        return None
    pace = daily_pace(context.funds, context.settings, context.now)
    return pace - context.spent_in_a_day(Cause.SELF.account)


def _strangers_messages(context: LimitContext) -> Usd | None:
    """Keep half for paid orders, since messages are free to send."""
    if context.spend.account != Cause.STRANGERS.account:
        return None
    half = context.settings.pace.strangers_daily.scaled(Decimal("0.5"))
    return half - context.spent_in_a_day(context.spend.account)


def _chat_daily(context: LimitContext) -> Usd | None:
    if not any(accounts.is_under(context.spend.account, each) for each in accounts.FROM_CHAT):
        return None
    spent = sum(map(context.spent_in_a_day, accounts.FROM_CHAT), ZERO)
    return context.settings.pace.chat_daily - spent


def _inference_daily(context: LimitContext) -> Usd:
    cap = context.settings.treasury.max_inference_daily
    return cap - context.spent_in_a_day(accounts.INFERENCE)


def _per_turn(context: LimitContext) -> Usd | None:
    made = 0 if context.spend.turn is None else context.spends.transfers_in(context.spend.turn)
    return ZERO if made >= context.settings.treasury.max_transfers_per_turn else None


def _cooldown(context: LimitContext) -> Usd | None:
    last = context.spends.last_transfer_at()
    cooldown = context.settings.treasury.transfer_cooldown_seconds
    return ZERO if cooldown and last is not None and context.now < last + cooldown else None


RULES = (
    LimitRule(
        Limit.BALANCE,
        _THOUGHT,
        "the balance, less holds",
        lambda context: context.funds.for_thinking(),
    ),
    LimitRule(Limit.INFERENCE_DAILY, _THOUGHT, "all thinking in 24 hours", _inference_daily),
    LimitRule(Limit.PACE, _THOUGHT, "unasked thinking in 24 hours", _pace),
    LimitRule(Limit.CHAT, _THOUGHT, "thinking for jobs from a chat app in 24 hours", _chat_daily),
    LimitRule(
        Limit.JOB,
        _THOUGHT + _PURCHASE,
        "one job's thinking and purchases; the owner sets it with `say --budget`",
        lambda context: context.funds.job_room(context.spend.job),
    ),
    LimitRule(
        Limit.FREE,
        (PaymentKind.TOP_UP,),
        "the wallet, less its debts and holds",
        lambda context: context.funds.free_usdc(),
    ),
    LimitRule(
        Limit.STRANGERS,
        _THOUGHT,
        "strangers' messages get at most half of it in 24 hours",
        _strangers_messages,
    ),
    LimitRule(
        Limit.X402_PAYMENT,
        _PURCHASE,
        "one purchase",
        lambda context: context.settings.treasury.max_x402_payment,
    ),
    LimitRule(
        Limit.SINGLE,
        _TRANSFER,
        "one transfer",
        lambda context: context.settings.treasury.max_single_transfer,
    ),
    LimitRule(
        Limit.HOURLY,
        _PURCHASE + _TRANSFER,
        "purchases and transfers in any hour",
        lambda context: context.settings.treasury.max_hourly_transfer - context.sent_within(HOUR),
    ),
    LimitRule(
        Limit.DAILY,
        _PURCHASE + _TRANSFER,
        "purchases and transfers in 24 hours",
        lambda context: context.settings.treasury.max_daily_transfer - context.sent_within(DAY),
    ),
    LimitRule(
        Limit.RESERVE,
        _PURCHASE + _TRANSFER,
        "the reserve must stay in the purse",
        lambda context: context.purse() - reserve(context.settings, context.funds, context.spend),
    ),
    LimitRule(
        Limit.HALF,
        _TRANSFER,
        "no transfer takes more than half of what is free",
        lambda context: context.purse().scaled(Decimal("0.5")),
    ),
    LimitRule(Limit.PER_TURN, _TRANSFER, "the number of transfers in one turn", _per_turn),
    LimitRule(Limit.COOLDOWN, _TRANSFER, "the wait between two transfers", _cooldown),
    LimitRule(
        Limit.UNCOMMITTED,
        (PaymentKind.WITHDRAWAL,),
        "undelivered orders and open payments stay covered",
        lambda context: context.purse() if context.spend.credits else context.funds.withdrawable(),
    ),
    LimitRule(
        Limit.OWED,
        (PaymentKind.REFUND,),
        "a refund returns only what a buyer paid",
        lambda context: context.funds.refundable(),
    ),
)


class OverLimitError(AutomatonError):
    def __init__(self, amount: Usd, room: Headroom) -> None:
        meaning = next((f" ({rule.meaning})" for rule in RULES if rule.limit is room.limit), "")
        left = max(room.left, ZERO)
        super().__init__(f"{amount} is refused: {room.limit} allows {left} now{meaning}.")
        self.room = room


def tightest(context: LimitContext) -> Headroom:
    rules = (rule for rule in RULES if context.spend.kind in rule.kinds)
    if context.spend.by_descendant:
        rules = (rule for rule in rules if rule.limit in (Limit.HOURLY, Limit.DAILY))
    rooms = ((rule.left(context), rule.limit) for rule in rules)
    return min(Headroom(left, limit) for left, limit in rooms if left is not None)


@dataclass
class Budget:
    account: str
    allowed: Usd
    spent: Usd = ZERO
    """Failed calls included."""
    aside: bool = False
    """For an order or a subtask: a cheaper model may take over when `allowed` is too little, and
    a fault that its text caused holds up no other conversation."""
    hurried: Callable[[], bool] = lambda: True
    """Whether a person or a buyer waits for the answer. That can change during a call."""
    job: int | None = None
    """The job whose cost and budget this thinking counts toward."""

    @property
    def rooms(self) -> list[Headroom]:
        return [Headroom(self.allowed - self.spent, Limit.WAKE)]

    @property
    def room(self) -> Headroom:
        return min(self.rooms)

    def spend(self, amount: Usd, memo: str = "") -> Spend:
        return Spend(PaymentKind.THOUGHT, self.account, amount, memo, job=self.job)

    @contextmanager
    def share(self, most: Usd) -> Iterator["Budget"]:
        """Open a budget for a conversation aside, and add what that spends to this one."""
        allowed = min(most, self.room.left)
        shared = Budget(self.account, allowed, aside=True, hurried=self.hurried, job=self.job)
        try:
            yield shared
        finally:
            self.spent += shared.spent
