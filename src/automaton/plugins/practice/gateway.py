"""Sells chat completions, call by call, over x402 version 2."""

import asyncio
import base64
import json
from typing import Any
from weakref import WeakValueDictionary

from eth_hash.auto import keccak
from genai_prices import Usage, calc_price
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from automaton.core.clock import Clock, utc
from automaton.core.errors import InputError
from automaton.core.fields import parse_address
from automaton.core.usd import Usd
from automaton.money import x402
from automaton.money.networks import Network
from automaton.plugins.practice.answers import Answer, estimate_tokens
from automaton.plugins.practice.facilitator import PracticeFacilitator, SubmittedPayment, to_wire
from automaton.plugins.practice.http import failure, parse_as, parse_object, read_body, reply
from automaton.plugins.practice.store import NetworkStore

_FLOOR = Usd.parse("0.001")
_USUAL_MAX_TOKENS = 1024

_SALES_KEPT = 1000


class _Chat(BaseModel, strict=True):
    model: str = Field(min_length=1, max_length=200)
    messages: list[dict[str, Any]] = Field(min_length=1)
    tools: list[Any] | None = None
    max_tokens: int | None = Field(None, gt=0, le=10**7)
    max_completion_tokens: int | None = Field(None, gt=0, le=10**7)
    stream: bool | None = None


def quote(request: dict[str, Any], priced_at: float) -> Usd:
    """Price a request: its input and a tenth of its longest output, at list price."""
    chat = parse_as(_Chat, request, "request")
    if chat.stream:
        raise InputError("The practice gateway does not stream. Leave out `stream`.")
    longest = chat.max_completion_tokens or chat.max_tokens or _USUAL_MAX_TOKENS
    usage = Usage(
        input_tokens=estimate_tokens([chat.messages, chat.tools or []]), output_tokens=longest // 10
    )
    vendor, _, name = chat.model.rpartition("/")
    for provider in (vendor, None) if vendor else (None,):
        try:
            listed = calc_price(
                usage, name, provider_id=provider, genai_request_timestamp=utc(priced_at)
            )
        except LookupError:
            continue
        return max(_FLOOR, Usd.nearest(listed.total_price))
    return _FLOOR


class PracticeGateway:
    def __init__(
        self,
        store: NetworkStore,
        facilitator: PracticeFacilitator,
        clock: Clock,
        network: Network,
        answer: Answer,
    ) -> None:
        self.address = parse_address(f"0x{store.secret('gateway address')[:20].hex()}")
        self._store = store
        self._facilitator = facilitator
        self._network = network
        self._answer = answer
        # Some list prices change with the hour, and a quote must hold until it is paid.
        self._priced_at = clock.now()
        self._in_progress: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

    async def serve(self, request: Request) -> Response:
        chat = parse_object(await read_body(request))
        price = quote(chat, self._priced_at)
        if not (header := request.headers.get("payment-signature")):
            return self._demand(request, price, "Payment is required.")
        payment = SubmittedPayment.parse(_from_header(header), self._offer(price))
        # With the signature in it, only whoever holds the payment can collect its answer.
        sale = keccak(payment.signed.model_dump_json().lower().encode())
        asked = keccak(json.dumps(chat, sort_keys=True).encode())
        async with self._in_progress.setdefault(sale, asyncio.Lock()):
            receipt = self._charge(payment, sale, asked)
            headers = {"PAYMENT-RESPONSE": x402.encode(receipt)}
            if not receipt["success"]:
                return self._demand(request, price, receipt["errorReason"], headers)
            await self._facilitator.until_mined(receipt["transaction"])
            return await self._deliver(chat, sale, asked, headers)

    def _charge(self, payment: SubmittedPayment, sale: bytes, asked: bytes) -> dict[str, Any]:
        """Settle and record the sale in one transaction, so that a crash cannot split them."""
        with self._store.transaction():
            if row := self._store.row("SELECT receipt FROM gateway_sales WHERE payment = ?", sale):
                return dict(json.loads(row[0]))
            receipt = to_wire(self._facilitator.settle(payment))
            if receipt["success"]:
                record = "INSERT INTO gateway_sales (payment, request, receipt) VALUES (?, ?, ?)"
                self._store.run(record, sale, asked, json.dumps(receipt))
                prune = "DELETE FROM gateway_sales WHERE id <= last_insert_rowid() - ?"
                self._store.run(prune, _SALES_KEPT)
            return receipt

    async def _deliver(
        self, chat: dict[str, Any], sale: bytes, asked: bytes, headers: dict[str, str]
    ) -> Response:
        paid_for, stored = self._store.row(
            "SELECT request, answer FROM gateway_sales WHERE payment = ?", sale
        )
        if paid_for != asked:
            return failure("This payment bought the answer to another request.", 409)
        if stored:
            return reply(json.loads(stored), headers=headers)
        try:
            completion = await self._answer(chat)
        # Whatever went wrong, the buyer has paid and is owed the receipt.
        except Exception as error:
            advice = "Send the same payment again to retry at no charge."
            return failure(f"The model failed. {advice} Cause: {error}", 502, headers)
        keep = "UPDATE gateway_sales SET answer = ? WHERE payment = ?"
        self._store.run(keep, json.dumps(completion), sale)
        return reply(completion, headers=headers)

    def _offer(self, price: Usd) -> dict[str, Any]:
        return x402.terms(self._network, self.address, price)

    def _demand(
        self, request: Request, price: Usd, reason: str, headers: dict[str, str] | None = None
    ) -> Response:
        demand = {
            "x402Version": 2,
            "error": reason,
            "resource": {
                "url": str(request.url),
                "description": "One chat completion",
                "mimeType": "application/json",
            },
            "accepts": [self._offer(price)],
        }
        return reply(demand, 402, {"PAYMENT-REQUIRED": x402.encode(demand)} | (headers or {}))


def _from_header(header: str) -> dict[str, Any]:
    try:
        text = base64.b64decode(header, validate=True)
    except ValueError:
        raise InputError("PAYMENT-SIGNATURE is not base64.") from None
    payload = parse_object(text, "PAYMENT-SIGNATURE")
    if payload.get("x402Version") != 2:
        raise InputError("PAYMENT-SIGNATURE must hold a payment whose x402Version is 2.")
    return payload
