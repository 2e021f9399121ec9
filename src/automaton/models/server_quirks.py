"""Learns from a server's rejections what it needs, and adapts later requests for a day."""

import re
from dataclasses import dataclass, field
from typing import Any

from automaton.core.clock import HOUR, MINUTE, backoff
from automaton.models.faults import Fault, ServerMessage
from automaton.models.sizing import LEAST_OUTPUT_TOKENS, MODEST_OUTPUT_TOKENS

_OPTIONAL_FIELDS = ("stream_options", "prompt_cache_key")
_LIMIT_NAMES = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_LIMIT = r"max_?(completion|output|new)?_?tokens|(completion|output) tokens"
_UNSUPPORTED = (
    r"unsupported|unrecognized|unknown|unexpected|extra (inputs|fields)|instead"
    r"|(not|n't) (yet |currently )?(support|allow|permit|implement|available|accept)"
)
_TOO_HIGH = r"too (large|high|big)|exceed|range|less than|at most|maximum|above|<=|fewer|between"
_PICTURES = r"\bimage|\bvision|multi-?modal|mmproj"
_CANNOT_SEE = (
    rf"{_UNSUPPORTED}|only supported|not (a multi-?modal|enabled)|no endpoints|missing data"
)
_STREAM = r"\bstream(ing|ed)?\b"


@dataclass
class Quirks:
    """Holds the lessons about one model at one address."""

    forget_at: float
    streams: bool = True
    most_output: int | None = None
    dropped_fields: set[str] = field(default_factory=set)
    other_limit_name: bool = False
    rejected_efforts: set[str] = field(default_factory=set)
    no_reasoning_with_tools: bool = False
    needs_responses_api: bool = False
    omits_think_tag: bool = False
    """Its replies begin with reasoning that only a closing tag marks."""
    blind: bool = False
    """It takes no pictures."""
    flex_failures: int = 0
    flex_rests_until: float = 0

    def amended(self, body: dict[str, Any]) -> dict[str, Any]:
        """Change what the SDKs have no setting for."""
        renamed = _LIMIT_NAMES if self.other_limit_name else {}
        return {renamed.get(k, k): v for k, v in body.items() if k not in self.dropped_fields}

    def learn(self, complaint: ServerMessage, sent: dict[str, Any]) -> bool:
        """Take the lesson from the rejection of the body `sent`. False if it holds none."""
        if complaint.fault in (Fault.TOO_LONG, Fault.RATE_LIMIT, Fault.LOST, Fault.FILTERED):
            return False
        if self._learn_limit(complaint, sent):
            return True
        # A failing server may name any field in passing.
        if complaint.fault is not Fault.REJECTED and not complaint.mentions(_UNSUPPORTED):
            return False
        if named := {name for name in _OPTIONAL_FIELDS if name in sent and name in complaint.text}:
            self.dropped_fields |= named
            return True
        if self._learn_reasoning(complaint, sent):
            return True
        if complaint.mentions(_STREAM):
            self.streams = not sent.get("stream")
            return True
        return False

    def rest_flex(self, now: float) -> None:
        """Leave flex alone for a growing while, from its second failure in a row."""
        self.flex_failures += 1
        if self.flex_failures > 1:
            rest = backoff(self.flex_failures - 1, first=MINUTE, longest=HOUR, factor=4)
            self.flex_rests_until = now + rest

    def _learn_limit(self, complaint: ServerMessage, sent: dict[str, Any]) -> bool:
        name = next((n for n in (*_LIMIT_NAMES, "max_output_tokens") if n in sent), None)
        if name is None or not complaint.mentions(_LIMIT):
            return False
        if complaint.mentions(_TOO_HIGH) or complaint.mentions(rf"\b{sent[name]} > "):
            named = [n for n in complaint.numbers if LEAST_OUTPUT_TOKENS <= n < sent[name]]
            most = max(named, default=MODEST_OUTPUT_TOKENS) - complaint.mentions("exclusive")
            if most < sent[name]:
                self.most_output = most
                return True
        elif name in _LIMIT_NAMES and name in complaint.text and complaint.mentions(_UNSUPPORTED):
            self.other_limit_name = not self.other_limit_name
            return True
        return False

    def _learn_reasoning(self, complaint: ServerMessage, sent: dict[str, Any]) -> bool:
        # Not `reasoning_content` or a thinking block, which are parts of the history.
        if not re.search(
            r"reasoning(?!_content| item)|effort|budget_tokens|support thinking",
            complaint.words,
            re.IGNORECASE,
        ):
            return False
        effort = _effort_in(sent)
        if sent.get("tools") and "messages" in sent and complaint.mentions(r"\btools?\b"):
            if self.no_reasoning_with_tools:
                self.needs_responses_api = True
            self.no_reasoning_with_tools = True
            return True
        if effort == "none" and self.no_reasoning_with_tools and "messages" in sent:
            self.needs_responses_api = True
            return True
        if effort:
            self.rejected_efforts.add(effort)
        return effort is not None


def refuses_pictures(complaint: ServerMessage) -> bool:
    """Tell whether the server takes no pictures at all, as opposed to one that is too large."""
    if complaint.mentions(_PICTURES):
        return complaint.mentions(_CANNOT_SEE)
    return complaint.mentions(r"content\W+must be a string")


def _effort_in(sent: dict[str, Any]) -> str | None:
    """Name the effort that a request asked for; `any` if it asked in a way that names none."""
    nested = (sent.get(key) or {} for key in ("reasoning", "output_config"))
    named = sent.get("reasoning_effort") or next(
        (each["effort"] for each in nested if "effort" in each), None
    )
    return named or ("any" if sent.get("thinking") else None)
