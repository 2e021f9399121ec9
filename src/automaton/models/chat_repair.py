"""Repairs chat completions from servers that bend the format, before the SDK reads them."""

import json
from dataclasses import dataclass
from typing import Any

from automaton.core.text import json_object

UNNAMED = "unnamed"
"""The name of a call that came without one. No tool has it, so the model is told."""

_ENVELOPES = ("data", "result", "response", "body")
_FINISH_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(
        ("content_filter", "refusal", "safety", "sensitive", "recitation", "prohibited_content"),
        "content_filter",
    ),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("error", "abort", "network_error", "insufficient_system_resource"), "error"),
}


def unwrapped(value: object) -> dict[str, Any]:
    """Take a reply out of the list or the envelope that a gateway put it in."""
    if isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict):
        return {}
    inner = (value.get(key) for key in _ENVELOPES)
    return next((each for each in inner if isinstance(each, dict) and "choices" in each), value)


def repair_completion(completion: dict[str, Any], model: str) -> dict[str, Any]:
    repaired = _envelope(completion, model, "chat.completion")
    if choice := _first_choice(completion):
        message = _message(choice)
        calls = _calls(message)
        for call in calls:
            call["id"] = call["id"] or ""
            call["function"]["name"] = call["function"]["name"] or UNNAMED
        message |= {"role": "assistant", "tool_calls": calls or None}
        repaired["choices"] = [_choice(choice, message=message)]
    return repaired


@dataclass
class _CallSoFar:
    index: int
    id: str | None
    named: bool = False
    arguments: str = ""


class ChunkRepairer:
    """Repairs the chunks of one stream, and tells its calls apart however they are numbered."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._by_index: dict[object, _CallSoFar] = {}
        self._count = 0
        self.argument_characters = 0
        """Received of the latest call."""

    def repair(self, chunk: dict[str, Any]) -> dict[str, Any]:
        repaired = _envelope(chunk, self._model, "chat.completion.chunk")
        if choice := _first_choice(chunk):
            delta = _message(choice)
            delta["tool_calls"] = [self._numbered(piece) for piece in _calls(delta)] or None
            repaired["choices"] = [_choice(choice, delta=delta)]
        return repaired

    def _numbered(self, piece: dict[str, Any]) -> dict[str, Any]:
        function, key = piece["function"], str(piece.get("index"))
        call = self._by_index.get(key)
        if call is None or (function["name"] and call.named and _begins_another(call, piece)):
            call = self._by_index[key] = _CallSoFar(self._count, piece["id"])
            self._count += 1
        if call.named:
            function["name"] = None
        elif function["name"] or function["arguments"]:
            function["name"], call.named = function["name"] or UNNAMED, True
        call.id = call.id or piece["id"]
        call.arguments += function["arguments"]
        self.argument_characters = len(call.arguments)
        return piece | {"index": call.index, "id": call.id}


def _begins_another(call: _CallSoFar, piece: dict[str, Any]) -> bool:
    """Tell whether a named piece starts a new call.

    Some servers give every call the same index, and others repeat the name in every piece.
    """
    if call.arguments.strip() == "{}" or json_object(call.arguments):
        return bool(piece["function"]["arguments"]) or piece["id"] not in (None, call.id)
    return not call.arguments and piece["id"] not in (None, call.id)


def _envelope(reply: dict[str, Any], model: str, kind: str) -> dict[str, Any]:
    """Replace what the SDK insists on and we never read."""
    kept = {key: reply[key] for key in ("service_tier", "provider") if type(reply.get(key)) is str}
    head = {"id": str(reply.get("id") or ""), "object": kind, "created": 0, "model": model}
    return {"provider": "", **kept, **head, "choices": [], "usage": _usage(reply.get("usage"))}


def _first_choice(reply: dict[str, Any]) -> dict[str, Any]:
    return unwrapped(reply.get("choices"))


def _choice(choice: dict[str, Any], **content: dict[str, Any]) -> dict[str, Any]:
    named = str(choice.get("finish_reason") or "").lower()
    reason = _FINISH_REASONS.get(named, "stop") if named not in ("", "null") else None
    return {"index": 0, "finish_reason": reason, **content}


def _message(choice: dict[str, Any]) -> dict[str, Any]:
    given = choice["delta"] if "delta" in choice else choice.get("message")
    message = dict(given) if isinstance(given, dict) else {"content": choice.get("text")}
    if not isinstance(message.get("content"), str | list | None):
        content = message["content"]
        message["content"] = [content] if "text" in unwrapped(content) else json.dumps(content)
    for name in ("thinking", "reasoning_text"):
        if isinstance(thinking := message.pop(name, None), str) and not message.get("reasoning"):
            message["reasoning_content"] = message.get("reasoning_content") or thinking
    for name in ("reasoning", "reasoning_content", "refusal"):
        if not isinstance(message.get(name, ""), str):
            del message[name]
    return message


def _calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    older = message.pop("function_call", None)
    given = message.get("tool_calls") or older
    listed = given if isinstance(given, list) else [given]
    return [_call(each) for each in listed if isinstance(each, dict) and each]


def _call(given: dict[str, Any]) -> dict[str, Any]:
    function = given["function"] if isinstance(given.get("function"), dict) else given
    arguments = arguments_in(function)
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    name, call_id = function.get("name"), given.get("id")
    return given | {
        "id": None if call_id in (None, "") else str(call_id),
        "type": "function",
        "function": {"name": str(name) if name else None, "arguments": arguments},
    }


def arguments_in(call: dict[str, Any]) -> object:
    keys = ("arguments", "parameters", "args", "input")
    return next((call[key] for key in keys if call.get(key) is not None), None)


def _usage(usage: object) -> dict[str, Any] | None:
    if not isinstance(usage, dict):
        return None
    try:
        read = int(usage.get("prompt_tokens") or usage.get("input_tokens") or 0)
        written = int(usage.get("completion_tokens") or usage.get("output_tokens") or 0)
        total = int(usage.get("total_tokens") or read + written)
    except (TypeError, ValueError, OverflowError):
        return None
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": total}
    return usage | counts if total else None
