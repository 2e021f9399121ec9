"""Declares the checks of `doctor`, and the results that they give.

A finding is made of this package's own sentences. No reply from a server, no setting's value and
no text of the agent's goes into one, and the few words from elsewhere pass through `publishable`.
"""

import getpass
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from automaton.core.base import Core
from automaton.core.features import Hook
from automaton.core.text import excerpt
from automaton.money.bank import Bank
from automaton.runtime.redaction import known_secrets, without_secrets

_IDENTIFYING = re.compile(
    r"""
      \w+://\S+                   # a URL
    | (?<![\w.-])[~.]*/[^\s'"]+   # a path
    | \S+@\S+                     # a mail address
    | \d+(\.\d+){3}               # an IP address
    | \b(?=[a-z]*\d)\w{20,}       # a key, a hash or a wallet's address
    | (?<=:ft:)\S+                # a fine-tuned model is named after its owner
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class CheckResult:
    verdict: Verdict
    detail: str
    mend: str | None = None


def ok(detail: str) -> CheckResult:
    return CheckResult(Verdict.OK, detail)


def skipped(why: str) -> CheckResult:
    return CheckResult(Verdict.SKIPPED, why)


def warning(detail: str, mend: str) -> CheckResult:
    return CheckResult(Verdict.WARNING, detail, mend)


def failed(detail: str, mend: str) -> CheckResult:
    return CheckResult(Verdict.FAILED, detail, mend)


def publishable(core: Core, text: str) -> str:
    """Hide secrets and whatever identifies the owner, so that the text can go in a bug report."""
    text = without_secrets(text, known_secrets(core.home, core.settings))
    # These two first, since a space in a path would end the pattern's match early.
    for folder in (core.home.root, Path.home()):
        text = text.replace(str(folder), "/folder") if folder.name else text
    text = _IDENTIFYING.sub("[hidden]", text)
    # In a container, the user may have no name.
    with suppress(KeyError, OSError):
        text = re.sub(rf"(?<![^\W_]){re.escape(getpass.getuser())}(?![^\W_])", "[user]", text)
    return excerpt(text, 300)


NO_NETWORK = skipped("The wallet is on no network.")

Check = Callable[[], CheckResult | Awaitable[CheckResult]]


@dataclass(frozen=True)
class Examination:
    """Holds what a feature's checks are given."""

    core: Core
    bank: Bank
    running: bool
    """Whether the agent's process runs. If not, `doctor` holds the home's lock."""


CHECKS = Hook[Callable[[Examination], Iterable[tuple[str, Check]]]]("checks")
"""Adds steps to `doctor`, each with its name."""
NamedChecks = Mapping[str, Callable[[], Coroutine[None, None, CheckResult]]]
DOCTOR = Hook[Callable[[Core, Bank, str | None], NamedChecks]]("doctor")
"""Lends the checks of `doctor` to the features below it, given the key's passphrase."""
