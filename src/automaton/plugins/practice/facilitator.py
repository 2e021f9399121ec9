"""Serves the official SDK's facilitator for the `exact` scheme, versions 1 and 2, over HTTP."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, Any

from eth_abi.abi import decode
from eth_typing import ABIFunction
from eth_utils.abi import get_abi_input_types, get_abi_output_types
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from x402 import x402FacilitatorSync
from x402.mechanisms.evm.constants import BALANCE_OF_ABI, MULTICALL3_ADDRESS
from x402.mechanisms.evm.exact import facilitator as exact_v2
from x402.mechanisms.evm.exact.v1 import facilitator as exact_v1
from x402.mechanisms.evm.signer import FacilitatorEvmSigner
from x402.mechanisms.evm.types import TransactionReceipt
from x402.mechanisms.evm.v1.constants import V1_NETWORK_CHAIN_IDS
from x402.mechanisms.evm.verify import verify_typed_data_strict
from x402.schemas import PaymentPayload, PaymentRequirements, SettleResponse, VerifyResponse
from x402.schemas.v1 import PaymentPayloadV1, PaymentRequirementsV1

from automaton.core.clock import Clock
from automaton.core.errors import InputError
from automaton.core.fields import parse_address
from automaton.core.usd import ZERO, Usd
from automaton.money.networks import Network
from automaton.plugins.practice import wire
from automaton.plugins.practice.chain import PracticeChain, calldata
from automaton.plugins.practice.evm import EvmCall, TransactionRefusedError
from automaton.plugins.practice.http import parse_as, parse_object, read_body, reply

_clock_in_use: ContextVar[Clock] = ContextVar("clock_in_use")
# Coinbase words its own errors apart from a payment's, and gives them no `success` or `isValid`.
_SERVICE_ERRORS = {
    400: "invalid_request",
    401: "unauthorized",
    402: "payment_method_required",
    429: "rate_limit_exceeded",
    502: "bad_gateway",
    503: "service_unavailable",
}
_Account = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{40}$")]
_Number = Annotated[str, Field(pattern=r"^[0-9]{1,78}$")]


class ChainSigner:
    """Implements the SDK's `FacilitatorEvmSigner`."""

    def __init__(self, chain: PracticeChain) -> None:
        self._chain = chain

    def get_addresses(self) -> list[str]:
        return [parse_address(wire.data(self._chain.operator))]

    def get_chain_id(self) -> int:
        return self._chain.network.chain_id

    def get_code(self, address: str) -> bytes:
        return self._chain.state(self._chain.next_block()).get_code(wire.read_account(address))

    def get_balance(self, address: str, token_address: str) -> int:
        return int(self.read_contract(token_address, BALANCE_OF_ABI, "balanceOf", address))

    def verify_typed_data(self, *arguments: Any, **named: Any) -> bool:
        return verify_typed_data_strict(self, *arguments, **named)

    def read_contract(self, address: str, abi: list[Any], function_name: str, *args: Any) -> Any:
        # The SDK finds out why a payment fails through Multicall3, which this chain lacks.
        if (address, function_name) == (MULTICALL3_ADDRESS, "tryAggregate"):
            return [self._attempt(target, data) for target, data in args[1]]
        function = _function(abi, function_name)
        output = self._call(address, _calldata(function, args))
        values = decode(get_abi_output_types(function), output)
        return values[0] if len(values) == 1 else values

    def write_contract(
        self,
        address: str,
        abi: list[Any],
        function_name: str,
        *args: Any,
        data_suffix: str | None = None,
    ) -> str:
        suffix = bytes.fromhex((data_suffix or "").removeprefix("0x"))
        data = _calldata(_function(abi, function_name), args)
        return self.send_transaction(address, data + suffix)

    def send_transaction(self, to: str, data: bytes) -> str:
        return wire.data(self._chain.transact(wire.read_account(to), data).hash)

    def wait_for_transaction_receipt(self, tx_hash: str) -> TransactionReceipt:
        history = self._chain.history
        mined = history.transaction(wire.read_bytes(tx_hash))
        assert mined, "A transaction has run before its hash is given out."
        logs = [wire.log(history, entry) for entry in history.logs_of(mined)]
        return TransactionReceipt(
            status=int(mined.succeeded), block_number=mined.block, tx_hash=tx_hash, logs=logs
        )

    def _call(self, address: str, data: bytes) -> bytes:
        call = EvmCall(wire.read_account(address), data, sender=self._chain.operator)
        return self._chain.call(call, self._chain.next_block())

    def _attempt(self, address: str, data: bytes) -> tuple[bool, bytes]:
        try:
            return True, self._call(address, data)
        except TransactionRefusedError:
            return False, b""


def _function(abi: list[ABIFunction], name: str) -> ABIFunction:
    return next(entry for entry in abi if entry.get("name") == name)


def _calldata(function: ABIFunction, arguments: tuple[object, ...]) -> bytes:
    return calldata(function["name"], get_abi_input_types(function), arguments)


class _Authorization(BaseModel):
    payer: _Account = Field(alias="from")
    to: _Account
    value: _Number
    valid_after: _Number = Field(alias="validAfter")
    valid_before: _Number = Field(alias="validBefore")
    nonce: str = Field(pattern=r"^0x[0-9a-fA-F]{64}$")


class _SignedAuthorization(BaseModel, extra="forbid"):
    """Checks the fields that the SDK takes on trust. Others would make it look for Permit2."""

    signature: str = Field(pattern=r"^0x([0-9a-fA-F]{2})+$")
    authorization: _Authorization


@dataclass(frozen=True)
class SubmittedPayment:
    payload: PaymentPayload | PaymentPayloadV1
    requirements: PaymentRequirements | PaymentRequirementsV1
    signed: _SignedAuthorization

    @classmethod
    def parse(cls, payload: object, requirements: object) -> "SubmittedPayment":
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
        return cls(
            paid, asked, parse_as(_SignedAuthorization, paid.payload, "paymentPayload.payload")
        )

    @property
    def key(self) -> tuple[str, str]:
        return self.signed.authorization.payer.lower(), self.signed.authorization.nonce.lower()

    @property
    def description(self) -> str:
        if isinstance(self.requirements, PaymentRequirementsV1):
            return self.requirements.description or ""
        resource = self.payload.resource if isinstance(self.payload, PaymentPayload) else None
        return (resource.description if resource else None) or ""

    def invalid(self, reason: str) -> VerifyResponse:
        payer = self.signed.authorization.payer
        return VerifyResponse(is_valid=False, invalid_reason=reason, payer=payer)

    def unsettled(self, reason: str, transaction: str = "") -> SettleResponse:
        return SettleResponse(
            success=False,
            error_reason=reason,
            transaction=transaction,
            network=self.requirements.network,
            payer=self.signed.authorization.payer,
        )


@dataclass(frozen=True)
class InjectedFault:
    """Replaces one answer of the facilitator."""

    answer: str | int
    """A reason such as `settlement_pending`, or an HTTP status such as 429."""
    submits: bool = False
    """Whether the payment goes to the chain all the same."""


@dataclass
class FacilitatorConditions:
    """Holds a facilitator's limits and faults, which may change while it runs."""

    least_payment: Usd = ZERO
    longest_description: int | None = None
    faults: dict[str, deque[InjectedFault]] = field(
        default_factory=lambda: {"verify": deque(), "settle": deque()}
    )
    requests: Counter[str] = field(default_factory=Counter)
    """Of `verify` and of `settle`."""

    @classmethod
    def like_base(cls) -> "FacilitatorConditions":
        """Give the limits of Coinbase's facilitator."""
        return cls(Usd.parse("0.001"), longest_description=500)

    def answer_next(
        self, answer: str | int, *, to: str = "settle", times: int = 1, submits: bool = False
    ) -> None:
        self.faults[to].extend([InjectedFault(answer, submits)] * times)

    def take_fault(self, verb: str) -> InjectedFault | None:
        self.requests[verb] += 1
        return self.faults[verb].popleft() if self.faults[verb] else None


class PracticeFacilitator:
    """Works inside the event loop, a payment at a time: threads would only queue for the chain."""

    def __init__(
        self,
        signer: FacilitatorEvmSigner,
        clock: Clock,
        network: Network,
        conditions: FacilitatorConditions | None = None,
        seconds_until_mined: Callable[[str], float] = lambda _: 0,
        on_settled: Callable[[SubmittedPayment], None] = lambda _: None,
    ) -> None:
        _adapt_sdk(network)
        self._conditions = conditions or FacilitatorConditions()
        self._seconds_until_mined = seconds_until_mined
        self._on_settled = on_settled
        self._awaited: set[tuple[str, str]] = set()
        self._unreported: dict[str, SettleResponse] = {}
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

    def verify(self, payment: SubmittedPayment) -> VerifyResponse:
        if reason := self._unsupported(payment):
            return payment.invalid(reason)
        with self._on_own_clock():
            return self._sdk.verify(payment.payload, payment.requirements)

    def settle(self, payment: SubmittedPayment) -> SettleResponse:
        """Submit the payment. Tell nobody of a success before `until_mined` returns."""
        if reason := self._unsupported(payment):
            return payment.unsettled(reason)
        with self._on_own_clock():
            outcome = self._sdk.settle(payment.payload, payment.requirements)
        if outcome.success:
            self._on_settled(payment)
        return outcome

    async def until_mined(self, transaction: str) -> None:
        # On a manual clock, this lets the requests that have come meanwhile share the block.
        await asyncio.sleep(0)
        while seconds := self._seconds_until_mined(transaction):
            await self._clock.sleep(seconds)

    def _unsupported(self, payment: SubmittedPayment) -> str | None:
        paid, asked, network = payment.payload, payment.requirements, self._network
        name = network.name if paid.x402_version == 1 else network.caip2
        if {paid.get_scheme(), asked.scheme} != {"exact"}:
            return "unsupported_scheme"
        if {paid.get_network(), asked.network} != {name}:
            return "invalid_network"
        if asked.asset.lower() != network.usdc.lower():
            return "invalid_payment_requirements"
        if int(asked.get_amount()) < self._conditions.least_payment.micros:
            return "amount_too_low"
        if payment.signed.authorization.payer.lower() == asked.pay_to.lower():
            return "self_send_not_allowed"
        return None

    @contextmanager
    def _on_own_clock(self) -> Iterator[None]:
        previous = _clock_in_use.set(self._clock)
        try:
            yield
        finally:
            _clock_in_use.reset(previous)

    async def _serve_verify(self, request: Request) -> Response:
        payment = await _payment_in(request)
        if fault := self._conditions.take_fault("verify"):
            return _service_error(fault.answer) or _verdict(payment.invalid(str(fault.answer)))
        return self._refuse_description(payment) or _verdict(self.verify(payment))

    async def _serve_settle(self, request: Request) -> Response:
        payment = await _payment_in(request)
        if fault := self._conditions.take_fault("settle"):
            transaction = ""
            if fault.submits and (outcome := self._submit_once(payment)).success:
                self._unreported[payment.signed.signature] = outcome
                transaction = outcome.transaction
            unsettled = payment.unsettled(str(fault.answer), transaction)
            return _service_error(fault.answer) or _verdict(unsettled)
        if refusal := self._refuse_description(payment):
            return refusal
        if payment.key in self._awaited:
            return _verdict(payment.unsettled("duplicate_settlement"))
        outcome = self._submit_once(payment)
        if outcome.success:
            self._awaited.add(payment.key)
            try:
                await self.until_mined(outcome.transaction)
            finally:
                self._awaited.remove(payment.key)
        return _verdict(outcome)

    def _submit_once(self, payment: SubmittedPayment) -> SettleResponse:
        """Settle, unless this is the retry of a payment whose outcome was never reported."""
        return self._unreported.pop(payment.signed.signature, None) or self.settle(payment)

    def _refuse_description(self, payment: SubmittedPayment) -> Response | None:
        longest = self._conditions.longest_description
        if longest is None or len(payment.description) <= longest:
            return None
        return _service_error(400, f"resource.description: maximum string length is {longest}")

    async def _serve_supported(self, _: Request) -> Response:
        return reply(to_wire(self._sdk.get_supported()))


def to_wire(message: BaseModel) -> dict[str, Any]:
    return message.model_dump(by_alias=True, exclude_none=True)


def _verdict(message: VerifyResponse | SettleResponse) -> Response:
    said = to_wire(message)
    return reply(said, 400 if "amount_too_low" in said.values() else 200)


def _service_error(answer: str | int, message: str = "") -> Response | None:
    """Word an HTTP status or an `errorType` as Coinbase does. A payment's reason gives None."""
    statuses = {kind: status for status, kind in _SERVICE_ERRORS.items()}
    status = answer if isinstance(answer, int) else statuses.get(answer)
    if status is None:
        return None
    kind = _SERVICE_ERRORS.get(status, "internal_server_error")
    return reply({"errorType": kind, "errorMessage": message or kind.replace("_", " ")}, status)


async def _payment_in(request: Request) -> SubmittedPayment:
    body = parse_object(await read_body(request))
    return SubmittedPayment.parse(body.get("paymentPayload"), body.get("paymentRequirements"))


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
