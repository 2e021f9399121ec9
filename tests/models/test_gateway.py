"""Thinking that the wallet pays for, call by call."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack
from decimal import Decimal

import pytest

from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.models.metered import ModelUnavailableError
from automaton.models.sdk import host
from tests.support.market import HTTP, Relay, Seller
from tests.support.owner import SharedClock, wait_until
from tests.support.practice import RunningNetwork
from tests.support.provider import HANG_UP, Answer, Raw, say
from tests.support.thinking import Caller


@pytest.fixture
def payer(owner, provider, closing):
    async def answer(request):
        url = f"{provider.url}/chat/completions"
        return (await asyncio.to_thread(HTTP.post, url, json=request)).json()

    chain = closing(RunningNetwork(SharedClock(owner), answer=answer))
    owner.join(chain, "3").set(models__payment="x402", models__base_url=chain.gateway_url)
    return owner


def ask(owner):
    owner.do("say", "Think.")
    owner.settle()


def test_each_thought_is_paid_at_the_quote_and_no_key_is_sent(payer, closing, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    relay = closing(Relay(payer.chain.gateway_url))
    payer.set(models__base_url=relay.origin)
    assert payer.use("exec", command="echo paid") == "paid\n"
    charged = payer.chain.balance(payer.chain.gateway_address)
    assert charged == sum(Decimal(turn["cost"]) for turn in payer.json("logs")[-2:]) > 0
    assert payer.balance == payer.wallet == 3 - charged
    assert payer.status["purses"]["assets:allowance"] == "4.997550"
    assert "sk-real" not in str([dict(headers) for headers, _ in relay.seen])


def test_a_lost_answer_is_collected_with_the_same_payment(payer, closing):
    relay = closing(Relay(payer.chain.gateway_url))
    relay.meddle = lambda forward, _: [forward(), HANG_UP][len(relay.seen) == 2]
    payer.set(models__base_url=relay.origin)
    ask(payer)
    assert payer.status["turns"] == 2
    assert len(payer.chain.transfers()) == 2


def test_a_quote_far_above_the_list_price_is_refused(payer, closing):
    gateway = closing(Seller(payer.chain, "0.10"))
    payer.set(models__base_url=gateway.origin)
    ask(payer)
    assert gateway.payments == []
    assert "it asks $0.10, and the list price allows $0.09" in payer.notices("fault")[0]


def test_three_paid_calls_with_no_answer_freeze_the_gateway(payer, closing):
    gateway = closing(Seller(payer.chain, "0.01"))
    gateway.after_paying = Raw(500, b"thanks")
    payer.set(models__base_url=gateway.origin)
    ask(payer)
    for _ in range(5):
        payer.restart()
        payer.wait(HOUR)
        ask(payer)
    assert (len(gateway.signatures), payer.wallet) == (3, Decimal("2.97"))
    assert sum("gateway is frozen" in text for text in payer.notices()) == 1
    assert len(payer.json("reconcile")["undelivered"]) == 3

    payer.do("reconcile", "--accept")
    payer.settle()
    assert len(gateway.signatures) > 3


def test_the_limits_on_thinking_hold_at_a_gateway(payer):
    payer.set(treasury__max_inference_daily="0.005")
    ask(payer)
    assert payer.wallet == 3
    assert "max_inference_daily" in payer.notices("brake")[0]


def test_a_poor_agent_leaves_room_for_the_markup(payer, provider):
    payer.set(treasury__max_inference_daily="0.05")
    ask(payer)
    assert 512 < provider.requests[0]["max_tokens"] < 2200


def test_a_deposit_revives_an_agent_that_pays_from_its_wallet(payer, provider):
    payer.set(upkeep_per_day=1)
    payer.wait(4 * DAY)
    assert payer.status["state"] == "dead"
    payer.chain.faucet(payer.address, "1")
    payer.wait(MINUTE)
    assert "revived" in provider.text_of()


@pytest.mark.peer
def test_the_first_thought_of_a_run_knows_of_a_deposit(payer, provider):
    payer.chain.faucet(payer.address, "20")
    payer.do("say", "Think.")
    payer.start("run")
    wait_until(lambda: provider.requests)
    assert provider.text_of().endswith("tier high]")


def test_the_limit_starts_low_and_a_cut_file_costs_one_more_try(payer, provider):
    arguments = json.dumps({"path": "big.py", "content": "print(1)\n" * 2000})
    cut = Answer(calls=[("write_file", arguments[:12_000])], cut_off=True)
    payer.have_it(cut, Answer(calls=[("write_file", arguments)]))
    assert (payer.workspace / "big.py").stat().st_size == 18_000
    assert [request["max_tokens"] for request in provider.requests] == [4096, 16_384, 4096]
    charged = payer.chain.balance(payer.chain.gateway_address)
    assert charged == sum(Decimal(turn["cost"]) for turn in payer.json("logs")[-2:])
    assert payer.json("reconcile")["undelivered"] == []


def interrupt(caller, arrived):
    task = caller.begin()
    caller.until(arrived)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        caller.run(task)


def test_a_cancelled_call_is_collected_with_its_own_payment(payer, provider):
    caller, go_on = Caller(payer), threading.Event()
    provider.script = [say("Late.", wait=go_on)]
    interrupt(caller, lambda: provider.requests)
    go_on.set()
    reply = caller.think()
    assert reply.response.text == "Late."
    payer.settle()
    assert (
        Decimal(reply.cost.decimal) == Decimal(caller.budget.spent.decimal) == 3 - payer.wallet > 0
    )


@pytest.mark.peer
def test_a_call_whose_sdk_died_is_collected_with_its_own_payment(payer, provider):
    caller, go_on, apart = Caller(payer), threading.Event(), AsyncExitStack()
    caller.run(apart.enter_async_context(host.kept_apart()))
    try:
        task = caller.begin(say("Late.", wait=go_on))
        caller.until(lambda: provider.requests)
        host.give_up()
        with pytest.raises(ModelUnavailableError, match="its SDK failed"):
            caller.run(task)
        go_on.set()
        payer.clock.advance(10)
        assert caller.think().response.text == "Late."
    finally:
        caller.run(apart.aclose())
    payer.settle()
    assert len(provider.requests) == 1
    assert Decimal(caller.budget.spent.decimal) == 3 - payer.wallet > 0


def test_our_interruptions_do_not_freeze_a_gateway_that_takes_no_payment_twice(
    payer, provider, closing
):
    gateway, go_on = closing(Seller(payer.chain, "0.01")), threading.Event()
    payer.set(models__base_url=gateway.origin)
    respond, settled = gateway.respond, []

    def slowly(method, path, headers, body):
        if (reply := respond(method, path, headers, body)).status == 402:
            return reply
        settled.append(body)
        go_on.wait(30)
        return Raw(200, HTTP.post(f"{provider.url}/chat/completions", content=body).content)

    gateway.respond = slowly
    for paid in range(1, 5):
        interrupt(Caller(payer), lambda paid=paid: len(settled) == paid)
    go_on.set()
    assert Caller(payer).think().response.text
    assert payer.notices("fault") == payer.json("reconcile")["undelivered"] == []


@pytest.mark.peer
def test_a_process_killed_three_times_in_a_call_pays_once(payer, provider, closing):
    relay, paid, go_on = closing(Relay(payer.chain.gateway_url)), [], threading.Event()

    def hold_the_answer(forward, body):
        if (reply := forward()).status != 402:
            paid.append(body)
            go_on.wait(60)
        return reply

    relay.meddle = hold_the_answer
    payer.set(models__base_url=relay.origin)
    provider.script = [say("Paid for once.")]
    payer.do("say", "Think.")
    for tries in (1, 2, 3):
        process = payer.start("run")
        wait_until(lambda tries=tries: len(paid) == tries)
        process.kill()
        process.wait()
    go_on.set()
    payer.settle()
    assert payer.notices("message")[-1] == "Paid for once."
    assert len(provider.requests) == len(set(paid)) == 1
    assert 3 - payer.wallet == Decimal(payer.json("logs")[-1]["cost"]) > 0
    assert payer.notices("fault") == []


@pytest.mark.peer
def test_an_interrupted_answer_is_not_given_to_a_newer_message(payer, provider):
    go_on = threading.Event()
    provider.script = [say("To the first.", wait=go_on), say("To both.")]
    payer.do("say", "Think.")
    process = payer.start("run")
    wait_until(lambda: provider.requests)
    process.kill()
    process.wait()
    go_on.set()
    payer.do("say", "And of this.")
    payer.settle()
    assert "And of this." in provider.text_of()
    assert payer.notices("message")[-1] == "To both."


def test_no_payment_is_risked_on_tools_beside_reasoning(payer, provider):
    payer.set(models__normal="openai:gpt-6-luna")
    ask(payer)
    assert [request["reasoning_effort"] for request in provider.requests] == ["none"]
