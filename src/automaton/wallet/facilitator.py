"""A service that submits authorizations and pays their gas. The books never rely on its word."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from automaton.core.home import Home
from automaton.core.http import Http, NoReplyError, NotConnectedError, Request, Response
from automaton.core.text import excerpt
from automaton.wallet import x402
from automaton.wallet.authorization import Authorization
from automaton.wallet.networks import Network

KEY_VARIABLE = "FACILITATOR_API_KEY"


_STILL_UNKNOWN = ("settlement_pending", "duplicate_settlement")


class Verdict(Enum):
    YES = auto()
    NO = auto()
    TRY_AGAIN = auto()  # It surely did nothing.
    UNKNOWN = auto()  # It may have submitted the payment.


@dataclass(frozen=True)
class FacilitatorAnswer:
    verdict: Verdict
    reason: str = ""
    transaction: str = ""


@dataclass(frozen=True)
class Facilitator:
    http: Http
    url: str
    network: Network
    home: Home

    async def verify(self, authorization: Authorization, signature: str) -> FacilitatorAnswer:
        return await self._ask("verify", "isValid", "invalidReason", authorization, signature, {})

    async def settle(
        self, authorization: Authorization, signature: str, listing: dict[str, Any] | None = None
    ) -> FacilitatorAnswer:
        """`listing` holds the `resource` and `extensions` by which a service is catalogued."""
        more = listing or {}
        return await self._ask("settle", "success", "errorReason", authorization, signature, more)

    async def supported(self) -> Response:
        return await self.http.send(Request("GET", f"{self.url}/supported", b"", self._headers()))

    def _headers(self) -> dict[str, str]:
        key = self.home.secret(KEY_VARIABLE)
        return {"authorization": f"Bearer {key}"} if key else {}

    async def _ask(
        self,
        verb: str,
        answer_key: str,
        reason_key: str,
        authorization: Authorization,
        signature: str,
        listing: dict[str, Any],
    ) -> FacilitatorAnswer:
        # The signature is the same in both versions, so version 2 serves for all.
        asked = x402.terms(self.network, authorization.payee, authorization.amount)
        signed = x402.payload(authorization, signature)
        body = {
            "x402Version": 2,
            "paymentPayload": {"x402Version": 2, **listing, "accepted": asked, "payload": signed},
            "paymentRequirements": asked,
        }
        try:
            reply = await self.http.send(
                Request.posting(f"{self.url}/{verb}", body, headers=self._headers())
            )
        except NotConnectedError as error:
            return FacilitatorAnswer(Verdict.TRY_AGAIN, str(error))
        except NoReplyError as error:
            return FacilitatorAnswer(Verdict.UNKNOWN, str(error))
        return _answer_in(reply, answer_key, reason_key)


def _answer_in(reply: Response, answer_key: str, reason_key: str) -> FacilitatorAnswer:
    said = reply.json_object()
    code = str(said.get(reason_key) or said.get("errorType") or "")
    if said.get(answer_key) is True:
        verdict = Verdict.YES
    elif reply.status == 429:
        verdict = Verdict.TRY_AGAIN
    elif code in _STILL_UNKNOWN or reply.status >= 500 or reply.status == 408:
        verdict = Verdict.UNKNOWN
    else:
        refused = said.get(answer_key) is False or reply.status >= 400
        verdict = Verdict.NO if refused else Verdict.UNKNOWN
    reason = code or ("" if verdict is Verdict.YES else f"HTTP {reply.status}")
    transaction = str(said.get("transaction") or "")
    return FacilitatorAnswer(verdict, excerpt(reason, 120), excerpt(transaction, 66))
