"""The SDKs in a process of their own: when it lives, and what its death costs."""

import os
import signal
import threading
from contextlib import AsyncExitStack
from decimal import Decimal

import psutil
import pytest

from automaton.models.metered import ModelUnavailableError
from automaton.models.sdk import host
from tests.support.owner import wait_until
from tests.support.provider import call, error, say
from tests.support.proxies import UpstreamProxy
from tests.support.thinking import costs, every_wire, request, thinking_entries, with_results

WORDS = "The report is in the workspace."


def sdk_processes(parent=None):
    children = psutil.Process(parent).children()
    living = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in living if "automaton.models.sdk" in each.cmdline()]


@pytest.fixture
def apart_on(caller_on, owner):
    stack = AsyncExitStack()

    def create(*wire, **settings):
        caller = caller_on(*wire, **settings)
        caller.run(stack.enter_async_context(host.kept_apart()))
        return caller

    yield create
    owner._loop.run_until_complete(stack.aclose())
    assert sdk_processes() == []


def test_it_serves_a_conversation_and_its_errors_and_ends_when_idle(
    apart_on, provider, monkeypatch
):
    caller, asked = apart_on("responses"), request()
    assert sdk_processes() == []
    first = caller.think(call("exec", command="ls"), asked=asked)
    [process] = sdk_processes()
    assert caller.think(say(WORDS), asked=with_results(asked, first)).response.text == WORDS
    assert first.response.tool_calls[0].call_id in str(provider.requests[1])
    assert costs(caller.owner) == ["0.002450"] * 2

    monkeypatch.setattr(host, "IDLE_SECONDS", 0.05)
    with pytest.raises(ModelUnavailableError, match="out of quota"):
        caller.think(error(429, "insufficient_quota"))
    caller.until(lambda: not process.is_running())
    caller.assert_books_match_the_tab()


def test_its_death_in_a_reply_is_booked_and_the_next_call_starts_another(apart_on):
    caller, go_on = apart_on(), threading.Event()
    task = caller.begin(say(WORDS, pause=go_on))
    caller.until(lambda: caller.texts)
    sdk_processes()[0].kill()
    with pytest.raises(ModelUnavailableError, match="its SDK failed: its process ended"):
        caller.run(task)
    go_on.set()
    [entry] = thinking_entries(caller.owner)
    assert "estimated, the stream broke off" in entry["memo"] and Decimal(entry["amount"]) > 0
    caller.owner.clock.advance(60)
    assert caller.think(say("Again.")).response.text == "Again."
    caller.assert_books_match_the_tab()


@pytest.mark.peer
def test_a_request_that_never_got_past_the_proxy_is_free(apart_on, closing, monkeypatch):
    proxy = closing(UpstreamProxy())
    proxy.mishap = "hang up"
    caller = apart_on(models__base_url="https://far.test/v1")
    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.place}")
    with pytest.raises(ModelUnavailableError, match="cannot be reached"):
        caller.think()
    assert costs(caller.owner) == []


@pytest.mark.peer
def test_one_that_hangs_is_replaced_for_free_and_never_has_the_passphrase(apart_on, monkeypatch):
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", "open sesame")
    caller = apart_on()
    caller.think()
    [process] = sdk_processes()
    assert "AUTOMATON_PASSPHRASE" not in process.environ()
    process.suspend()
    with monkeypatch.context() as brief, pytest.raises(ModelUnavailableError, match="did not load"):
        brief.setattr(host, "LOADING_SECONDS", 0.1)
        caller.think()
    caller.owner.clock.advance(60)
    assert caller.think(say("Again.")).response.text == "Again."
    assert costs(caller.owner) == ["0.002450"] * 2


@pytest.mark.peer
def test_a_cancel_does_not_wait_for_one_that_hangs(apart_on):
    caller, go_on = apart_on(), threading.Event()
    task = caller.begin(say(WORDS, pause=go_on))
    caller.until(lambda: caller.texts)
    [process] = sdk_processes()
    process.suspend()
    task.cancel()
    caller.until(task.done)
    go_on.set()
    assert task.cancelled() and not process.is_running()
    assert "the call was interrupted" in thinking_entries(caller.owner)[0]["memo"]
    caller.assert_books_match_the_tab()


@pytest.mark.peer
@every_wire
def test_a_running_agent_loads_no_sdk_and_leaves_no_process_if_it_is_killed(caller_on, wire):
    owner = caller_on(wire).owner
    agent = owner.start("run", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imports = []
    reading = threading.Thread(target=lambda: imports.extend(agent.stderr))
    reading.start()
    wait_until(lambda: owner.notices("message") == ["Done."])
    assert len(sdk_processes(agent.pid)) == 1
    agent.send_signal(signal.SIGKILL)
    reading.join(30)
    assert not reading.is_alive()
    loaded = [line.rpartition("|")[2].strip() for line in imports]
    # The agent, the SDKs' process and the price's look-up each write here what they load.
    assert loaded.count("httpx2") == 3
    assert [loaded.count(name) for name in ("pydantic_ai", "genai_prices.data")] == [1, 2]
