"""Pays Conway: with credits, or with USDC in its own dialect of x402."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic_core import to_json

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.fields import is_local
from automaton.core.http import HttpResponse
from automaton.core.inbox import Reason
from automaton.core.text import json_object
from automaton.core.usd import Usd
from automaton.money import x402
from automaton.money.bank import Bank
from automaton.money.networks import Network
from automaton.money.payments import Payment, PaymentState, Spend
from automaton.money.purchases import require_same_terms
from automaton.plugins.conway.api import had_no_effect
from automaton.plugins.conway.purse import CREDITS

_MIGRATIONS = [
    """
    CREATE TABLE conway_purchases (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        intent TEXT NOT NULL UNIQUE,
        hold INTEGER NOT NULL,
        state TEXT NOT NULL
    );
    """
]
# Longer than any request is waited for.
_WAIT_SECONDS = 5 * MINUTE
_NEARLY_ALL = Decimal("0.9")
# Conway's names for the fields of an x402 offer, with the standard ones.
_STANDARD_NAMES = {
    "payToAddress": "payTo",
    "usdcAddress": "asset",
    "requiredDeadlineSeconds": "maxTimeoutSeconds",
}


@dataclass(frozen=True)
class CreditPurchase:
    id: int
    at: float
    hold: int
    state: PaymentState


class CreditPurchases:
    """Stores each purchase with credits before it is sent, since none is safe to repeat.

    It is kept until whoever asked knows that it went through, or for a day.
    """

    def __init__(self, core: Core, bank: Bank) -> None:
        core.database.migrate("conway_purchases", _MIGRATIONS)
        self._core = core
        self._database = core.database
        self._bank = bank
        self._holds = bank.gate.funds.holds

    @property
    def open(self) -> CreditPurchase | None:
        return self._find("state = ?", PaymentState.OPEN)

    def went_through(self, idempotency_key: str) -> bool:
        return bool(self._find("state = ? AND intent = ?", PaymentState.SETTLED, idempotency_key))

    def require_none_open(self) -> None:
        if earlier := self.open:
            raise self._unknown(earlier, "Nothing more is bought until then.")

    async def make(
        self, spend: Spend, approval: Approval | None, act: Callable[[], Awaitable[object]]
    ) -> None:
        """Hold the price, act, and post or void. An unknown outcome leaves it held."""
        assert spend.idempotency_key
        if approval and spend.amount > Usd.parse(approval.terms.get("amount", "0")):
            raise AutomatonError(f"The price has risen to {spend.amount}. Nothing was bought.")
        purse = CREDITS.account(self._core.settings)
        spend = replace(spend, credits=purse, approval=approval.id if approval else None)
        purchase = await self._bank.permitted(partial(self._begin, spend))
        try:
            await act()
        except AutomatonError as error:
            if had_no_effect(error):
                self._end(purchase, paid=False)
                raise
            if self.open == purchase:
                raise self._unknown(purchase, f"Do not repeat it. {error}") from None
        self._end(purchase, paid=True)

    def acknowledge(self, idempotency_key: str) -> None:
        sql = "DELETE FROM conway_purchases WHERE intent = ? AND state != ?"
        self._database.run(sql, idempotency_key, PaymentState.OPEN)
        self._core.inbox.withdraw("conway:purchase")

    def resolve(self, *, missing: Usd) -> bool:
        """Decide the open purchase by how much the balance lacks. Say whether none is open now."""
        now = self._core.clock.now()
        lapsed = "DELETE FROM conway_purchases WHERE state != ? AND at < ?"
        self._database.run(lapsed, PaymentState.OPEN, now - DAY)
        if (purchase := self.open) is None:
            return True
        hold = self._holds.get(purchase.hold)
        paid = missing >= hold.amount.scaled(_NEARLY_ALL)
        if not paid and now < purchase.at + _WAIT_SECONDS:
            return False
        self._end(purchase, paid=paid)
        news = "went through. Do not repeat it" if paid else "did not go through, and cost nothing"
        self._core.inbox.post(Reason.NEWS, f"{hold.memo}: it {news}.", slot="conway:purchase")
        return True

    def _begin(self, spend: Spend) -> CreditPurchase:
        with self._database.transaction():
            # With two unknown, the balance could not say which went through.
            self.require_none_open()
            hold = self._bank.gate.hold_credits(CREDITS.account(self._core.settings), spend)
            now = self._core.clock.now()
            number = self._database.insert(
                "conway_purchases",
                at=now,
                intent=spend.idempotency_key,
                hold=hold.id,
                state=PaymentState.OPEN,
            )
        return CreditPurchase(number, now, hold.id, PaymentState.OPEN)

    def _end(self, purchase: CreditPurchase, *, paid: bool) -> None:
        with self._database.transaction():
            # A reading of the balance may have got here first.
            if self.open != purchase:
                return
            hold = self._holds.get(purchase.hold)
            if paid:
                self._holds.post(hold, hold.amount)
                self._database.update("conway_purchases", purchase.id, state=PaymentState.SETTLED)
            else:
                self._holds.void(hold)
                self._database.run("DELETE FROM conway_purchases WHERE id = ?", purchase.id)

    def _unknown(self, purchase: CreditPurchase, advice: str) -> AutomatonError:
        hold = self._holds.get(purchase.hold)
        return AutomatonError(
            f"{hold.memo}: its outcome is unknown, and {hold.amount} is held until Conway's "
            f"balance shows it. {advice}"
        )

    def _find(self, condition: str, *values: object) -> CreditPurchase | None:
        sql = f"SELECT id, at, hold, state FROM conway_purchases WHERE {condition}"
        return next(iter(self._database.records(CreditPurchase, sql, *values)), None)


def refuse_play_money(bank: Bank, url: str) -> None:
    """Raise before anything is sent, so that play money never becomes a real bill."""
    network = bank.wallet.connect().network
    if not network.real_money and not is_local(url):
        raise AutomatonError(
            f"USDC on {network.name} is play money, which buys nothing from Conway. "
            "Real money is `automaton config set network base`."
        )


def offer_in(reply: HttpResponse, network: Network) -> x402.Offer:
    """Read the offer in a 402 reply, whether it is in Conway's dialect or the standard."""
    header = reply.headers.get("x-payment-required", "")
    demand = json_object(header) or x402.decode(header) or x402.demand_in(reply)
    listed = demand.get("accepts")
    offers = [_standard(asked, network) for asked in listed] if isinstance(listed, list) else []
    return x402.choose_offer(HttpResponse(402, to_json(demand | {"accepts": offers})), network)


def authorize(bank: Bank, spend: Spend, offer: x402.Offer, approval: Approval | None) -> Payment:
    """Sign for `spend` through the gate, on the offer's terms."""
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
