"""Paying Conway in USDC, in its own dialect of x402."""

from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from automaton.core.approvals import Approval
from automaton.core.errors import AutomatonError
from automaton.core.fields import is_local
from automaton.core.http import HttpResponse
from automaton.core.text import json_object
from automaton.money import x402
from automaton.money.bank import Bank
from automaton.money.networks import Network
from automaton.money.payments import Payment, Spend
from automaton.money.purchases import require_same_terms

_STANDARD_NAMES = {
    "payToAddress": "payTo",
    "usdcAddress": "asset",
    "requiredDeadlineSeconds": "maxTimeoutSeconds",
}


def require_fit_money(bank: Bank, url: str) -> None:
    """Before anything is sent: play money must never become a real bill."""
    network = bank.wallet.connect().network
    if not network.real_money and not is_local(url):
        raise AutomatonError(
            f"USDC on {network.name} is play money, which buys nothing from Conway. "
            "Real money is `automaton config set network base`."
        )


def offer_in(reply: HttpResponse, network: Network) -> x402.Offer:
    header = reply.headers.get("x-payment-required", "")
    demand = json_object(header) or x402.decode(header) or x402.demand_in(reply)
    listed = demand.get("accepts")
    offers = [_standard(asked, network) for asked in listed] if isinstance(listed, list) else []
    return x402.choose_offer(HttpResponse(402, to_json(demand | {"accepts": offers})), network)


def authorize(bank: Bank, spend: Spend, offer: x402.Offer, approval: Approval | None) -> Payment:
    """`spend`, on the offer's terms."""
    network = bank.wallet.connect().network
    if approval:
        require_same_terms(approval, offer, network.name)
    number = approval.id if approval else None
    return bank.gate.authorize(
        replace(spend, amount=offer.amount, payee=offer.payee, approval=number),
        bank.wallet.signer(network),
        seconds=offer.seconds,
        envelope=offer.envelope,
    )


def _standard(asked: object, network: Network) -> dict[str, Any]:
    if not isinstance(asked, dict):
        return {}
    return {"asset": network.usdc} | {_STANDARD_NAMES.get(k, str(k)): v for k, v in asked.items()}
