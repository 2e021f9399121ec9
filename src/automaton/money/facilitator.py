"""Asks the service that submits authorizations, and tells the owner of its refusals.

The books never rely on its word.
"""

import hashlib
import re
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.database import Row
from automaton.core.home import Home
from automaton.core.http import Http, HttpRequest, HttpResponse, NoReplyError, NotConnectedError
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.money import x402
from automaton.money.facilitator_keys import PAYAI, FacilitatorAccess, UnusableKeyError
from automaton.money.networks import Network
from automaton.money.signing import Authorization

_MIGRATIONS = [
    """
    CREATE TABLE facilitator_refusal (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        setup TEXT NOT NULL,
        cause TEXT NOT NULL
    );
    INSERT INTO facilitator_refusal
        SELECT 1, json_extract(value, '$[0]'), json_extract(value, '$[1]')
        FROM state WHERE key = 'facilitator:refusal';
    DELETE FROM state WHERE key = 'facilitator:refusal';
    """
]
_NOTICE = "facilitator"
_ANOTHER = "set `chain.facilitator_url` to another"


# A payment that is wrong, spent or not covered says nothing about the facilitator.
_PAYERS_FAULT = re.compile(
    r"insufficient_(funds|balance)|signature|nonce|expired|from_address|self_send|smart_wallet"
    r"|recipient|authorization_val|simulation|transaction_(failed|state)|failed_onchain"
    r"|execute_transfer|payload$|verification_failed|preflight"
)

_USUAL_SECONDS = 30
_MOST_DESCRIPTION_BYTES = 500
_MOST_REASON_CHARACTERS = 240
# The transaction may have been broadcast before these were given.
_STILL_UNKNOWN = re.compile(
    r"settlement_pending|duplicate_settlement|timed_out|failed_to_get_receipt"
    r"|settle_exact_node_failure|unexpected_settle_error|unknown_error"
)
# The facilitator's own node failed it while it was still checking.
_NOT_BEGUN = re.compile(r"^node_failure|failed_to_(check|get)_|unexpected_verify_error|rate_limit")
_FIELDS = {
    "verify": ("isValid", "invalidReason", "invalidMessage"),
    "settle": ("success", "errorReason", "errorMessage"),
}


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


def cause_of(code: str, status: int) -> RefusalCause | None:
    """Sort a refusal by its code, and else by its status. None if the payer is at fault."""
    if status not in (401, 402) and _PAYERS_FAULT.search(code):
        return None
    known = [cause for cause in RefusalCause if cause.pattern]
    found = (c for text in (code, f"HTTP {status}") for c in known if re.search(c.pattern, text))
    return next(found, RefusalCause.OTHER)


class Refusals:
    """Remembers the facilitator's last refusal, and tells the owner of it.

    A database that cannot be written loses the notice, and never the facilitator's answer.
    """

    def __init__(self, core: Core, access: FacilitatorAccess) -> None:
        self._core = core
        self._access = access

    def record(self, cause: RefusalCause, reason: str) -> None:
        core, slot = self._core, f"{_NOTICE}:{cause.name}"
        with suppress(sqlite3.Error), core.database.transaction():
            if self.standing() is None:
                # One that was told before a new key or URL must not hide this one.
                core.notices.clear(_NOTICE)
            sql = "REPLACE INTO facilitator_refusal VALUES (1, ?, ?)"
            core.database.run(sql, self._setup(), cause.name)
            core.notices.tell(
                NoticeKind.FAULT,
                f"The facilitator refuses payments, because {cause.meaning} "
                f"({reason.rstrip('.')}). {cause.next_step(self._access)}",
                dedupe_key=slot,
            )

    def clear(self) -> None:
        database = self._core.database
        with suppress(sqlite3.Error):
            if self._latest():
                with database.transaction():
                    database.run("DELETE FROM facilitator_refusal")
                    self._core.notices.clear(_NOTICE)

    def standing(self) -> RefusalCause | None:
        """Give the last one, unless a payment has settled or the URL or key has changed since."""
        setup, name = self._latest() or (None, "")
        return RefusalCause[name] if setup == self._setup() else None

    def _latest(self) -> Row | None:
        # Here, where the callers catch a failure, and not when the wallet connects.
        self._core.database.migrate("facilitator_refusal", _MIGRATIONS)
        return self._core.database.row("SELECT setup, cause FROM facilitator_refusal")

    def _setup(self) -> str:
        keys = [self._core.home.secret(name) for name in self._access.variables]
        return hashlib.sha256(repr((self._access.url, keys)).encode()).hexdigest()[:16]


class FacilitatorVerdict(Enum):
    YES = auto()
    NO = auto()
    TRY_AGAIN = auto()  # It surely did nothing.
    UNKNOWN = auto()  # It may have submitted the payment.


@dataclass(frozen=True)
class FacilitatorResponse:
    verdict: FacilitatorVerdict
    reason: str = ""
    """Its code and its own words, on one bounded line."""
    transaction: str = ""
    cause: RefusalCause | None = None
    """Set for a no that is not the payer's fault, of which the owner has been told."""


@dataclass(frozen=True)
class Facilitator:
    http: Http
    access: FacilitatorAccess
    network: Network
    home: Home
    clock: Clock
    refusals: Refusals | None = None
    """None where there are no books to keep a notice in."""

    async def verify(self, authorization: Authorization, signature: str) -> FacilitatorResponse:
        return await self._ask("verify", authorization, signature, {}, _USUAL_SECONDS)

    async def settle(
        self,
        authorization: Authorization,
        signature: str,
        listing: dict[str, Any] | None = None,
        *,
        timeout_seconds: float = _USUAL_SECONDS,
    ) -> FacilitatorResponse:
        """Have the payment submitted. Repeating that is safe, and PayAI may take 100 seconds.

        `listing` holds the `resource` and `extensions` by which a service is catalogued.
        """
        more = _shortened(listing or {})
        answer = await self._ask("settle", authorization, signature, more, timeout_seconds)
        if answer.verdict is FacilitatorVerdict.YES and self.refusals:
            self.refusals.clear()
        return answer

    async def supported(self) -> HttpResponse:
        """Ask what it settles. Raises NoReplyError or UnusableKeyError."""
        return await self.http.send(
            self._with_token(HttpRequest("GET", f"{self.access.url}/supported"))
        )

    def _with_token(self, request: HttpRequest) -> HttpRequest:
        token = self.access.token(self.home, request.method, request.url, self.clock.now())
        bearer = {"authorization": f"Bearer {token}"} if token else {}
        return replace(request, headers={**request.headers, **bearer})

    async def _ask(
        self,
        verb: str,
        authorization: Authorization,
        signature: str,
        listing: dict[str, Any],
        seconds: float,
    ) -> FacilitatorResponse:
        # The signature is the same in both versions, so version 2 serves for all.
        asked = x402.terms(self.network, authorization.payee, authorization.amount)
        signed = x402.payload(authorization, signature)
        body = {
            "x402Version": 2,
            "paymentPayload": {"x402Version": 2, **listing, "accepted": asked, "payload": signed},
            "paymentRequirements": asked,
        }
        request = HttpRequest.posting(f"{self.access.url}/{verb}", body, timeout_seconds=seconds)
        try:
            request = self._with_token(request)
            answer = self._answer_in(await self.http.send(request), verb, request)
        except UnusableKeyError as error:
            answer = FacilitatorResponse(FacilitatorVerdict.NO, str(error), cause=RefusalCause.KEY)
        except NotConnectedError as error:
            return FacilitatorResponse(FacilitatorVerdict.TRY_AGAIN, str(error))
        except NoReplyError as error:
            return FacilitatorResponse(FacilitatorVerdict.UNKNOWN, str(error))
        if answer.cause and self.refusals:
            self.refusals.record(answer.cause, answer.reason)
        return answer

    def _answer_in(
        self, reply: HttpResponse, verb: str, request: HttpRequest
    ) -> FacilitatorResponse:
        said, (answer_key, code_key, words_key) = reply.json_object(), _FIELDS[verb]
        transaction = x402.transaction_hash(said.get("transaction"))
        if reply.ok and said.get(answer_key) is True:
            return FacilitatorResponse(FacilitatorVerdict.YES, transaction=transaction)
        # Coinbase's errors about the account have a shape of their own.
        code = str(said.get(code_key) or said.get("errorType") or "")[:200]
        words = next(
            filter(None, map(said.get, (words_key, "errorMessage", "error", "message"))), ""
        )
        reason = f"{code or f'HTTP {reply.status}'}: {words}".removesuffix(": ")
        # Servers quote the credentials that they reject.
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        for secret in filter(None, (token, *map(self.home.secret, self.access.variables))):
            reason = reason.replace(secret, "[key]")
        if reply.status == 503 and not said and self.access.operator is PAYAI:
            # The rate limit of its edge, which passes nothing on.
            verdict = FacilitatorVerdict.TRY_AGAIN
        else:
            verdict = _verdict(reply.status, code, denied=said.get(answer_key) is False)
        cause = cause_of(code, reply.status) if verdict is FacilitatorVerdict.NO else None
        return FacilitatorResponse(
            verdict, excerpt(reason, _MOST_REASON_CHARACTERS), transaction, cause
        )


def _verdict(status: int, code: str, *, denied: bool) -> FacilitatorVerdict:
    if status == 429:
        return FacilitatorVerdict.TRY_AGAIN
    if _STILL_UNKNOWN.search(code) or status >= 499 or status in (408, 409):
        return FacilitatorVerdict.UNKNOWN
    if _NOT_BEGUN.search(code):
        return FacilitatorVerdict.TRY_AGAIN
    return FacilitatorVerdict.NO if denied or status >= 300 else FacilitatorVerdict.UNKNOWN


def _shortened(listing: dict[str, Any]) -> dict[str, Any]:
    """Cut the description to what Coinbase takes, whether that counts characters or bytes."""
    resource = listing.get("resource", {})
    description = resource.get("description", "").encode()
    if len(description) <= _MOST_DESCRIPTION_BYTES:
        return listing
    cut = description[: _MOST_DESCRIPTION_BYTES - 3].decode(errors="ignore") + "..."
    return listing | {"resource": resource | {"description": cut}}
