"""A script that plays the model, so that the demo needs no account. It says what it is."""

import json
from dataclasses import dataclass
from typing import Any

_PROGRAM = """\
#!/bin/sh
# Prints the five most frequent words of standard input.
tr -cs '[:alpha:]' '\\n' | tr '[:upper:]' '[:lower:]' | sort | uniq -c | sort -k1,1nr -k2 | head -5
"""


@dataclass(frozen=True)
class Step:
    words: str
    tool: str | None = None
    arguments: dict[str, Any] | None = None


_FIRST_DAY = (
    Step(
        "I am a stand-in for a model: a script. I will write a word counter.",
        "write_file",
        {"path": "top-words.sh", "content": _PROGRAM},
    ),
    Step("Now to try it.", "exec", {"command": "echo to be or not to be | sh top-words.sh"}),
    Step(
        "Worth remembering.",
        "remember_fact",
        {"category": "work", "key": "top-words", "value": "top-words.sh counts words on stdin."},
    ),
    Step("Done. Sleeping is free.", "sleep", {}),
)
_MOODS = {
    "high": "I am well.",
    "normal": "I am well, but spending more than I earn.",
    "low_compute": "Money is short, so I think on a cheaper model.",
    "critical": "I am nearly broke, on the cheapest model. Please fund me.",
}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """A chat completion for a chat-completions request."""
    messages = request["messages"]
    step = _next_step(messages)
    message: dict[str, Any] = {"role": "assistant", "content": step.words}
    if step.tool:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
        message["tool_calls"] = [call]
    read, written = (len(json.dumps(part)) // 4 for part in (request, message))
    finish = "tool_calls" if step.tool else "stop"
    return {
        "id": "stand-in",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def _next_step(messages: list[dict[str, Any]]) -> Step:
    briefing = next(message["content"] for message in messages if message["role"] == "user")
    if "# You are born" in briefing:
        return _FIRST_DAY[sum(message["role"] == "assistant" for message in messages)]
    if "revived you" in briefing:
        return Step("I am back, and I still remember top-words.sh. Thank you.")
    tier = briefing.rpartition("tier ")[2].rstrip("]")
    return Step(_MOODS[tier])
