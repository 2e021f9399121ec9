"""Servers that follow the formats loosely, in their replies and in their errors."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from automaton.core.clock import HOUR
from automaton.models.faults import Fault, ServerMessage
from automaton.models.metered import ModelUnavailableError
from automaton.models.sdk import markup
from tests.support.provider import Raw, say
from tests.support.thinking import costs, request, usage, with_results

LS = '{"name": "exec", "arguments": {"command": "ls", "timeout": 5}}'
ARGUMENTS = '{"command": "ls", "timeout": 5}'
TOOLS = {"exec": {"properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}}}}


def completion(**message):
    return {"choices": [{"message": message}], "usage": usage(1000, 50)}


def touch(**more):
    return {"function": {"name": "exec", "arguments": {"command": "touch made"}}} | more


@pytest.mark.parametrize(
    "body",
    [
        completion(tool_calls=[touch()]),
        completion(tool_calls=[touch(id=7, type=None)], content=[]),
        completion(tool_calls=touch()["function"]),
        completion(function_call=touch()["function"]),
        completion(
            function_call={"name": "functions.exec", "arguments": r'"{\"command\":\"touch made\"}"'}
        ),
        completion(content=f"<tool_call>{json.dumps(touch()['function'])}</tool_call>"),
        {"success": True, "data": completion(tool_calls=[touch()])},
        [completion(tool_calls=[touch()]) | {"created": "today", "id": None, "error": None}],
    ],
)
def test_a_loosely_written_call_is_run(ada, provider, body):
    ada.have_it(Raw(200, body))
    assert (ada.workspace / "made").exists()
    assert (costs(ada), ada.notices()) == (["0.002450"] * 3, ["Done."] * 2)
    [made] = next(m for m in provider.requests[-1]["messages"] if "tool_calls" in m)["tool_calls"]
    assert made["id"] and json.loads(made["function"]["arguments"]) == {"command": "touch made"}


def test_the_same_id_in_every_turn_is_made_unique(caller_on):
    caller, asked, ids = caller_on(), request(), []
    for _ in range(3):
        reply = caller.think(Raw(200, completion(tool_calls=[touch(id="call_0")] * 2)), asked=asked)
        ids += [call.call_id for call in reply.response.tool_calls]
        asked = with_results(asked, reply)
    assert (ids[0], len(set(ids))) == ("call_0", 6)


def test_a_written_call_that_is_broken_is_asked_for_again(ada):
    [result] = ada.have_it(say('<tool_call>{"name": "exec", "arguments": {"command": ls}}'))
    assert "JSON" in result
    assert ada.notices("message") == ["Done."] * 2


@pytest.mark.parametrize(
    "message",
    [
        {"content": "<think>Hm.</think>\nYes."},
        {"content": "Hm, is it?\n</think>\n\nYes."},
        {"content": "Yes.", "reasoning_content": "Hm."},
        {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes."}]},
    ],
)
def test_reasoning_does_not_reach_the_owner(ada, provider, message):
    provider.script = [Raw(200, completion(**message))]
    ada.do("say", "Is it?")
    ada.settle()
    assert ada.notices("message")[-1] == "Yes."


@pytest.mark.parametrize("streams", [True, False])
def test_markup_in_a_code_block_reaches_the_owner(owner, provider, streams):
    text = f"Qwen writes:\n```\n<think>Hm.</think>\n<tool_call>{LS}</tool_call>\n```"
    provider.script, provider.streams = [say(text)], streams
    owner.init().settle()
    assert owner.notices("message") == [text]


@pytest.mark.parametrize(
    "text",
    [
        "<thinking>Hm.</thinking><think></think> Yes.",
        "[THINK]Hm.[/THINK]Yes.",
        "Hm.</think>Yes.",
        "It is. </think>\nYes.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
        "analysisHm.assistantfinalYes.",
    ],
)
def test_forms_of_reasoning(text):
    reading = markup.read(text, TOOLS, cut=False)
    assert (reading.words, reading.reasoned, reading.calls) == ("Yes.", True, [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"Looking.\n<tool_call>\n{LS}\n</tool_call>\n", "Looking."),
        (f"<think>Hm.</think>Looking. <tool_call>{LS}", "Looking."),
        (f"<tool_call>{LS}</tool_call>\nI will wait.", "I will wait."),
        (LS, ""),
        (f"[TOOL_CALLS][{LS}]", ""),
        (f"[TOOL_CALLS]exec[ARGS]{ARGUMENTS}", ""),
        (f'<|python_tag|>{{"name": "exec", "parameters": {ARGUMENTS}}}<|eom_id|>', ""),
        (f"<function=exec>{ARGUMENTS}</function>", ""),
        (
            "<tool_call>\n<function=exec>\n<parameter=command>\nls\n</parameter>\n"
            "<parameter=timeout>\n5\n</parameter>\n</function>\n</tool_call>",
            "",
        ),
        (
            '<function_calls><invoke name="exec"><parameter name="command">ls</parameter>'
            '<parameter name="timeout">5</parameter></invoke></function_calls>',
            "",
        ),
        (
            "<tool_call>exec\n<arg_key>command</arg_key><arg_value>ls</arg_value>"
            "<arg_key>timeout</arg_key><arg_value>5</arg_value></tool_call>",
            "",
        ),
        (
            "<|tool_calls_section_begin|><|tool_call_begin|>exec:0<|tool_call_argument_begin|>"
            f"{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
            "",
        ),
        (f"<|channel|>commentary to=exec <|constrain|>json<|message|>{ARGUMENTS}<|call|>", ""),
    ],
)
def test_forms_of_a_written_call(text, words):
    reading = markup.read(text, TOOLS, cut=False)
    assert (reading.words, reading.calls) == (words, [markup.WrittenCall("exec", ARGUMENTS)])


def test_written_calls_may_hold_markup_themselves():
    arguments = {"command": "echo '```\n</tool_call>\n</think>\n'"}
    one = f"<tool_call>{json.dumps({'name': 'exec', 'arguments': arguments})}</tool_call>"
    reading = markup.read(f"{one}\n{one}", TOOLS, cut=False)
    assert [json.loads(call.arguments) for call in reading.calls] == [arguments] * 2


@pytest.mark.parametrize(
    "text",
    [
        f"Write `<tool_call>{LS}</tool_call>`",
        f"Hermes writes <tool_call>{LS}</tool_call>",
        f"The page said:\n> <tool_call>{LS}</tool_call>",
        f"Like this:\n\n    <tool_call>{LS}</tool_call>",
        f"Like this:\n<tool_call>{LS}</tool_call>\nThat is the format.",
        f"<tool_call>{LS}</tool_call> is the format.",
        f"```json\n{LS}\n```",
        '{"name": "Ada", "arguments": {}}',
        '{"name": "exec", "description": "Runs.", "parameters": {}}',
        "It reasons between <think> and </think>, then answers.",
        "The reasoning ends with </think>\nand the answer follows.",
        "<think> is a tag that Qwen uses.",
        "It ends with `</think>`.",
        "gpt-oss writes <|channel|>analysis<|message|> first.",
    ],
)
def test_talk_about_markup_stays_text(text):
    assert markup.read(text, TOOLS, cut=False) == markup.ParsedText(text, [], False, False)


PIECES = [*"`\n {}[]:x", "```", "<think>", "</think>", "<tool_call>", "</tool_call>", LS]
PIECES += ["<function=exec>", "<|channel|>", "<|message|>", "[TOOL_CALLS]", "<arg_key>", '"name"']


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_jumble_of_markup_is_read_into_words_of_its_own_and_named_calls(text):
    reading = markup.read(text, TOOLS, cut=False)
    assert len(reading.words) <= len(text) and all(call.name for call in reading.calls)
    assert len(markup.visible_so_far(text, TOOLS, opening_tag_omitted=False)) <= len(text)


def test_an_error_with_status_200_is_told_in_the_servers_words_and_is_free(owner, provider):
    provider.otherwise = Raw(200, {"error": {"code": 404, "message": "No such model."}})
    owner.init().settle()
    [notice] = owner.notices("fault")
    assert "unknown to the provider" in notice and "No such model." in notice
    assert owner.balance == 5


def test_one_html_404_is_tried_again_in_seconds(owner, provider):
    page = b"<html><title>404 Not Found</title>Our model is elsewhere.</html>"
    provider.script = [Raw(404, page, {"content-type": "text/html"})]
    owner.init().live(5, step=5)
    assert (owner.notices(), costs(owner)) == (["Done."], ["0.002450"])


def test_a_wrong_address_is_told_when_it_lasts(owner, provider):
    provider.otherwise = Raw(404, {"detail": "Not Found"})
    owner.init().live(60, step=20)
    assert "check the base URL" in owner.notices("fault")[0]


@pytest.mark.parametrize(
    ("status", "body", "fault", "words"),
    [
        (200, {"error": "Rate limit reached"}, Fault.RATE_LIMIT, "Rate limit reached"),
        (200, {"object": "error", "message": "Busy", "code": 503}, Fault.OUTAGE, "Busy"),
        (200, {"code": 401, "msg": "Who?"}, Fault.KEY, "Who?"),
        (200, {"choices": [{"error": {"code": 429, "message": "Wait"}}]}, Fault.RATE_LIMIT, "Wait"),
        (200, {"errors": [{"message": "Unknown model x"}]}, Fault.UNKNOWN_MODEL, "Unknown model x"),
        (200, {"error": {"code": 504, "message": "Slow"}}, Fault.OUTAGE, "Slow"),
        (400, [{"error": {"message": "API key not valid."}}], Fault.KEY, "API key not valid."),
        (400, {"message": "Credit balance is too low"}, Fault.QUOTA, "Credit balance is too low"),
        (404, {"error": {"message": "model: claude-x"}}, Fault.UNKNOWN_MODEL, "model: claude-x"),
        (500, {"error": "context deadline exceeded"}, Fault.OUTAGE, "context deadline exceeded"),
        (403, "<html><title>Blocked</title>", Fault.NO_API, "a web page, 'Blocked'"),
        (503, "no healthy upstream", Fault.OUTAGE, "no healthy upstream"),
    ],
)
def test_errors_are_sorted_by_their_words(status, body, fault, words):
    content = (body if isinstance(body, str) else json.dumps(body)).encode()
    complaint = (
        ServerMessage.inside(body) if status == 200 else ServerMessage.of_response(status, content)
    )
    assert (complaint.fault, complaint.words) == (fault, words)


def test_a_rejection_that_echoes_the_request_leaves_no_false_lesson(caller_on, provider):
    caller = caller_on()
    provider.otherwise = lambda asked: Raw(422, {"detail": [{"msg": "Bad role", "input": asked}]})
    with pytest.raises(ModelUnavailableError, match="Bad role"):
        caller.think()
    caller.owner.clock.advance(HOUR)
    assert caller.think(say("Hi.")).cost.decimal == "0.002450"
    assert provider.requests[-1] == provider.requests[0]
