"""Separates a reply's words from the reasoning and the tool calls that a server left in them.

Markup that is quoted, in code or in the middle of prose, is part of the words.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from automaton.models.chat_repair import UNNAMED, arguments_in

Schemas = Mapping[str, Mapping[str, Any]]
"""The parameters of each tool that was offered."""

_REASONING_TAGS = {
    **{f"<{n}>": f"</{n}>" for n in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
}
_CODE = r"^ {0,3}(?P<fence>```|~~~).*?(?:^ {0,3}(?P=fence)|\Z)|(?P<ticks>``?)[^\n]+?(?P=ticks)"
_THINK_TAG = re.compile(rf"{_CODE}|(?P<markup></?think>)", re.DOTALL | re.MULTILINE)
_CHANNEL = re.compile(
    r"(?P<header>.*?)<\|message\|>(?P<body>.*?)(?:<\|(?:end|call|return)\|>|(?=<\|start\|>)|\Z)",
    re.DOTALL,
)
_CALL_TAG = r"(?:\w+:)?(?:tool_calls?|function_calls?|tool_use|TOOLCALL)"
_OPENER = (
    rf"<{_CALL_TAG}>|\[TOOL_CALLS\]|<\|(?:python_tag|tool_calls?)\|>"
    r"|<[|\uff5c]tool[_▁]calls?(?:_section)?[_▁]begin[|\uff5c]>"
)
_CLOSER = (
    rf"</{_CALL_TAG}>|</function>|<\|eom_id\|>"
    r"|<[|\uff5c]tool[_▁]calls?(?:_section)?[_▁]end[|\uff5c]>"
)
_CALL_START = re.compile(
    rf"{_CODE}|(?P<markup>{_OPENER}|<function=|<invoke name=)", re.DOTALL | re.MULTILINE
)
_OPENERS, _CLOSERS = re.compile(rf"(?:\s*(?:{_OPENER}))*\s*"), re.compile(rf"(?:\s*(?:{_CLOSER}))*")
_NAME = r"[A-Za-z_][\w.-]*"
_NAME_BEFORE_JSON = re.compile(
    rf"(?:<function=)?({_NAME})(?::\d+)?(?:>|\[ARGS\]|<[|\uff5c][\w▁]+[|\uff5c]>)?\s*(?=\{{)"
)
_TAGGED_CALL = re.compile(
    rf'<(?:function=|invoke name=")({_NAME})"?>(.*?)(?:</(?:function|invoke)>|\Z)'
    rf"|({_NAME})\s*(<arg_key>.*?|)(?=</tool_call>|\Z)",
    re.DOTALL,
)
_TAGGED_ARGUMENT = re.compile(
    r'<parameter(?:=| name=")([^">]+)"?>\n?(.*?)\n?</parameter>'
    r"|<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    re.DOTALL,
)
_UNFINISHED_TAG = re.compile(r"(?:<invoke [^>]*|[<◁][^\s>]*|\[[A-Z_/]*)\Z")
_JSON = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class WrittenCall:
    name: str
    arguments: str


@dataclass(frozen=True)
class ParsedText:
    words: str
    calls: list[WrittenCall]
    reasoned: bool
    opening_tag_omitted: bool


def read(text: str, tools: Schemas, *, cut: bool) -> ParsedText:
    omitted = _end_of_unopened_reasoning(text)
    words, calls = _by_channel(_after_reasoning(text[omitted:], unfinished=cut))
    reasoned = words != text
    if tools and not calls:
        words, calls = _without_calls(words, tools)
    return ParsedText(words if words == text else words.strip(), calls, reasoned, omitted > 0)


def visible_so_far(text: str, tools: Schemas, *, opening_tag_omitted: bool) -> str:
    """Give the words of a reply that is being written, short of anything that may be markup."""
    omitted = _end_of_unopened_reasoning(text)
    if opening_tag_omitted and not omitted and "</think>" not in text:
        return ""
    words, _ = _by_channel(_after_reasoning(text[omitted:], unfinished=True))
    if words.lstrip().startswith(("{", "[{")) or re.match(r"analysis[A-Z]", words):
        return ""
    if tools:
        words = words[: next(_call_starts(words), None)]
    unfinished = _UNFINISHED_TAG.search(words, max(len(words) - 40, 0))
    return words[: unfinished.start() if unfinished else None].strip()


def _outside_code(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return (match for match in pattern.finditer(text) if match["markup"])


def _end_of_unopened_reasoning(text: str) -> int:
    """Find where reasoning ends whose opening tag the chat template wrote. 0 if there is none."""
    if "</think>" not in text or text.lstrip().startswith("{"):
        return 0
    for tag in _outside_code(_THINK_TAG, text):
        calls_before = _call_starts(text[: tag.start()])
        if tag[0] == "<think>" or any(
            _calls_from(text, at, {})[1] > tag.end() for at in calls_before
        ):
            break
        before, after = text[: tag.start()], text[tag.end() : tag.end() + 1]
        in_a_sentence = re.search(r"""([^.!?\s] +|["'(>] *)\Z""", before[-20:])
        if not in_a_sentence and (after != " " or not before[-1:].isspace() or before[-1] == "\n"):
            return tag.end()
    return 0


def _after_reasoning(text: str, *, unfinished: bool) -> str:
    while True:
        rest = text.lstrip()
        if rest.startswith("analysis") and "assistantfinal" in rest:
            # Channels whose special tokens the server removed.
            return rest.partition("assistantfinal")[2]
        opening = next((tag for tag in _REASONING_TAGS if rest.startswith(tag)), None)
        if opening is None:
            return text
        _, closed, after = rest.partition(_REASONING_TAGS[opening])
        if not closed:
            is_the_subject = rest.startswith(f"{opening} ") and not unfinished
            return text if is_the_subject else ""
        text = after


def _by_channel(text: str) -> tuple[str, list[WrittenCall]]:
    """Read the harmony format of gpt-oss, in which each message names its channel."""
    if not text.lstrip().startswith(("<|channel|>", "<|start|>")):
        return text, []
    words, calls = [], []
    for message in _CHANNEL.finditer(text[: _last_message_end(text)]):
        if recipient := re.search(rf"to=({_NAME})", message["header"]):
            calls.append(WrittenCall(recipient[1], message["body"].strip()))
        elif "analysis" not in message["header"]:
            words.append(message["body"])
    return "\n\n".join(words), calls


def _last_message_end(text: str) -> int:
    """Leave out a tail with no message in it, on which the search would take quadratic time."""
    if (last := text.rfind("<|message|>")) < 0:
        return 0
    end = re.compile(r"<\|(?:end|call|return|start)\|>").search(text, last)
    return end.start() if end else len(text)


def _call_starts(text: str) -> Iterator[int]:
    """Find the markup that begins a line or follows a whole sentence."""
    if "<" in text or "[TOOL_CALLS]" in text:
        for tag in _outside_code(_CALL_START, text):
            before = text[text.rfind("\n", 0, tag.start()) + 1 : tag.start()]
            quoted = before.startswith(("    ", "\t", ">"))
            if not quoted and before.rstrip()[-1:] in ("", ".", "!", "?", ":", "。"):
                yield tag.start()


def _without_calls(text: str, tools: Schemas) -> tuple[str, list[WrittenCall]]:
    """Take out the calls with which a reply begins or ends."""
    value, end = _json_at(text, len(text) - len(text.lstrip()))
    bare = _calls_in(value) if not text[end:].strip() else []
    if bare and all(call.name in tools for call in bare) and _has_arguments(value):
        return "", bare
    end = 0
    for start in _call_starts(text):
        if start < end:
            continue
        calls, end = _calls_from(text, start, tools)
        before, after = text[:start], text[end:]
        if calls and (not after.strip() or (not before.strip() and after.startswith("\n"))):
            return before + after, calls
    return text, []


def _has_arguments(value: object) -> bool:
    """Tell a call from a tool's description, or from data that has a name."""
    listed: list[Any] = value if isinstance(value, list) else [value]
    functions = [each.get("function", each) for each in listed]
    return all(arguments_in(f) is not None and "description" not in f for f in functions)


def _calls_from(text: str, position: int, tools: Schemas) -> tuple[list[WrittenCall], int]:
    calls: list[WrittenCall] = []
    while True:
        openers = _OPENERS.match(text, position)
        assert openers
        if not openers[0].strip() and not text.startswith(
            ("<function=", "<invoke "), openers.end()
        ):
            return calls, position
        found, end = _call_at(text, openers.end(), tools)
        if not found:
            return calls, position
        closers = _CLOSERS.match(text, end)
        assert closers
        calls, position = calls + found, closers.end()


def _call_at(text: str, start: int, tools: Schemas) -> tuple[list[WrittenCall], int]:
    if text.startswith(("{", "["), start):
        value, end = _json_at(text, start)
        if calls := _calls_in(value):
            return calls, end
        broken, end = _up_to_closer(text, start)
        name = re.search(rf"""["']name["']\s*:\s*["']({_NAME})""", broken)
        given = re.search(r'"(?:arguments|parameters)"\s*:\s*', broken)
        # Broken arguments are passed on, so that the model is asked for the call again.
        arguments = broken[given.end() :] if given else broken
        return [WrittenCall(name[1] if name else UNNAMED, arguments)], end
    if named := _NAME_BEFORE_JSON.match(text, start):
        value, end = _json_at(text, named.end())
        if value is None:
            _, end = _up_to_closer(text, named.end())
        return [WrittenCall(named[1], text[named.end() : end])], end
    if tagged := _TAGGED_CALL.match(text, start):
        tool, body = (tagged[1], tagged[2]) if tagged[1] else (tagged[3], tagged[4])
        return [WrittenCall(tool, _tagged_arguments(body, tools.get(tool)))], tagged.end()
    return [], start


def _tagged_arguments(body: str, schema: Mapping[str, Any] | None) -> str:
    """Write tagged values as JSON. They are all text, so the tool's schema gives their types."""
    if _TAGGED_ARGUMENT.sub("", body).strip():
        return body
    arguments: dict[str, object] = {}
    for match in _TAGGED_ARGUMENT.finditer(body):
        key, text = (match[1], match[2]) if match[1] else (match[3], match[4])
        wanted = (schema or {}).get("properties", {}).get(key, {})
        is_text = any(each.get("type") == "string" for each in wanted.get("anyOf", [wanted]))
        value, end = _json_at(text.strip(), 0)
        arguments[key] = text if is_text or not end or end < len(text.strip()) else value
    return json.dumps(arguments, ensure_ascii=False)


def _up_to_closer(text: str, start: int) -> tuple[str, int]:
    closer = re.compile(_CLOSER).search(text, start)
    end = closer.start() if closer else len(text)
    return text[start:end].strip(), end


def _json_at(text: str, start: int) -> tuple[object, int]:
    try:
        return _JSON.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start


def _calls_in(value: object) -> list[WrittenCall]:
    calls = []
    for each in value if isinstance(value, list) else [value]:
        function = each.get("function", each) if isinstance(each, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            return []
        given = arguments_in(function) or {}
        arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        calls.append(WrittenCall(function["name"], arguments))
    return calls
