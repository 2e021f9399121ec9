"""Reads why a model cannot be called from what its server says, and remembers until when."""

import json
import logging
import re
from dataclasses import asdict, dataclass, replace
from enum import Enum
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, backoff, span
from automaton.core.notices import NoticeKind
from automaton.core.retries import FAILURES_BEFORE_NOTICE
from automaton.core.text import storable
from automaton.models.selection import Model

log = logging.getLogger(__name__)

_MOST_READ = 8000
_MESSAGE_KEYS = ("error", "errors", "message", "detail", "msg", "error_message", "status_msg")
_REPLY_KEYS = ("choices", "output", "content")
# A proxy gave up waiting, but the model behind it may have finished and charged.
_GATEWAY_TIMEOUTS = (504, 524)


class Fault(Enum):
    """Names why a call failed, with the first and longest wait in seconds, and advice."""

    RATE_LIMIT = (2, 15 * MINUTE, "is rate-limited. The agent waits and tries again.")
    OUTAGE = (2, 15 * MINUTE, "cannot be reached, or its server is failing.")
    NO_API = (2, 15 * MINUTE, "is not served at that address. If it stays so, check the base URL.")
    QUOTA = (HOUR, 6 * HOUR, "is out of quota at the provider. Pay the provider, not the agent.")
    KEY = (HOUR, 6 * HOUR, "has no valid API key. Store one with `automaton key {variable}`.")
    RESELLER_QUOTA = (HOUR, 6 * HOUR, "is out of quota at the reseller. More credits do not help.")
    RESELLER_KEY = (HOUR, 6 * HOUR, "has no valid API key for the reseller.")
    UNKNOWN_MODEL = (HOUR, DAY, "is unknown to the provider. Name another with `automaton config`.")
    REJECTED = (MINUTE, 6 * HOUR, "rejected the request.")
    FILTERED = (MINUTE, 6 * HOUR, "was stopped by a content filter.")
    TOO_LONG = (MINUTE, 6 * HOUR, "has too small a context window for the request.")
    BAD_QUOTE = (MINUTE, 6 * HOUR, "got a quote from the gateway that is refused.")
    # These cost money at every try.
    UNDELIVERED = (8, 6 * HOUR, "gave no answer for a payment.")
    LOST = (8, 6 * HOUR, "did not finish its answer, which is booked at an estimate.")
    EMPTY = (8, DAY, "sent an empty reply.")
    ALL_REASONING = (8, DAY, "reasoned, and gave no answer.")

    def __init__(self, first_wait: int, longest_wait: int, advice: str) -> None:
        self.first_wait = first_wait
        self.longest_wait = longest_wait
        self.advice = advice


# Worth the owner's attention only if they persist.
_TRANSIENT = (Fault.RATE_LIMIT, Fault.OUTAGE, Fault.NO_API)


class ModelFaultError(Exception):
    def __init__(
        self,
        fault: Fault,
        detail: str = "",
        retry_after: float | None = None,
        *,
        complaint: "ServerMessage | None" = None,
        server_words: str = "",
        sent: bytes = b"",
        midway: bool = False,
    ) -> None:
        """Keep the server's `complaint` about the body `sent`, if it made one.

        `server_words` is its text, short and without the key. `midway` is after the first token.
        """
        super().__init__(detail)
        self.fault = fault
        self.retry_after = retry_after
        self.complaint = complaint
        self.server_words = server_words
        self.sent = sent
        self.midway = midway


@dataclass(frozen=True)
class ModelBackoff:
    """Says why a model is not called, and until when."""

    fault: str
    failures: int
    text: str
    until: float
    provider_until: float
    """From `Retry-After`, which not even the owner's impatience cuts short."""


class ModelBackoffs:
    """Keeps a failing model from being called until a growing wait is over."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def holding(self, model: Model) -> ModelBackoff | None:
        """Return the model's backoff, if it has not run out."""
        current = self._all().get(_key(model))
        return current if current and current.until > self._core.clock.now() else None

    def record(self, model: Model, error: ModelFaultError, more_advice: str = "") -> ModelBackoff:
        fault, now, backoffs = error.fault, self._core.clock.now(), self._all()
        before = backoffs.get(_key(model))
        failures = before.failures + 1 if before else 1
        wait = backoff(failures, first=fault.first_wait, longest=fault.longest_wait, factor=4)
        provider_until = now + min(error.retry_after or 0, DAY)
        advice = f"{fault.advice.format(variable=model.key_variable)} {more_advice}".rstrip()
        text = f"{model.name} {advice}" + (f" ({error})" if str(error) else "")
        until = max(now + wait, provider_until)
        current = ModelBackoff(fault.name, failures, text, until, provider_until)
        log.info("%s Next try in %s.", text, span(until - now))
        with self._core.database.transaction():
            self._save(backoffs | {_key(model): current})
            if fault not in _TRANSIENT or failures >= FAILURES_BEFORE_NOTICE:
                dedupe_key = f"model:{model.name}:{fault.name}"
                self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key=dedupe_key)
        return current

    def clear(self, model: Model) -> None:
        backoffs = self._all()
        if backoffs.pop(_key(model), None):
            self._save(backoffs)
            self._core.notices.clear(f"model:{model.name}")

    def allow_retry(self, only: Fault | None = None) -> None:
        """End the waits that no provider asked for, since the owner may have fixed the cause."""
        backoffs = self._all()
        for key, each in backoffs.items():
            if only is None or each.fault == only.name:
                backoffs[key] = replace(each, until=each.provider_until)
        self._save(backoffs)

    def _all(self) -> dict[str, ModelBackoff]:
        stored = self._core.database.recall("setbacks") or {}
        return {key: ModelBackoff(**fields) for key, fields in stored.items()}

    def _save(self, backoffs: dict[str, ModelBackoff]) -> None:
        stored = {key: asdict(each) for key, each in backoffs.items()}
        self._core.database.keep("setbacks", stored or None)


def _key(model: Model) -> str:
    return f"{model.name} {model.base_url or ''}"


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


@dataclass(frozen=True)
class ServerMessage:
    """Holds an error that a model's server sent, and classifies it."""

    status: int
    """That of the response, or the one that an error inside a successful response names."""
    words: str
    text: str
    """All of it, with its codes and fields."""
    is_page: bool = False
    """Whether it is a web page, and so from something that stands in front of the API."""

    @classmethod
    def of_response(cls, status: int, body: bytes) -> "ServerMessage":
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
    def inside(cls, value: dict[str, Any]) -> "ServerMessage | None":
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
        """Classify it by its wording first, since servers give the same trouble any status."""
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
        """Find the size of the context window that it names."""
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
