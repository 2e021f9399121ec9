"""Nothing on the hot path grows with the agent's age. `benchmarks.wide` tries all the rest."""

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.features.chat.approving import left_to_approve
from automaton.features.shop.orders import Orders
from automaton.web import pages
from benchmarks.ageing import add_services, age
from benchmarks.effort import counting_steps, measured
from tests.support.provider import call


def test_a_wake_and_the_daily_commands_take_no_more_steps_when_it_is_older(owner, practice):
    def steps(*words):
        with measured() as effort:
            if words:
                owner.do(*words)
            else:
                owner.have_it(call("check_credits"), call("recall_facts"))
        return effort.steps

    def daily_steps():
        return steps() + sum(map(steps, ("status", "logs", "report", "notices", "audit")))

    with counting_steps(at_a_time=5):
        owner.join(practice, "1").settle()
        age(owner, 2100)
        young, whole = daily_steps(), steps("audit", "--verify")
        age(owner, 4200)
        assert daily_steps() < young + 2100
        assert steps("audit", "--verify") > 2.5 * whole


def test_a_long_past_of_the_shop_and_of_a_chat_is_not_read_again(owner):
    age(owner.init(), 1000)
    with counting_steps(at_a_time=5):
        core = Core(Home.at(owner.home), owner.clock)
    orders = Orders(core.database, core.clock)
    with measured() as effort:
        assert [*orders.last_paid(["shout", "unsold"])] == ["shout"]
        assert left_to_approve(core) == core.settings.treasury.require_confirmation_above
    assert effort.steps < 200


def test_the_shop_page_links_to_the_withdrawn_services_that_have_no_card(owner, monkeypatch):
    add_services(owner.init(), 2)
    monkeypatch.setattr("automaton.features.shop.pages._MOST_WITHDRAWN_CARDS", 1)
    cards, rest = pages.show(Home.at(owner.home), "shop", {}).split("Also withdrawn")
    assert 'id="offer-old-1"' in cards and "old-0" not in cards
    assert 'href="/service?name=old-0"' in rest
