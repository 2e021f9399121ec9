"""Puts a model's response into the one form that the rest of the runtime can rely on."""

import json
import re
import secrets
from collections.abc import Iterator

from pydantic_ai.messages import (
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.usage import RequestUsage

from automaton.core.text import json_object, storable
from automaton.models import markup
from automaton.models.chat_repair import UNNAMED
from automaton.models.records import Attempt, Completion, Stop
from automaton.models.request import InferenceRequest

_MOST_TOKENS = 10**8


def visible_text(response: ModelResponse, attempt: Attempt) -> str:
    """Give the words that can be shown of a response that is still arriving."""
    return markup.visible_so_far(
        response.text or "",
        _schemas(attempt.thought.request),
        opening_tag_omitted=attempt.quirks.omits_think_tag,
    )


def completion_of(response: ModelResponse, attempt: Attempt) -> Completion:
    """Tidy the response in place, and say why the model stopped."""
    request = attempt.thought.request
    make_storable(response)
    if response.finish_reason == "content_filter":
        said = (response.provider_details or {}).get("refusal") or response.text
        response.parts = [TextPart(str(said))] if said else []
        return Completion(response, Stop.REFUSED)
    cut = response.finish_reason == "length"
    reasoned = _separate_markup(response, attempt, cut=cut)
    _identify_calls(response, request)
    if (calls := response.tool_calls) and not _is_object(str(calls[-1].args)):
        # Some servers report a call that ran into the limit as a finished one.
        cut |= response.usage.output_tokens >= attempt.max_tokens
        if cut:
            calls[-1].args = "{}"
    if calls or response.text:
        return Completion(response, Stop.CUT if cut else Stop.DONE)
    if not cut and not request.needs_reply:
        # Reasoning that nothing follows cannot be sent back.
        response.parts = []
        return Completion(response, Stop.DONE)
    return Completion(response, None, reasoned=reasoned or cut)


def make_storable(response: ModelResponse) -> None:
    """Make a response's text valid UTF-8, and drop impossible counts so that they are estimated."""
    usage = response.usage
    figures = (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens)
    if not all(0 <= n <= _MOST_TOKENS for n in figures) or not 0 <= (usage.cost or 0) <= 10_000:
        response.usage = RequestUsage()
    if refusal := (details := response.provider_details or {}).get("refusal"):
        details["refusal"] = storable(str(refusal))
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part.content = _whole_characters(part.content)
        elif isinstance(part, ToolCallPart):
            part.tool_name = storable(part.tool_name or "")
            part.tool_call_id = storable(part.tool_call_id or "")
            part.args = _whole_characters(_as_text(part.args))


def _whole_characters(text: str) -> str:
    """Join the surrogate pairs that a stream split, and replace the halves that are left."""
    if text.isascii():
        return text
    return storable(text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass"))


def _as_text(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments or {}, ensure_ascii=False, separators=(",", ":"))


def _schemas(request: InferenceRequest) -> markup.Schemas:
    return {tool.name: tool.parameters_json_schema for tool in request.tools}


def _separate_markup(response: ModelResponse, attempt: Attempt, *, cut: bool) -> bool:
    """Turn written calls into real ones and drop written reasoning. Say if there was reasoning."""
    reasoned = response.usage.output_reasoning_tokens > 0
    parts: list[ModelResponsePart] = []
    written: list[markup.WrittenCall] = []
    for part in response.parts:
        reasoned |= isinstance(part, ThinkingPart)
        if isinstance(part, TextPart):
            if cut and attempt.quirks.omits_think_tag and "</think>" not in part.content:
                continue
            reading = markup.read(part.content, _schemas(attempt.thought.request), cut=cut)
            attempt.quirks.omits_think_tag = reading.opening_tag_omitted
            part.content, reasoned = reading.words, reasoned or reading.reasoned
            written += reading.calls
            if not part.content.strip():
                continue
        parts.append(part)
    # A server that found the calls itself may have left their text in as well.
    if not response.tool_calls:
        parts += [ToolCallPart(storable(c.name), storable(c.arguments), "") for c in written]
    response.parts = parts
    return reasoned


def _identify_calls(response: ModelResponse, request: InferenceRequest) -> None:
    if not (calls := response.tool_calls):
        return
    taken = set(_earlier_ids(request))
    for call in calls:
        name = call.tool_name.partition("<|")[0].strip().removeprefix("functions.")
        # Providers refuse a history with any other name, even one that their own model wrote.
        name = re.sub(r"[^\w-]", "_", name[:64], flags=re.ASCII)
        call.tool_name, call.args = name or UNNAMED, _decoded_once(str(call.args))
        while not call.tool_call_id or call.tool_call_id in taken:
            # Nine letters and digits are the one form that every server takes back.
            call.tool_call_id = f"c{secrets.token_hex(4)}"
        taken.add(call.tool_call_id)


def _earlier_ids(request: InferenceRequest) -> Iterator[str]:
    for message in request.messages:
        if isinstance(message, ModelResponse):
            yield from (call.tool_call_id for call in message.tool_calls)


def _decoded_once(arguments: str) -> str:
    """Read no arguments as an empty object, and an object inside a JSON string as that object."""
    if arguments.strip() in ("", "null"):
        return "{}"
    if arguments.startswith('"'):
        inner = json_object(f'{{"text":{arguments}}}').get("text")
        if isinstance(inner, str) and _is_object(inner):
            return inner
    return arguments


def _is_object(arguments: str) -> bool:
    return bool(json_object(arguments)) or "".join(arguments.split()) == "{}"
