"""Reads a buyer's payment, and checks all that can be checked without asking anyone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from automaton.core.address import Address, parse_address
from automaton.core.clock import HOUR
from automaton.core.errors import InputError
from automaton.core.money import Usd
from automaton.wallet import x402
from automaton.wallet.authorization import Authorization

_LEAST_SECONDS_LEFT = 6


@dataclass(frozen=True)
class Tender:
    version: int
    authorization: Authorization
    signature: str
    identifier: str | None


def read_tender(headers: Mapping[str, str]) -> Tender | None:
    version = next((v for v, name in x402.PAYMENT_HEADERS.items() if name in headers), None)
    if version is None:
        return None
    payment = x402.decode(headers[x402.PAYMENT_HEADERS[version]])
    fields = _part(_part(payment, "payload"), "authorization")
    if not fields:
        raise InputError("The payment is not base64 of JSON with payload.authorization.")

    def number(name: str) -> int:
        return int(_matching(fields, name, r"[0-9]{1,18}"))

    authorization = Authorization(
        payer=parse_address(str(fields.get("from"))),
        payee=parse_address(str(fields.get("to"))),
        amount=Usd(number("value")),
        valid_after=number("validAfter"),
        valid_before=number("validBefore"),
        nonce=_matching(fields, "nonce", r"0x[0-9a-fA-F]{64}").lower(),
    )
    signature = _matching(payment["payload"], "signature", r"0x([0-9a-fA-F]{2}){1,6000}").lower()
    info = _part(_part(_part(payment, "extensions"), "payment-identifier"), "info")
    identifier = _matching(info, "id", r"[A-Za-z0-9_-]{16,128}") if "id" in info else None
    return Tender(version, authorization, signature, identifier)


def objection(tender: Tender, seller: Address, price: Usd, now: float) -> str:
    """Why the payment cannot be accepted, by x402's error codes. Empty if it can.

    The signature is left to the facilitator: a contract wallet's can have any form.
    """
    signed, prefix = tender.authorization, "invalid_exact_evm_payload_"
    if signed.payee != seller or signed.payer == seller:
        return f"{prefix}recipient_mismatch"
    if signed.amount != price:
        return f"{prefix}authorization_value_mismatch"
    if signed.valid_after > now:
        return f"{prefix}authorization_valid_after"
    # One that stays valid for long would have to be watched for as long.
    if not now + _LEAST_SECONDS_LEFT <= signed.valid_before <= now + HOUR:
        return f"{prefix}authorization_valid_before"
    return ""


def _part(whole: dict[str, Any], name: str) -> dict[str, Any]:
    part = whole.get(name)
    return part if isinstance(part, dict) else {}


def _matching(fields: dict[str, Any], name: str, pattern: str) -> str:
    if not re.fullmatch(pattern, text := str(fields.get(name))):
        raise InputError(f"The payment's {name} is missing or malformed.")
    return text
