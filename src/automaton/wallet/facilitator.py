"""Asks the service that submits authorizations and pays their gas.

The books never rely on its word.
"""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from automaton.core.clock import Clock
from automaton.core.home import Home
from automaton.core.http import Http, NoReplyError, NotConnectedError, Request, Response
from automaton.core.text import excerpt
from automaton.wallet import x402
from automaton.wallet.authorization import Authorization
from automaton.wallet.facilitator_keys import PAYAI, FacilitatorAccess, UnusableKeyError
from automaton.wallet.facilitator_refusals import RefusalCause, Refusals, cause_of
from automaton.wallet.networks import Network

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


class Verdict(Enum):
    YES = auto()
    NO = auto()
    TRY_AGAIN = auto()  # It surely did nothing.
    UNKNOWN = auto()  # It may have submitted the payment.


@dataclass(frozen=True)
class FacilitatorAnswer:
    verdict: Verdict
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

    async def verify(self, authorization: Authorization, signature: str) -> FacilitatorAnswer:
        return await self._ask("verify", authorization, signature, {}, _USUAL_SECONDS)

    async def settle(
        self,
        authorization: Authorization,
        signature: str,
        listing: dict[str, Any] | None = None,
        *,
        timeout_seconds: float = _USUAL_SECONDS,
    ) -> FacilitatorAnswer:
        """Have the payment submitted. Repeating that is safe, and PayAI may take 100 seconds.

        `listing` holds the `resource` and `extensions` by which a service is catalogued.
        """
        more = _shortened(listing or {})
        answer = await self._ask("settle", authorization, signature, more, timeout_seconds)
        if answer.verdict is Verdict.YES and self.refusals:
            self.refusals.clear()
        return answer

    async def supported(self) -> Response:
        """Ask what it settles. Raises NoReplyError or UnusableKeyError."""
        return await self.http.send(
            self._with_token(Request("GET", f"{self.access.url}/supported"))
        )

    def _with_token(self, request: Request) -> Request:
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
    ) -> FacilitatorAnswer:
        # The signature is the same in both versions, so version 2 serves for all.
        asked = x402.terms(self.network, authorization.payee, authorization.amount)
        signed = x402.payload(authorization, signature)
        body = {
            "x402Version": 2,
            "paymentPayload": {"x402Version": 2, **listing, "accepted": asked, "payload": signed},
            "paymentRequirements": asked,
        }
        request = Request.posting(f"{self.access.url}/{verb}", body, timeout_seconds=seconds)
        try:
            request = self._with_token(request)
            answer = self._answer_in(await self.http.send(request), verb, request)
        except UnusableKeyError as error:
            answer = FacilitatorAnswer(Verdict.NO, str(error), cause=RefusalCause.KEY)
        except NotConnectedError as error:
            return FacilitatorAnswer(Verdict.TRY_AGAIN, str(error))
        except NoReplyError as error:
            return FacilitatorAnswer(Verdict.UNKNOWN, str(error))
        if answer.cause and self.refusals:
            self.refusals.record(answer.cause, answer.reason)
        return answer

    def _answer_in(self, reply: Response, verb: str, request: Request) -> FacilitatorAnswer:
        said, (answer_key, code_key, words_key) = reply.json_object(), _FIELDS[verb]
        transaction = x402.transaction_hash(said.get("transaction"))
        if reply.ok and said.get(answer_key) is True:
            return FacilitatorAnswer(Verdict.YES, transaction=transaction)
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
            verdict = Verdict.TRY_AGAIN  # The rate limit of its edge, which passes nothing on.
        else:
            verdict = _verdict(reply.status, code, denied=said.get(answer_key) is False)
        cause = cause_of(code, reply.status) if verdict is Verdict.NO else None
        return FacilitatorAnswer(
            verdict, excerpt(reason, _MOST_REASON_CHARACTERS), transaction, cause
        )


def _verdict(status: int, code: str, *, denied: bool) -> Verdict:
    if status == 429:
        return Verdict.TRY_AGAIN
    if _STILL_UNKNOWN.search(code) or status >= 499 or status in (408, 409):
        return Verdict.UNKNOWN
    if _NOT_BEGUN.search(code):
        return Verdict.TRY_AGAIN
    return Verdict.NO if denied or status >= 300 else Verdict.UNKNOWN


def _shortened(listing: dict[str, Any]) -> dict[str, Any]:
    """Cut the description to what Coinbase takes, whether that counts characters or bytes."""
    resource = listing.get("resource", {})
    description = resource.get("description", "").encode()
    if len(description) <= _MOST_DESCRIPTION_BYTES:
        return listing
    cut = description[: _MOST_DESCRIPTION_BYTES - 3].decode(errors="ignore") + "..."
    return listing | {"resource": resource | {"description": cut}}
