"""Replies that arrive in pieces, stall, break off or are cancelled."""

import asyncio
import threading
from decimal import Decimal

import pytest

from automaton.models.messages import Stop
from automaton.models.metered import ModelUnavailableError
from tests.support.provider import HANG_UP, Answer, Raw, call, say, sse
from tests.support.thinking import costs, every_wire, thinking_entries, usage

# Its first half ends in a letter.
WORDS = "The report is ready for you."


def chunk(reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": reason}]}


def listed_cost(wire, read, written):
    prices = ("3", "15") if wire == "anthropic" else ("1.75", "14")
    return (read * Decimal(prices[0]) + written * Decimal(prices[1])) / 10**6


@every_wire
def test_words_are_shown_as_they_come_and_reasoning_never_is(caller_on, provider, wire):
    caller, go_on = caller_on(wire), threading.Event()
    calls = [("exec", {"command": "ls"})]
    task = caller.begin(say(WORDS, reasoning="Secret.", calls=calls, pause=go_on))
    caller.until(lambda: caller.texts[-1:] == ["The report is"])
    go_on.set()
    reply = caller.run(task)
    assert caller.texts[-1] == reply.response.text == WORDS
    assert all(text and WORDS.startswith(text) for text in caller.texts)
    assert [(c.name, c.arguments) for c in reply.response.tool_calls] == [
        ("exec", '{"command": "ls"}')
    ]
    assert (reply.stop, Decimal(reply.cost.decimal)) == (Stop.DONE, listed_cost(wire, 1000, 50))
    assert len(provider.requests) == 1


@every_wire
def test_plain_json_for_a_stream_costs_one_request(caller_on, provider, wire):
    caller, provider.streams = caller_on(wire), False
    assert [caller.think(say(text)).response.text for text in "AB"] == ["A", "B"]
    assert (len(provider.requests), provider.requests[0]["stream"]) == (2, True)
    assert list(map(Decimal, costs(caller.owner))) == [listed_cost(wire, 1000, 50)] * 2


@every_wire
def test_a_server_that_rejects_streams_is_asked_for_one_only_once(caller_on, provider, wire):
    caller, provider.rejected_fields = caller_on(wire), {"stream"}
    assert [caller.think(say(text)).response.text for text in "AB"] == ["A", "B"]
    assert [bool(request.get("stream")) for request in provider.requests] == [True, False, False]
    assert len(costs(caller.owner)) == 2


def test_a_server_that_rejects_stream_options_still_streams(owner, provider):
    provider.rejected_fields = {"stream_options"}
    owner.init().settle()
    assert provider.requests[1]["stream"] and "stream_options" not in provider.requests[1]
    assert owner.notices() == ["Done."]


@every_wire
def test_a_server_that_only_streams_works_even_if_it_once_did_not(caller_on, provider, wire):
    caller, provider.streams = caller_on(wire), False
    caller.think()
    provider.streams = provider.stream_only = True
    assert caller.think(say(WORDS)).response.text == WORDS


def test_a_stream_that_was_not_asked_for_is_read(caller_on, provider):
    caller, provider.streams = caller_on(), False
    caller.think()
    assert caller.think(sse(chunk(content="Hi."), "[DONE]")).response.text == "Hi."
    assert len(provider.requests) == 2


def test_a_stream_of_only_the_final_event_is_read(caller_on, provider):
    text = {"type": "output_text", "text": "Hi.", "annotations": []}
    output = [{"type": "message", "id": "m", "role": "assistant", "content": [text]}]
    whole = {"id": "r", "model": "m", "created_at": 1, "status": "completed", "output": output}
    reply = caller_on("responses").think(sse({"type": "response.completed", "response": whole}))
    assert (reply.response.text, len(provider.requests)) == ("Hi.", 1)


@every_wire
@pytest.mark.parametrize("mishap", ["breaks_off", "ends_early", "stalls"])
def test_half_a_stream_is_no_reply_and_is_booked_at_what_arrived(caller_on, wire, mishap):
    caller = caller_on(wire, models__stall_seconds=0.1)
    with pytest.raises(ModelUnavailableError, match="did not finish its answer"):
        caller.think(say("words" * 1400, **{mishap: True}))
    [entry] = thinking_entries(caller.owner)
    assert "estimated, the stream broke off" in entry["memo"]
    # 3,500 characters arrived.
    assert listed_cost(wire, 1000, 990) < Decimal(entry["amount"]) < listed_cost(wire, 1000, 1020)
    caller.assert_books_match_the_tab()


def test_an_error_in_a_stream_is_free_only_before_the_first_token(owner, provider):
    overloaded = {"error": {"message": "Overloaded", "type": "overloaded_error"}}
    provider.script = [sse(overloaded), sse(chunk(content="Half"), overloaded), say("Whole.")]
    owner.init().settle()
    owner.live(60, step=30)
    assert ["estimated" in entry["memo"] for entry in thinking_entries(owner)] == [True, False]
    assert owner.notices("message") == ["Whole."]
    assert "Overloaded" in owner.notices("fault")[0]


@pytest.mark.parametrize(
    ("wire", "answer"),
    [
        ("chat", lambda go_on: say("Hi.", wait=go_on)),
        ("responses", lambda go_on: say("Hi.", wait=go_on)),
        ("anthropic", lambda go_on: say("Hi.", wait=go_on)),
        # A server that holds a call back until it is whole.
        ("chat", lambda go_on: sse(chunk(content="Hi."), go_on, chunk("stop"), "[DONE]")),
    ],
)
def test_silence_where_a_model_may_be_reading_or_reasoning_is_no_stall(caller_on, wire, answer):
    caller, go_on = caller_on(wire, models__stall_seconds=0.01), threading.Event()
    task = caller.begin(answer(go_on))
    caller.until(caller.owner.provider.waiting.is_set)
    caller.run(asyncio.sleep(0.2))
    go_on.set()
    assert caller.run(task).response.text == "Hi."


@every_wire
@pytest.mark.parametrize("place", ["wait", "pause"])
def test_cancelling_closes_the_stream_and_books_the_call(caller_on, provider, wire, place):
    caller = caller_on(wire)
    task = caller.begin(say(WORDS, **{place: threading.Event()}))
    caller.until(lambda: provider.waiting.is_set() and (place == "wait" or caller.texts))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        caller.run(task)
    assert provider.hung_up.wait(30)
    [entry] = thinking_entries(caller.owner)
    assert "estimated, the call was interrupted" in entry["memo"]
    assert Decimal(entry["amount"]) >= listed_cost(wire, 1000, 0)
    caller.assert_books_match_the_tab()


def test_the_words_of_an_abandoned_try_are_withdrawn(caller_on, provider):
    caller = caller_on(models__fallback="openai:gpt-6-luna")
    reply = caller.think(say(WORDS, breaks_off=True), say("The report is late."))
    assert caller.texts[-3:] == ["The report is", "", "The report is late."]
    assert (reply.model, reply.cost) == ("openai:gpt-6-luna", caller.budget.spent)
    assert len(costs(caller.owner)) == 2


def piece(name=None, arguments=None, **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("exec", '{"n": 1}'), piece("exec", '{"n": 2}')],
        [piece("exec", {"n": 1}, index=0, id="a"), piece("exec", {"n": 2}, index=0, id="a")],
        [piece("exec", '{"n"', index=0), piece("exec", ": 1}", index=0), piece("exec", {"n": 2})],
        [
            piece("exec", "", index=0, id="a"),
            piece("exec", '{"n": ', index=1, id="b"),
            piece("", '{"n": 1}', index=0, id=""),
            piece(None, "2}", index=1, id="c"),
        ],
    ],
)
def test_calls_are_told_apart_however_a_stream_numbers_them(caller_on, pieces):
    calls = caller_on().think(sse(*pieces, chunk("stop"), "[DONE]")).response.tool_calls
    assert [(c.name, c.arguments) for c in calls] == [("exec", '{"n": 1}'), ("exec", '{"n": 2}')]
    assert len({c.call_id for c in calls} - {""}) == 2


@pytest.mark.parametrize(
    "stream",
    [
        sse(
            b": waiting\r\n\r\n",
            b'data:{"choices":[{"delta":{"content":"Hi.',
            b'"}}]}\r\n',
            chunk("stop") | {"usage": usage(1000, 50)},
        ),
        sse(
            chunk(content="H") | {"usage": usage(1000, 1)},
            chunk(content="i.") | {"usage": usage(1000, 50)},
            {"choices": [{"finish_reason": "eos"}]},
            HANG_UP,
        ),
        sse(
            b'data: {"choices":\ndata: [{"message": {"content": "Hi."}}]}\n\n',
            {"usage": {"input_tokens": 1000, "output_tokens": 50}},
            "[DONE]",
            threading.Event(),
        ),
    ],
)
def test_loosely_framed_streams_are_read_and_counted_once(caller_on, stream):
    reply = caller_on().think(stream)
    assert (reply.response.text, reply.cost.decimal) == ("Hi.", "0.002450")


def test_a_stream_that_claims_to_be_json_is_read(caller_on):
    body = b"".join(sse(chunk(content="Hi."), "[DONE]").steps)
    assert caller_on().think(Raw(200, body)).response.text == "Hi."


def test_a_character_that_a_stream_splits_is_whole_again(caller_on):
    reply = caller_on().think(sse(chunk(content="\ud83d"), chunk("stop", content="\ude00")))
    assert reply.response.text == "\U0001f600"


@pytest.mark.parametrize(
    ("beginning", "shown"),
    [
        ("<think>Hm.</think>Looking. <tool_c", "Looking."),
        ('Looking.\n<tool_call>{"name": "exec", "argu', "Looking."),
        ("<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>Look<|ret", "Look"),
    ],
)
def test_markup_is_never_shown(caller_on, beginning, shown):
    caller = caller_on()
    task = caller.begin(sse(*(chunk(content=c) for c in beginning), threading.Event()))
    caller.until(lambda: caller.texts[-1:] == [shown])
    caller.run(asyncio.sleep(0.1))
    task.cancel()
    caller.run(asyncio.wait([task]))
    assert all(shown.startswith(text) for text in caller.texts)


def test_reasoning_without_its_opening_tag_is_held_back_once_the_habit_is_known(caller_on):
    caller, go_on = caller_on(), threading.Event()
    caller.think(say("Hm.\n</think>\n\nYes."))
    caller.texts.clear()
    task = caller.begin(say("Let me think about that.\n</think>\n\nNo.", pause=go_on))
    caller.until(caller.owner.provider.waiting.is_set)
    caller.run(asyncio.sleep(0.1))
    go_on.set()
    caller.run(task)
    assert caller.texts == ["No."]


def test_a_call_that_breaks_off_is_not_run(ada, provider):
    broken = Answer(calls=[("exec", {"command": "touch a"})] * 2, ends_early=True)
    ada.have_it(broken, call("exec", command="touch b"))
    assert [(ada.workspace / name).exists() for name in "ab"] == [False, True]


def test_showing_a_reply_midway_leaves_its_call_and_its_characters_whole(caller_on):
    caller, go_on = caller_on(), threading.Event()
    named = {"index": 0, "id": "a", "type": "function", "function": {"name": "exec"}}
    rest = {"index": 0, "function": {"arguments": '{"command": "ls"}'}}
    first = (chunk(content="Look: "), chunk(tool_calls=[named]), chunk(content="\ud83d"))
    then = (chunk(content="\ude00"), chunk(tool_calls=[rest]), chunk("stop"), "[DONE]")
    task = caller.begin(sse(*first, go_on, *then))
    caller.until(lambda: caller.texts)
    go_on.set()
    response = caller.run(task).response
    assert [call.arguments for call in response.tool_calls] == ['{"command": "ls"}']
    assert response.text.endswith("\U0001f600")


def test_written_reasoning_is_paid_for_when_its_stream_ends_early(caller_on):
    caller = caller_on()
    with pytest.raises(ModelUnavailableError, match="did not finish its answer"):
        caller.think(say("<think>" + "words" * 1400, ends_early=True))
    assert Decimal(costs(caller.owner)[0]) > listed_cost("chat", 1000, 990)
