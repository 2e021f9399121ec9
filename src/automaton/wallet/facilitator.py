"""A service that submits authorizations and pays their gas. The books never rely on its word."""

from dataclasses import dataclass
from typing import Any

from automaton.core.home import Home
from automaton.core.http import Http, NoReplyError, Request, Response
from automaton.core.text import excerpt
from automaton.wallet import x402
from automaton.wallet.authorization import Authorization
from automaton.wallet.networks import Network

KEY_VARIABLE = "FACILITATOR_API_KEY"


@dataclass(frozen=True)
class Word:
    """What the facilitator says."""

    yes: bool | None
    """None if it gave no usable answer."""
    reason: str = ""
    transaction: str = ""


@dataclass(frozen=True)
class Facilitator:
    http: Http
    url: str
    network: Network
    home: Home

    async def verify(self, authorization: Authorization, signature: str) -> Word:
        return await self._ask("verify", "isValid", "invalidReason", authorization, signature, {})

    async def settle(
        self, authorization: Authorization, signature: str, listing: dict[str, Any] | None = None
    ) -> Word:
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
    ) -> Word:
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
        except NoReplyError as error:
            return Word(None, str(error))
        said = reply.json_object()
        if not isinstance(said.get(answer_key), bool):
            return Word(None, f"The facilitator answered HTTP {reply.status}.")
        reason, transaction = (str(said.get(name) or "") for name in (reason_key, "transaction"))
        return Word(said[answer_key], excerpt(reason, 120), excerpt(transaction, 66))
