"""Puts a model's response into the one form that the rest of the runtime can rely on."""

import json
import re
import secrets
from copy import deepcopy

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.usage import RequestUsage

from automaton.core.text import json_object, storable
from automaton.models import messages
from automaton.models.chat_repair import UNNAMED
from automaton.models.messages import Completion, Stop
from automaton.models.sdk import markup
from automaton.models.sdk.calls import PartialReply, SdkCall

_MOST_TOKENS = 10**8


class ReplyReader:
    """Reads the response to one call."""

    def __init__(self, call: SdkCall) -> None:
        self.omits_think_tag = call.omits_think_tag
        self._call = call
        self._schemas = {tool["name"]: tool["parameters"] for tool in call.request.tools}

    def progress(self, response: ModelResponse) -> PartialReply:
        """Copy a response as it stands, and find the words that can be shown."""
        # The stream goes on adding to its own parts.
        response = deepcopy(response)
        _make_storable(response)
        words = markup.visible_so_far(
            response.text or "", self._schemas, opening_tag_omitted=self.omits_think_tag
        )
        return PartialReply(_stored(response), words)

    def completion(self, response: ModelResponse, history: list[ModelMessage]) -> Completion:
        """Tidy a whole response, and say why the model stopped."""
        _make_storable(response)
        if response.finish_reason == "content_filter":
            said = (response.provider_details or {}).get("refusal") or response.text
            response.parts = [TextPart(str(said))] if said else []
            return Completion(_stored(response), Stop.REFUSED)
        cut = response.finish_reason == "length"
        reasoned = self._separate_markup(response, cut=cut)
        _identify_calls(response, history)
        if (calls := response.tool_calls) and not _is_object(str(calls[-1].args)):
            # Some servers report a call that ran into the limit as a finished one.
            cut |= response.usage.output_tokens >= self._call.max_tokens
            if cut:
                calls[-1].args = "{}"
        if calls or response.text:
            return Completion(_stored(response), Stop.CUT if cut else Stop.DONE)
        if not cut and not self._call.request.needs_reply:
            # Reasoning that nothing follows cannot be sent back.
            response.parts = []
            return Completion(_stored(response), Stop.DONE)
        return Completion(_stored(response), None, reasoned=reasoned or cut)

    def _separate_markup(self, response: ModelResponse, *, cut: bool) -> bool:
        """Turn written calls into real ones, drop written reasoning, and say if there was any."""
        reasoned = response.usage.output_reasoning_tokens > 0
        parts: list[ModelResponsePart] = []
        written: list[markup.WrittenCall] = []
        for part in response.parts:
            reasoned |= isinstance(part, ThinkingPart)
            if isinstance(part, TextPart):
                if cut and self.omits_think_tag and "</think>" not in part.content:
                    continue
                reading = markup.read(part.content, self._schemas, cut=cut)
                self.omits_think_tag = reading.opening_tag_omitted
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


def _stored(response: ModelResponse) -> messages.ModelResponse:
    return messages.ModelResponse(ModelMessagesTypeAdapter.dump_json([response]))


def _make_storable(response: ModelResponse) -> None:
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


def _identify_calls(response: ModelResponse, history: list[ModelMessage]) -> None:
    if not (calls := response.tool_calls):
        return
    answers = (each for each in history if isinstance(each, ModelResponse))
    taken = {call.tool_call_id for each in answers for call in each.tool_calls}
    for call in calls:
        name = call.tool_name.partition("<|")[0].strip().removeprefix("functions.")
        # Providers refuse a history with any other name, even one that their own model wrote.
        name = re.sub(r"[^\w-]", "_", name[:64], flags=re.ASCII)
        call.tool_name, call.args = name or UNNAMED, _decoded_once(str(call.args))
        while not call.tool_call_id or call.tool_call_id in taken:
            # Nine letters and digits are the one form that every server takes back.
            call.tool_call_id = f"c{secrets.token_hex(4)}"
        taken.add(call.tool_call_id)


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
