"""Settings that no feature's own tests change, and the Python API's way to change one."""

import asyncio
import socket
from contextlib import aclosing

import pytest

from automaton import Agent, AutomatonError
from automaton.core.base import Core
from automaton.core.home import Home
from automaton.core.serving import free_port
from automaton.features.ops.component import MetricsServer
from tests.support.family import Family
from tests.support.market import Seller


def test_configure_changes_the_next_call_and_is_audited(ada, provider):
    Agent.open(ada.home).configure("Models.Normal", "openai:gpt-5-mini")
    ada.have_it()
    assert provider.models == ["gpt-5-mini"]
    assert "set Models.Normal to openai:gpt-5-mini" in ada.do("audit")


def test_configure_refuses_what_config_set_does_and_a_new_network(owner):
    agent, before = Agent.open(owner.init().home), owner.json("config", "list")
    for key, value, cause in [
        ("pace.max_turn", "5", "Did you mean pace.max_turns"),
        ("pace.max_daily", "1,000", "ambiguous"),
        (" Network", "base", "needs a new key"),
    ]:
        with pytest.raises(AutomatonError, match=cause):
            agent.configure(key, value)
    assert owner.json("config", "list") == before


def test_the_name_genesis_and_first_message_reach_the_model(owner, provider):
    owner.init().set(name="Zoë", genesis="Bake bread.", creator_message="Start with rye.")
    owner.settle()
    for words in ("Your name is Zoë", "Bake bread.", "Start with rye."):
        assert words in provider.text_of()


@pytest.mark.parametrize(("budget", "tier"), [("0.40", "low_compute"), ("0.09", "critical")])
def test_each_poor_tier_follows_its_setting(owner, provider, budget, tier):
    owner.init(budget=budget).set(**{f"models__{tier}": "openai:gpt-5-nano"})
    owner.settle()
    assert provider.models == ["gpt-5-nano"]


def test_the_cap_on_one_purchase_moves(owner, practice, closing):
    buyer, seller = owner.join(practice, "100"), closing(Seller(practice))
    buyer.set(treasury__max_x402_payment="0.24")
    assert "max_x402_payment allows $0.24" in buyer.use("x402_fetch", url=seller.url)
    buyer.set(treasury__max_x402_payment="0.25")
    buyer.use("x402_fetch", url=seller.url)
    assert len(seller.payments) == 1


def test_a_depth_of_none_forbids_children(owner, monkeypatch, closing):
    owner.init(budget="200").set(lineage__require_approval="false", lineage__max_depth=0)
    owner.settle()
    family = closing(Family(owner, monkeypatch))
    assert "max_depth allows 0" in family.spawn("Bo")
    owner.set(lineage__max_depth=1)
    family.spawn("Bo")
    assert list(family.statuses()) == ["Bo"]


def test_metrics_listen_where_they_are_told(owner):
    owner.init().set(metrics__port=(port := free_port()))

    def listening():
        found = []
        for host in ("127.0.0.1", "127.0.0.2"):
            with socket.socket() as caller:
                found += [host] * (caller.connect_ex((host, port)) == 0)
        return found

    async def move():
        async with aclosing(MetricsServer(Core(Home(owner.home)))) as door:
            await door.follow_settings()
            assert listening() == ["127.0.0.1"]
            owner.set(metrics__host="127.0.0.2")
            await door.follow_settings()
            assert listening() == ["127.0.0.2"]

    asyncio.run(move())
