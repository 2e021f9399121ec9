"""The official SDK's facilitator for the `exact` scheme, versions 1 and 2, behind HTTP."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from x402 import x402FacilitatorSync
from x402.mechanisms.evm.exact import facilitator as exact_v2
from x402.mechanisms.evm.exact.v1 import facilitator as exact_v1
from x402.mechanisms.evm.signer import FacilitatorEvmSigner
from x402.mechanisms.evm.v1.constants import V1_NETWORK_CHAIN_IDS
from x402.schemas import PaymentPayload, PaymentRequirements, SettleResponse, VerifyResponse
from x402.schemas.v1 import PaymentPayloadV1, PaymentRequirementsV1

from automaton.core.clock import Clock
from automaton.core.errors import InputError
from automaton.practice.http import parse_as, parse_object, read_body, reply
from automaton.wallet.networks import Network

_clock_in_use: ContextVar[Clock] = ContextVar("clock_in_use")
_Account = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{40}$")]
_Number = Annotated[str, Field(pattern=r"^[0-9]{1,78}$")]


class _Authorization(BaseModel):
    payer: _Account = Field(alias="from")
    to: _Account
    value: _Number
    valid_after: _Number = Field(alias="validAfter")
    valid_before: _Number = Field(alias="validBefore")
    nonce: str = Field(pattern=r"^0x[0-9a-fA-F]{64}$")


class _Signed(BaseModel, extra="forbid"):
    """The SDK takes these fields on trust. Others would make it look for Permit2."""

    signature: str = Field(pattern=r"^0x([0-9a-fA-F]{2})+$")
    authorization: _Authorization


@dataclass(frozen=True)
class Payment:
    payload: PaymentPayload | PaymentPayloadV1
    requirements: PaymentRequirements | PaymentRequirementsV1
    signed: _Signed

    @classmethod
    def parse(cls, payload: object, requirements: object) -> "Payment":
        version = payload.get("x402Version") if isinstance(payload, dict) else None
        if version not in (1, 2):
            raise InputError("paymentPayload must be an object whose x402Version is 1 or 2.")
        paid: PaymentPayload | PaymentPayloadV1
        asked: PaymentRequirements | PaymentRequirementsV1
        if version == 1:
            paid = parse_as(PaymentPayloadV1, payload, "paymentPayload")
            asked = parse_as(PaymentRequirementsV1, requirements, "paymentRequirements")
        else:
            paid = parse_as(PaymentPayload, payload, "paymentPayload")
            asked = parse_as(PaymentRequirements, requirements, "paymentRequirements")
        amount = asked.get_amount()
        if not (amount.isascii() and amount.isdigit() and len(amount) <= 78):
            raise InputError("The price in paymentRequirements must be whole atomic units.")
        return cls(paid, asked, parse_as(_Signed, paid.payload, "paymentPayload.payload"))


class Facilitator:
    """Works inside the event loop, a payment at a time: threads would only queue for the chain."""

    def __init__(self, signer: FacilitatorEvmSigner, clock: Clock, network: Network) -> None:
        _adapt_sdk(network)
        self._clock = clock
        self._network = network
        self._sdk = x402FacilitatorSync()
        self._sdk.register([network.caip2], exact_v2.ExactEvmScheme(signer))
        self._sdk.register_v1([network.name], exact_v1.ExactEvmSchemeV1(signer))
        self.routes = [
            Route("/facilitator/verify", self._serve_verify, methods=["POST"]),
            Route("/facilitator/settle", self._serve_settle, methods=["POST"]),
            Route("/facilitator/supported", self._serve_supported),
        ]

    def verify(self, payment: Payment) -> VerifyResponse:
        if reason := self._unsupported(payment):
            payer = payment.signed.authorization.payer
            return VerifyResponse(is_valid=False, invalid_reason=reason, payer=payer)
        with self._on_own_clock():
            return self._sdk.verify(payment.payload, payment.requirements)

    def settle(self, payment: Payment) -> SettleResponse:
        if reason := self._unsupported(payment):
            return SettleResponse(
                success=False,
                error_reason=reason,
                transaction="",
                network=payment.requirements.network,
                payer=payment.signed.authorization.payer,
            )
        with self._on_own_clock():
            return self._sdk.settle(payment.payload, payment.requirements)

    def _unsupported(self, payment: Payment) -> str | None:
        paid, asked, network = payment.payload, payment.requirements, self._network
        name = network.name if paid.x402_version == 1 else network.caip2
        if {paid.get_scheme(), asked.scheme} != {"exact"}:
            return "unsupported_scheme"
        if {paid.get_network(), asked.network} != {name}:
            return "invalid_network"
        if asked.asset.lower() != network.usdc.lower():
            return "invalid_payment_requirements"
        return None

    @contextmanager
    def _on_own_clock(self) -> Iterator[None]:
        previous = _clock_in_use.set(self._clock)
        try:
            yield
        finally:
            _clock_in_use.reset(previous)

    async def _serve_verify(self, request: Request) -> Response:
        return reply(to_wire(self.verify(await _payment_in(request))))

    async def _serve_settle(self, request: Request) -> Response:
        return reply(to_wire(self.settle(await _payment_in(request))))

    async def _serve_supported(self, _: Request) -> Response:
        return reply(to_wire(self._sdk.get_supported()))


def to_wire(message: BaseModel) -> dict[str, Any]:
    return message.model_dump(by_alias=True, exclude_none=True)


async def _payment_in(request: Request) -> Payment:
    body = parse_object(await read_body(request))
    return Payment.parse(body.get("paymentPayload"), body.get("paymentRequirements"))


def _adapt_sdk(network: Network) -> None:
    V1_NETWORK_CHAIN_IDS.setdefault(network.name, network.chain_id)
    # The SDK takes no clock, and would judge expiry by the wall while the chain follows ours.
    for scheme in (exact_v1, exact_v2):
        vars(scheme)["time"] = SimpleNamespace(time=_now)
    # A refused payment is reported to its sender, and is no warning for the terminal.
    logging.getLogger(exact_v2.__name__).setLevel(logging.ERROR)


def _now() -> float:
    clock = _clock_in_use.get(None)
    return clock.now() if clock else time.time()
