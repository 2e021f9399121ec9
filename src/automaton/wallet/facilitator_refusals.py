"""Tells the owner of a facilitator's refusals that only they can mend, whoever was paying."""

import hashlib
import re
import sqlite3
from contextlib import suppress
from enum import Enum

from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.wallet.facilitator_keys import FacilitatorAccess

_STANDING = "facilitator"
_LATEST = "facilitator:refusal"
_ANOTHER = "set `chain.facilitator_url` to another"


class RefusalCause(Enum):
    """Holds the pattern of a cause's codes, what it means, and the owner's next step."""

    BILLING = (
        r"payment_method|payment_required|free_tier|credits|quota|limit_exceeded|^HTTP 402",
        "its account needs a payment method or credit",
        f"Add that at the facilitator and {{store}}, or {_ANOTHER}.",
    )
    LOCATION = (
        r"location|region|^HTTP 451",
        "it does not serve this machine's location",
        f"Run the agent elsewhere, or {_ANOTHER}.",
    )
    SCREENING = (
        r"kyt",
        "its screening declined an address",
        f"If that goes on, {_ANOTHER}.",
    )
    KEY = (
        r"unauthori[sz]ed|forbidden|api_key|^HTTP 40[13]",
        "it has no key that it accepts",
        "Check this machine's clock, and {store}.",
    )
    MINIMUM = (
        r"amount_too_low|minimum",
        "the amount is below its minimum",
        f"Raise prices to at least $0.001, or {_ANOTHER}.",
    )
    NETWORK = (
        r"network|scheme|x402_version|not_supported|token_(name|version)",
        "it does not settle exact payments on this network",
        f"Check `network`, or {_ANOTHER}.",
    )
    OTHER = ("", "it does not take this agent's requests", f"Check its URL, or {_ANOTHER}.")

    def __init__(self, pattern: str, meaning: str, step: str) -> None:
        self.pattern = pattern
        self.meaning = meaning
        self._step = step

    def next_step(self, access: FacilitatorAccess) -> str:
        commands = " and ".join(f"`automaton key {name}`" for name in access.variables)
        return self._step.format(store=f"store its key with {commands}")


# A payment that is wrong, spent or not covered says nothing about the facilitator.
_PAYERS_FAULT = re.compile(
    r"insufficient_(funds|balance)|signature|nonce|expired|from_address|self_send|smart_wallet"
    r"|recipient|authorization_val|simulation|transaction_(failed|state)|failed_onchain"
    r"|execute_transfer|payload$|verification_failed|preflight"
)


def cause_of(code: str, status: int) -> RefusalCause | None:
    """Sort a refusal by its code, and else by its status. None if the payer is at fault."""
    if status not in (401, 402) and _PAYERS_FAULT.search(code):
        return None
    known = [cause for cause in RefusalCause if cause.pattern]
    found = (c for text in (code, f"HTTP {status}") for c in known if re.search(c.pattern, text))
    return next(found, RefusalCause.OTHER)


class Refusals:
    """A database that cannot be written loses the notice, and never the facilitator's answer."""

    def __init__(self, core: Core, access: FacilitatorAccess) -> None:
        self._core = core
        self._access = access

    def record(self, cause: RefusalCause, reason: str) -> None:
        core, slot = self._core, f"{_STANDING}:{cause.name}"
        with suppress(sqlite3.Error), core.database.transaction():
            if self.standing() is None:
                # One that was told before a new key or URL must not hide this one.
                core.notices.clear(_STANDING)
            core.database.keep(_LATEST, [self._setup(), cause.name])
            core.notices.tell(
                NoticeKind.FAULT,
                f"The facilitator refuses payments, because {cause.meaning} "
                f"({reason.rstrip('.')}). {cause.next_step(self._access)}",
                standing=slot,
            )

    def clear(self) -> None:
        database = self._core.database
        with suppress(sqlite3.Error):
            if database.recall(_LATEST):
                with database.transaction():
                    database.keep(_LATEST, None)
                    self._core.notices.clear(_STANDING)

    def standing(self) -> RefusalCause | None:
        """Give the last one, unless a payment has settled or the URL or key has changed since."""
        setup, name = self._core.database.recall(_LATEST) or (None, "")
        return RefusalCause[name] if setup == self._setup() else None

    def _setup(self) -> str:
        keys = [self._core.home.secret(name) for name in self._access.variables]
        return hashlib.sha256(repr((self._access.url, keys)).encode()).hexdigest()[:16]
