"""A script that plays the model, so that the demo needs no account. It says what it is."""

import json
from typing import Any

from automaton.practice.answers import completion

_PROGRAM = """\
# The three most frequent words of standard input.
tr -cs '[:alpha:]' '\\n' | tr '[:upper:]' '[:lower:]' | sort | uniq -c | sort -k1,1nr -k2 | head -3
"""
_EXAMPLE = "to be or not to be"
_SERVICE = {
    "name": "top-words",
    "description": "The three most frequent words of a text.",
    "price_usd": "0.20",
    "command": "sh top-words.sh",
    "example": _EXAMPLE,
}
Step = tuple[str, dict[str, Any]]
"""What it says, and the tools that it calls with their arguments."""

_BIRTH: list[Step] = [
    (
        "I am a stand-in for a model: a script. I will write a word counter.",
        {"write_file": {"path": "top-words.sh", "content": _PROGRAM}},
    ),
    ("Does it work?", {"exec": {"command": f"echo {_EXAMPLE} | sh top-words.sh"}}),
    ("It does. On sale it goes.", {"publish_service": _SERVICE}),
    ("The shop needs no thinking, and sleep is free.", {"sleep": {}}),
]
_REVIVAL: list[Step] = [("I am back, and the shop never closed. Thank you.", {})]
_BY_TIER: dict[str, list[Step]] = {
    "high": [("Business is good.", {})],
    "normal": [("No buyer for a while, but I have enough for now.", {})],
    "low_compute": [
        ("Perhaps I am too dear.", {"reprice_service": {"name": "top-words", "price_usd": "0.10"}}),
        ("Money is short. I think on a cheaper model, and have halved my price.", {}),
    ],
    "critical": [
        ("Time to call for help.", {"distress_signal": {"message": "No customers, no money."}}),
        ("I am nearly broke, on the cheapest model.", {}),
    ],
}


async def answer(request: dict[str, Any]) -> dict[str, Any]:
    messages = request["messages"]
    latest = max(n for n, message in enumerate(messages) if message["role"] == "user")
    briefing = messages[latest]["content"]
    if "# You are born" in briefing:
        script = _BIRTH
    elif "revived you" in briefing:
        script = _REVIVAL
    else:
        script = _BY_TIER[briefing.rpartition("tier ")[2].rstrip("]")]
    done = sum(message["role"] == "assistant" for message in messages[latest:])
    words, tools = script[done] if done < len(script) else ("That did not go to plan.", {})
    calls = [(f"call_{len(messages)}", name, json.dumps(given)) for name, given in tools.items()]
    return completion(request, words, calls)
