"""Reads and writes x402's messages, versions 1 and 2, scheme `exact`."""

import base64
import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from automaton.core.clock import DAY, span
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address, parse_address
from automaton.core.http import HttpResponse
from automaton.core.text import excerpt, json_object
from automaton.core.usd import Usd
from automaton.money.networks import Network
from automaton.money.signing import USUAL_VALIDITY_SECONDS, Authorization

DEMAND_HEADER = "payment-required"
PAYMENT_HEADERS = {1: "x-payment", 2: "payment-signature"}
RECEIPT_HEADERS = {1: "x-payment-response", 2: "payment-response"}
LEAST_PAYMENT = Usd.parse("0.001")
"""Facilitators on Base settle nothing smaller."""
_MOST_OFFERS = 50


class OfferError(AutomatonError):
    """The seller offers no way to pay that this wallet will sign."""


@dataclass(frozen=True)
class Offer:
    payee: Address
    amount: Usd
    seconds: int
    envelope: dict[str, Any]
    """The payment as the seller expects it, but for its `payload`."""


def encode(value: object) -> str:
    return base64.b64encode(to_json(value)).decode()


def decode(header: str) -> dict[str, Any]:
    """Read a JSON object from base64 in either alphabet. Empty if it is anything else."""
    try:
        return json_object(base64.urlsafe_b64decode(header + "=="))
    except ValueError:
        return {}


def terms(
    network: Network, payee: Address, amount: Usd, seconds: int = USUAL_VALIDITY_SECONDS
) -> dict[str, Any]:
    """Build what a seller asks for, in version 2."""
    return {
        "scheme": "exact",
        "network": network.caip2,
        "amount": str(amount.micros),
        "asset": network.usdc,
        "payTo": payee,
        "maxTimeoutSeconds": seconds,
        "extra": {"name": network.usdc_name, "version": network.usdc_version},
    }


def payload(authorization: Authorization, signature: str) -> dict[str, Any]:
    fields = {
        "from": authorization.payer,
        "to": authorization.payee,
        "value": str(authorization.amount.micros),
        "validAfter": str(authorization.valid_after),
        "validBefore": str(authorization.valid_before),
        "nonce": authorization.nonce,
    }
    return {"signature": signature, "authorization": fields}


def payment_header(
    envelope: dict[str, Any], authorization: Authorization, signature: str
) -> dict[str, str]:
    name = PAYMENT_HEADERS[2 if "accepted" in envelope else 1]
    return {name: encode(envelope | {"payload": payload(authorization, signature)})}


def demand_in(reply: HttpResponse) -> dict[str, Any]:
    return decode(reply.headers.get(DEMAND_HEADER, "")) or reply.json_object()


def transaction_hash(claimed: object) -> str:
    """Give it if it has the form of one, and else nothing."""
    return str(claimed) if re.fullmatch(r"0x[0-9a-fA-F]{64}", str(claimed)) else ""


def transaction_in(reply: HttpResponse) -> str:
    """Give the transaction that a seller's receipt names, if it names one."""
    receipts = (decode(reply.headers.get(name, "")) for name in RECEIPT_HEADERS.values())
    return max(transaction_hash(receipt.get("transaction")) for receipt in receipts)


def choose_offer(reply: HttpResponse, network: Network) -> Offer:
    """Choose the cheapest acceptable offer in a 402 reply."""
    demand = demand_in(reply)
    listed = demand.get("accepts")
    offers, objections = [], []
    for asked in listed[:_MOST_OFFERS] if isinstance(listed, list) else ():
        try:
            offers.append(_read_offer(asked if isinstance(asked, dict) else {}, demand, network))
        except AutomatonError as error:
            objections.append(str(error))
    if not offers:
        why = " ".join(list(dict.fromkeys(objections))[:3]) or "Its 402 reply holds no x402 offer."
        raise OfferError(f"Nothing was signed for this seller. {why}")
    return min(offers, key=lambda offer: offer.amount)


def _read_offer(asked: dict[str, Any], demand: dict[str, Any], network: Network) -> Offer:
    def shown(key: str) -> str:
        return excerpt(str(asked.get(key)), 60)

    extra = asked.get("extra")
    extra = extra if isinstance(extra, dict) else {}
    if asked.get("scheme") != "exact" or extra.get("assetTransferMethod", "eip3009") != "eip3009":
        raise OfferError(f"It asks for scheme {shown('scheme')}, and not exact over EIP-3009.")
    if asked.get("network") not in (network.name, network.caip2):
        raise OfferError(f"It asks to be paid on {shown('network')}, not on {network.caip2}.")
    if str(asked.get("asset")).lower() != network.usdc.lower():
        raise OfferError(
            f"It asks for the token {shown('asset')}, which is not this wallet's USDC."
        )
    # The shape decides, since some servers put a 2 on a version 1 offer.
    price_key = "amount" if "amount" in asked else "maxAmountRequired"
    if not re.fullmatch(r"0{0,80}[1-9][0-9]{0,14}", str(asked.get(price_key))):
        raise OfferError(f"Its price {shown(price_key)} is not a whole number of atomic units.")
    seconds = asked.get("maxTimeoutSeconds", USUAL_VALIDITY_SECONDS)
    if not isinstance(seconds, int) or seconds <= 0:
        raise OfferError(f"Its expiry {shown('maxTimeoutSeconds')} is not a number of seconds.")
    if seconds > DAY:
        raise OfferError(f"It wants a signature with an expiry of {span(min(seconds, 10**12))}.")
    if price_key == "amount":
        echoed = {key: demand[key] for key in ("resource", "extensions") if demand.get(key)}
        envelope = {"x402Version": 2, **echoed, "accepted": asked}
    else:
        version = demand.get("x402Version", 1)
        envelope = {"x402Version": version, "scheme": "exact", "network": asked["network"]}
    payee = parse_address(str(asked.get("payTo")))
    return Offer(payee, Usd(int(asked[price_key])), seconds, envelope)
