"""Reads what a server says when it fails, in whatever envelope and wording it comes."""

import json
import re
from dataclasses import dataclass
from typing import Any

from automaton.core.text import storable
from automaton.inference.faults import Fault

_MOST_READ = 8000
_MESSAGE_KEYS = ("error", "errors", "message", "detail", "msg", "error_message", "status_msg")
_REPLY_KEYS = ("choices", "output", "content")


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context[ _-]?(size|length|window|limit)\W.{0,60}(exceed|overflow|too (small|long)|is full)",
    r"context[ _](length|window)[ _]exceeded",
    r"(exceed|overflow|longer than|larger than|greater than|beyond).{0,60}context(?! deadline)",
    r"context (is full|overflow)",
    r"maximum (context|prompt|input|model|sequence) (length|size)",
    r"(prompt|input|request|conversation|messages?) (is |was |are )?too (long|large)",
    r"(input|prompt) (token count|tokens|length).{0,60}exceed",
    r"too many (input|prompt) tokens",
    r"exceeded model token limit",
    r"range of input length",
    r"reduce the length of the (messages|prompt|input)",
    r"`inputs` tokens \+ `max_new_tokens`",
)
_NO_SUCH_MODEL = _any_of(
    r"model_not_found|model_decommissioned",
    r"(no such|unknown|invalid|unsupported|not a valid) model(?!\w| (output|response|param))",
    r"\bmodel\b.{0,80}(not found|not exist|doesn't exist|decommissioned|been retired|shut down)",
    r"\bmodel\b.{0,80}(no longer (available|supported)|has been deprecated)",
    r"no endpoints found for",
)
_BAD_KEY = _any_of(
    r"(invalid|incorrect|missing)[ _](x-)?api[ _-]key",
    r"api[ _]key (is )?(not valid|invalid|expired)",
    r"authentication_error",
)
_NO_QUOTA = _any_of(
    r"insufficient[ _](quota|balance|credits|funds)", r"credit balance is too low", r"billing_hard"
)
_RATE_LIMIT = _any_of(r"rate[ _-]?limit", r"too[ _]many[ _]requests")
_FILTERED = _any_of(
    r"content[ _](filter|policy|management policy)",
    r"(was|been) flagged",
    r"data_inspection_failed",
    r"prohibited_content",
)
_WINDOW = _any_of(
    r"n_ctx\W+(\d+)",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"(?:context|prompt|model|sequence) (?:length|size|window)(?: is| of| only|[ :(])*(\d+)",
    r"> (\d+) maximum",
    r"(?:tokens allowed|token limit|limit of|must be <=)[ :(]*(\d+)",
    r"limit (\d+), requested",
    r"input length should be \[\d+, (\d+)",
)
# A proxy gave up waiting, but the model behind it may have finished and charged.
_GATEWAY_TIMEOUTS = (504, 524)


@dataclass(frozen=True)
class Complaint:
    status: int
    """That of the response, or the one that an error inside a successful response names."""
    words: str
    text: str
    """All of it, with its codes and fields."""
    is_page: bool = False
    """Whether it is a web page, and so from something that stands in front of the API."""

    @classmethod
    def of_response(cls, status: int, body: bytes) -> "Complaint":
        text = storable(body[:_MOST_READ].decode(errors="replace").strip())
        if text.startswith("<"):
            title = re.search(r"<(?:title|h1)>([^<]*)", text, re.IGNORECASE)
            return cls(status, f"a web page{f', {title[1]!r}' if title else ''}", "", is_page=True)
        try:
            value = json.loads(body)
        except (ValueError, RecursionError):
            return cls(status, text, text)
        return cls(status, _words(value) or text, _spelled_out(value))

    @classmethod
    def inside(cls, value: dict[str, Any]) -> "Complaint | None":
        """Find the error in a body or an event that came with a status of success."""
        choices = value.get("choices")
        holders = (value.get("response"), choices[0] if choices and type(choices) is list else None)
        for holder in holders:
            if isinstance(holder, dict) and holder.get("error"):
                value = {"error": holder["error"]}
        if any(value.get(key) for key in _REPLY_KEYS):
            return None
        declared = "error" in (value.get("type"), value.get("object"), value.get("status"))
        bare = not value.keys() & {*_REPLY_KEYS, "type", "usage"} and any(
            isinstance(value.get(key), str) for key in _MESSAGE_KEYS
        )
        if not (value.get("error") or value.get("errors") or declared or bare):
            return None
        text = _spelled_out(value)
        named = re.search(r'"(?:code|status|status_?[cC]ode)": "?([45]\d\d)\b', text)
        status = int(named[1]) if named else 400 if "invalid_request" in text else 502
        return cls(502 if status in _GATEWAY_TIMEOUTS else status, _words(value) or text, text)

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.words}"

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.IGNORECASE) is not None

    @property
    def fault(self) -> Fault:
        """Go by the wording first, since servers give the same trouble any status."""
        status, text = self.status, self.text
        if status == 413 or _TOO_LONG.search(text):
            return Fault.TOO_LONG
        if status == 402 or _NO_QUOTA.search(text):
            return Fault.QUOTA
        if status == 429:
            return Fault.RATE_LIMIT
        if status in _GATEWAY_TIMEOUTS:
            return Fault.LOST
        if _NO_SUCH_MODEL.search(text) or (status in (404, 410) and self.mentions(r"\bmodels?\b")):
            return Fault.UNKNOWN_MODEL
        if _FILTERED.search(text):
            return Fault.FILTERED
        if status == 401 or _BAD_KEY.search(text) or (status == 403 and not self.is_page):
            return Fault.KEY
        if _RATE_LIMIT.search(text):
            return Fault.RATE_LIMIT
        if status >= 500 or status in (408, 409, 425):
            return Fault.OUTAGE
        if status < 400 or status in (404, 405) or self.is_page:
            return Fault.NO_API
        return Fault.REJECTED

    @property
    def numbers(self) -> list[int]:
        return [int(n) for n in re.findall(r"(?<![\w.-])\d{1,9}(?!\w)", _ungrouped(self.words))]

    @property
    def window(self) -> int | None:
        """The context window that it names."""
        for match in _WINDOW.finditer(_ungrouped(self.text)):
            if 1024 <= (tokens := int(match[match.lastindex or 0][:12])) <= 10**8:
                return tokens
        return None


def _words(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(filter(None, map(_words, value[:5])))
    if isinstance(value, dict):
        found = (_words(value.get(key)) for key in _MESSAGE_KEYS)
        return ": ".join(dict.fromkeys(filter(None, found)))
    return storable(value[:_MOST_READ]) if isinstance(value, str) else ""


def _spelled_out(value: object) -> str:
    """Write JSON without the escapes that would hide a word or a `>` from the patterns."""
    return storable(json.dumps(value, ensure_ascii=False)[:_MOST_READ])


def _ungrouped(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
