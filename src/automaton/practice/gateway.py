"""Chat completions, paid for call by call over x402 version 2."""

import asyncio
import base64
import json
from typing import Any
from weakref import WeakValueDictionary

from eth_hash.auto import keccak
from starlette.requests import Request
from starlette.responses import Response

from automaton.core.address import parse_address
from automaton.core.clock import Clock
from automaton.core.errors import InputError
from automaton.core.money import Usd
from automaton.practice.answers import Answer
from automaton.practice.facilitator import Facilitator, Payment, to_wire
from automaton.practice.http import failure, parse_object, read_body, reply
from automaton.practice.quotes import quote
from automaton.practice.store import Store
from automaton.wallet import x402
from automaton.wallet.networks import Network

_SALES_KEPT = 1000


class Gateway:
    def __init__(
        self, store: Store, facilitator: Facilitator, clock: Clock, network: Network, answer: Answer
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
        payment = Payment.parse(_from_header(header), self._offer(price))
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

    def _charge(self, payment: Payment, sale: bytes, asked: bytes) -> dict[str, Any]:
        """The payment and the record of the sale are one transaction, so a crash splits neither."""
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
