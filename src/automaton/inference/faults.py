"""Why a model cannot be called, and until when. Survives a restart."""

import logging
from dataclasses import asdict, dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, backoff, span
from automaton.core.notices import NoticeKind
from automaton.inference.models import Model

if TYPE_CHECKING:
    from automaton.inference.complaints import Complaint

log = logging.getLogger(__name__)


class Fault(Enum):
    """Each with its first and longest wait in seconds, and what the owner is told."""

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
_COMMONPLACE = (Fault.RATE_LIMIT, Fault.OUTAGE, Fault.NO_API)


class ModelFaultError(Exception):
    def __init__(
        self,
        fault: Fault,
        detail: str = "",
        retry_after: float | None = None,
        *,
        complaint: "Complaint | None" = None,
        sent: bytes = b"",
        midway: bool = False,
    ) -> None:
        """`complaint` is the server's, about the body `sent`. `midway`: after the first token."""
        super().__init__(detail)
        self.fault = fault
        self.retry_after = retry_after
        self.complaint = complaint
        self.sent = sent
        self.midway = midway


@dataclass(frozen=True)
class Setback:
    fault: str
    failures: int
    text: str
    until: float
    provider_until: float
    """From `Retry-After`, which not even the owner's impatience cuts short."""


class Setbacks:
    def __init__(self, core: Core) -> None:
        self._core = core

    def holding(self, model: Model) -> Setback | None:
        setback = self._all().get(_key(model))
        return setback if setback and setback.until > self._core.clock.now() else None

    def record(self, model: Model, error: ModelFaultError, more_advice: str = "") -> Setback:
        fault, now, setbacks = error.fault, self._core.clock.now(), self._all()
        before = setbacks.get(_key(model))
        failures = before.failures + 1 if before else 1
        wait = backoff(failures, first=fault.first_wait, longest=fault.longest_wait, factor=4)
        provider_until = now + min(error.retry_after or 0, DAY)
        advice = f"{fault.advice.format(variable=model.key_variable)} {more_advice}".rstrip()
        text = f"{model.name} {advice}" + (f" ({error})" if str(error) else "")
        until = max(now + wait, provider_until)
        setback = Setback(fault.name, failures, text, until, provider_until)
        log.info("%s Next try in %s.", text, span(until - now))
        with self._core.database.transaction():
            self._save(setbacks | {_key(model): setback})
            if fault not in _COMMONPLACE or failures >= 3:
                standing = f"model:{model.name}:{fault.name}"
                self._core.notices.tell(NoticeKind.FAULT, text, standing=standing)
        return setback

    def clear(self, model: Model) -> None:
        setbacks = self._all()
        if setbacks.pop(_key(model), None):
            self._save(setbacks)
            self._core.notices.clear(f"model:{model.name}")

    def allow_retry(self, only: Fault | None = None) -> None:
        """The owner may have mended the cause."""
        self._save(
            {
                key: replace(setback, until=setback.provider_until)
                if only is None or setback.fault == only.name
                else setback
                for key, setback in self._all().items()
            }
        )

    def _all(self) -> dict[str, Setback]:
        stored = self._core.database.recall("setbacks") or {}
        return {key: Setback(**fields) for key, fields in stored.items()}

    def _save(self, setbacks: dict[str, Setback]) -> None:
        stored = {key: asdict(setback) for key, setback in setbacks.items()}
        self._core.database.keep("setbacks", stored or None)


def _key(model: Model) -> str:
    return f"{model.name} {model.base_url or ''}"
