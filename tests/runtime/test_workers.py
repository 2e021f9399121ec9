"""`run --until-idle` works as `run` does: side by side, until nothing is due."""

import asyncio
import threading

import pytest

from automaton.core.clock import ManualClock
from automaton.core.workers import Routine, Workers
from tests.features.ops.test_notifications import in_process  # noqa: F401
from tests.support.provider import Raw, Server, call, say


@pytest.mark.usefixtures("in_process")
def test_a_notice_goes_out_while_the_model_is_still_thinking(ada, provider, closing):
    heard, was_heard = threading.Event(), []

    class Receiver(Server):
        def respond(self, *_):
            heard.set()
            return Raw(200, {})

    ada.do(
        "notify", "add", closing(Receiver()).origin.replace("http", "json"), "--kinds", "message"
    )
    heard.clear()
    provider.script = [
        call("message_owner", text="On it."),
        lambda _: was_heard.append(heard.wait(30)) or say("Done."),
    ]
    ada.do("say", "Go.")
    ada.settle()
    assert was_heard == [True]


def test_idle_waits_for_what_is_stirred_started_or_due_and_for_nothing_later():
    clock, done = ManualClock(0), []

    async def scenario():
        async with Workers.running(clock) as workers:

            async def errand():
                await clock.sleep(100)
                done.append("errand")
                triggered.triggered.set()

            async def note():
                done.append("stirred")

            async def timed():
                done.append(clock.now())
                return clock.now() + 100

            triggered = Routine(note)
            workers.repeat(triggered)
            workers.repeat(Routine(timed))
            await workers.until_idle()
            assert done == ["stirred", 0]
            workers.once(errand())
            await workers.until_idle()

    asyncio.run(scenario())
    assert done[2:] in (["errand", "stirred", 100], ["errand", 100, "stirred"])


def test_a_worker_that_fails_ends_the_wait_with_its_own_error():
    async def fail():
        raise LookupError

    async def scenario():
        async with Workers.running(ManualClock(0)) as workers:
            workers.repeat(Routine(fail))
            await workers.until_idle()

    with pytest.raises(LookupError):
        asyncio.run(scenario())
