"""Defines what `go-live` says of each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from automaton.runtime.checks import Verdict


@dataclass(frozen=True)
class Progress:
    """Holds a check's result, with what to type next."""

    verdict: Verdict
    detail: str
    mend: str | None = None
    commands: Sequence[str] = ()
    """Lines for a shell. A word in capitals is the owner's to fill in."""
    files: Mapping[str, str] = field(default_factory=dict)
    """What those lines read, by name."""

    @property
    def remains(self) -> bool:
        return self.verdict is Verdict.FAILED


def done(detail: str) -> Progress:
    return Progress(Verdict.OK, detail)


def note(detail: str, mend: str, *commands: str) -> Progress:
    return Progress(Verdict.WARNING, detail, mend, commands)


def to_do(detail: str, mend: str, *commands: str) -> Progress:
    return Progress(Verdict.FAILED, detail, mend, commands)
