"""Properties of the rules, the limits, approvals and a child's inheritance, by plain models."""

import tomllib
from contextlib import suppress
from decimal import Decimal
from types import SimpleNamespace

import pytest
import tomlkit
from hypothesis import example, given
from hypothesis import strategies as st

from automaton.agent.policy import (
    BASIC_RULES,
    Action,
    AskOwner,
    Concern,
    Denial,
    OpenTo,
    Risk,
    Rule,
    Traits,
    decide,
)
from automaton.core.address_guard import Guard
from automaton.core.approvals import ApprovalNeededError, Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, ManualClock
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.settings import settings_model
from automaton.core.settings_file import SettingsFile
from automaton.core.text import Exposure, Origin
from automaton.core.usd import Usd
from automaton.features.children.inheritance import inherit, inherited_settings
from automaton.money import accounts
from automaton.money.gate import Gate
from automaton.money.limits import Cause, OverLimitError
from automaton.money.payments import PaymentKind, Spend
from automaton.runtime.creation import Blueprint, create
from tests.support.properties import few, made_of, undone

waits = st.sampled_from([0, 0, 1, HOUR - 1, HOUR, DAY - HOUR, DAY])
actions = st.builds(
    Action,
    tool=st.just("tool"),
    traits=st.sampled_from([*map(Traits, OpenTo), Traits(pays=True)]),
    risk=st.sampled_from(Risk),
    arguments=st.dictionaries(
        st.sampled_from(["path", "command", "content"]), made_of("../", "self", "rm -rf ", "/")
    ),
    origin=st.sampled_from(Origin),
    exposure=st.sampled_from(Exposure),
    delegated=st.booleans(),
    position=st.integers(0, 12),
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("policy") / "home")
    create(home, Blueprint("Ada", "Be useful.", "ollama:any", Usd(0))).database.close()
    return home


@pytest.fixture(scope="module")
def core(home):
    core = Core(home, ManualClock(2 * 10**9))
    Gate(core), Approvals(core)  # Their tables must outlast each example.
    yield core
    core.database.close()


def settings_with(values):
    """From dotted keys."""
    lines = "".join(f"{key} = {tomlkit.item(value).as_string()}\n" for key, value in values.items())
    text = f'name = "Ada"\ngenesis = "g"\n{lines}'
    return text, settings_model().model_validate(tomllib.loads(text))


@given(st.lists(st.tuples(st.sampled_from(Concern), st.sampled_from([None, Denial, AskOwner]))))
def test_the_first_denial_wins_and_the_owner_is_asked_only_without_one(verdicts):
    given_ = [(concern, kind and kind(str(n))) for n, (concern, kind) in enumerate(verdicts)]
    rules = [Rule(concern, lambda _, verdict=verdict: verdict) for concern, verdict in given_]
    ranked = (
        (concern, verdict)
        for kind in (Denial, AskOwner)
        for concern in Concern
        for its_concern, verdict in given_
        if its_concern is concern and isinstance(verdict, kind)
    )
    assert decide(None, rules) == next(ranked, None)


@given(actions)
def test_no_arguments_lift_a_rule_of_authority(action):
    _, verdict = decide(action, BASIC_RULES) or (None, None)
    dangerous = action.risk is Risk.DANGEROUS
    beyond_a_stranger = dangerous or action.traits.open_to is not OpenTo.STRANGERS
    beyond_a_subtask = action.delegated and action.traits.open_to is OpenTo.AGENT
    stranger = action.origin is Origin.STRANGER
    if action.risk is Risk.FORBIDDEN or (stranger and beyond_a_stranger) or beyond_a_subtask:
        assert isinstance(verdict, Denial)
    elif dangerous and action.exposure is Exposure.SUSPECT and not action.traits.pays:
        assert verdict is not None
    elif not action.arguments and action.position < 10:
        assert verdict is None


CAPS = {
    "max_single_transfer": 40,
    "max_x402_payment": 40,
    "max_hourly_transfer": 10,
    "max_daily_transfer": 14,
    "minimum_reserve": 0,
    "max_inference_daily": 9,
}
EDGES_OF_WINDOWS = (0, HOUR - 1, 1, DAY - HOUR - 1, 1)


@few
@example(CAPS, 100, [(wait, PaymentKind.TRANSFER, 6, "post") for wait in EDGES_OF_WINDOWS])
@example(CAPS, 100, [(wait, PaymentKind.THOUGHT, 6, "post") for wait in EDGES_OF_WINDOWS])
@given(
    st.fixed_dictionaries(dict.fromkeys(CAPS, st.integers(0, 40))),
    st.integers(0, 100),
    st.lists(
        st.tuples(
            waits,
            st.sampled_from([PaymentKind.TRANSFER, PaymentKind.PURCHASE, PaymentKind.THOUGHT]),
            st.integers(1, 12),
            st.sampled_from(["post", "post", "void", "keep"]),
        ),
        max_size=12,
    ),
)
def test_the_gate_allows_exactly_what_every_limit_leaves(core, caps, funded, wishes):
    values = {f"treasury.{name}": dollars for name, dollars in caps.items()}
    _, settings = settings_with(values | {"network": "practice"})
    core.settings_file = SimpleNamespace(current=settings)
    gate, made = Gate(core), []
    funds = gate.funds

    def used(kinds, seconds=float("inf")):
        """What is still held counts in every window."""
        now = core.clock.now()
        return sum(
            d for kind, d, at in made if kind in kinds and (at is None or at > now - seconds)
        )

    def room(kind):
        if kind is PaymentKind.THOUGHT:
            return min(funded - used([kind]), caps["max_inference_daily"] - used([kind], DAY))
        outward = (PaymentKind.TRANSFER, PaymentKind.PURCHASE)
        purse = funded - used(outward)
        return min(
            min(caps["max_single_transfer"], Decimal(purse) / 2)
            if kind is PaymentKind.TRANSFER
            else caps["max_x402_payment"],
            caps["max_hourly_transfer"] - used(outward, HOUR),
            caps["max_daily_transfer"] - used(outward, DAY),
            purse - caps["minimum_reserve"],
        )

    routes = {
        PaymentKind.THOUGHT: (Cause.OWNER.account, accounts.ALLOWANCE),
        PaymentKind.TRANSFER: (funds.here(accounts.TRANSFERS), funds.wallet),
        PaymentKind.PURCHASE: (funds.here(accounts.PURCHASES), funds.wallet),
    }
    with undone(core.database):
        for purse in (accounts.ALLOWANCE, funds.wallet):
            funds.books.enter(Usd(funded * 10**6), debit=purse, credit=accounts.GRANTS, memo="")
        funds.cursors.note("practice", block_micros=funded * 10**6)
        for seconds, kind, dollars, end in wishes:
            core.clock.advance(seconds)
            account, purse = routes[kind]
            spend = Spend(kind, account, Usd(dollars * 10**6))
            assert Decimal(gate.room_for(spend).left.decimal) == room(kind)
            if dollars > room(kind):
                with pytest.raises(OverLimitError):
                    gate.check(spend)
                continue
            gate.check(spend)
            hold = funds.holds.place(spend.amount, debit=account, credit=purse, memo="")
            if end == "void":
                funds.holds.void(hold)
                continue
            if end == "post":
                funds.holds.post(hold, spend.amount)
            made.append((kind, dollars, core.clock.now() if end == "post" else None))


@few
@given(
    st.lists(
        st.tuples(
            waits, st.sampled_from(["ask", "approve", "deny", "run", "expire"]), st.integers(0, 2)
        ),
        min_size=8,
        max_size=30,
    )
)
def test_an_action_runs_once_and_only_within_a_day_of_its_approval(core, steps):
    core.settings_file = SettingsFile(core.home.settings)
    approvals, asked, states = Approvals(core), {}, {}

    def standing(number):
        state, since = states.get(number, (None, 0))
        return state if core.clock.now() < since + DAY else None

    with undone(core.database):
        for seconds, step, amount in steps:
            core.clock.advance(seconds)
            now, number = core.clock.now(), asked.get(amount, 0)
            before, refused = standing(number), True
            if step == "ask":
                need = ApprovalNeededError("Pay.", "why", {"amount": str(amount)})
                with suppress(AutomatonError):
                    asked[amount], refused = approvals.ask("pay", {}, need).id, False
                    assert (asked[amount] == number) == (before is not None)
                    states.setdefault(asked[amount], (ApprovalState.PENDING, now))
                assert refused == (before is ApprovalState.DENIED)
            elif step in ("approve", "deny"):
                with suppress(AutomatonError):
                    approvals.decide(number, approve=step == "approve")
                    verdict = ApprovalState.APPROVED if step == "approve" else ApprovalState.DENIED
                    states[number], refused = (verdict, now), False
                taken_back = step == "deny" and before is ApprovalState.APPROVED
                assert refused != (before is ApprovalState.PENDING or taken_back)
            elif step == "run":
                due = [each for each in sorted(states) if standing(each) is ApprovalState.APPROVED]
                begun = approvals.begin_next()
                assert ([begun.id] if begun else []) == due[:1]
                if begun:
                    approvals.finish(begun, "Paid.", Exposure.NONE)
                    del states[begun.id]
            else:
                approvals.expire()
            waiting = [each for each in sorted(states) if standing(each) is ApprovalState.PENDING]
            assert [each.id for each in approvals.live(ApprovalState.PENDING)] == waiting


hosts = st.lists(st.sampled_from(["a.test", "b.test"]), unique=True)
CEILINGS = {
    "pace.max_per_wake": st.sampled_from(["0", "0.50", "9", "10"]),
    "pace.daily_share": st.sampled_from(["0", "0.05", "1"]),
    "treasury.max_daily_transfer": st.sampled_from(["9", "10", "1,000.50"]),
    "treasury.max_transfers_per_turn": st.integers(0, 10),
    "lineage.max_depth": st.integers(0, 5),
}
FLOORS = {
    "pace.rest_seconds": st.integers(0, DAY),
    "treasury.transfer_cooldown_seconds": st.integers(0, 100),
    "lineage.require_approval": st.booleans(),
}
REACH = st.sampled_from(["none", "public"]) | hosts | hosts.map(lambda named: ["public", *named])
limits = st.fixed_dictionaries(
    CEILINGS | FLOORS | {"treasury.x402_allowed_domains": hosts, "sandbox.network": REACH}
)


def allowed(settings):
    """Each limit as a value that is larger the more it allows."""

    def value(key):
        section, name = key.split(".")
        return getattr(getattr(settings, section), name)

    guard = Guard.of(settings.sandbox.network)
    return {
        **{key: value(key) for key in CEILINGS},
        **{key: -value(key) for key in FLOORS},
        "sellers": set(settings.treasury.x402_allowed_domains),
        "reach": {*guard.listed, *["public"] * guard.public},
    }


@few
@given(limits, limits, limits, st.integers(0, 10**8).map(Usd))
def test_a_child_never_allows_more_than_its_parent_or_its_owner(core, first, own, later, given_):
    core.settings_file = SettingsFile(core.home.settings)
    (_, parent), (text, owners), (_, changed) = map(settings_with, (first, own, later))
    with undone(core.database):
        core.home.settings.write_text(settings_with({})[0])
        inherit(core, inherited_settings(parent), given_)
        assert allowed(core.settings) == allowed(parent)
        assert core.settings.treasury.minimum_reserve == Usd(min(given_.micros // 5, 10**7))

        core.home.settings.write_text(text)
        inherit(core, inherited_settings(changed), given_)
        for key, left in allowed(core.settings).items():
            by_owner, by_parent = allowed(owners)[key], allowed(changed)[key]
            both = by_owner & by_parent if isinstance(left, set) else min(by_owner, by_parent)
            # An inherited value follows, and `public` gives way to whatever the parent has.
            if by_owner in (allowed(parent)[key], {"public"}):
                assert left in (by_parent, both)
            else:
                assert left == both
