"""Buys credits with USDC. A top-up is finished only when its credits have arrived."""

import asyncio
from contextlib import suppress

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError, InputError
from automaton.core.http import HttpRequest, NoReplyError
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.money import accounts, x402
from automaton.money.bank import Bank
from automaton.money.limits import OverLimitError
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend
from automaton.money.purchases import seller_of, with_payment
from automaton.plugins.conway import paying
from automaton.plugins.conway.api import ConwayRefusedError, NotSentError, succeeded
from automaton.plugins.conway.client import ConwayClient
from automaton.plugins.conway.credits import TOP_UP, Credits
from automaton.plugins.conway.paying import CreditPurchases
from automaton.plugins.conway.sign_in import account_of_key, api_key

STEPS = {Usd.parse(str(dollars)): dollars for dollars in (5, 25, 100, 500, 1000, 2500)}
SMALLEST = min(STEPS)
_WAIT_SECONDS = 5 * MINUTE


class TopUps:
    def __init__(
        self,
        core: Core,
        bank: Bank,
        client: ConwayClient,
        credits: Credits,
        purchases: CreditPurchases,
    ) -> None:
        self._core = core
        self._bank = bank
        self._client = client
        self._credits = credits
        self._purchases = purchases
        self._one_at_a_time = asyncio.Lock()

    async def refill(self, below: Usd) -> None:
        """Top up for a thought that the limits allow, or tell the owner what stands in the way."""
        async with self._one_at_a_time:
            # A thought that waited here may find that another's top-up has come.
            if self._credits.free >= below or self._credits.unfinished_top_up:
                return
            try:
                await self.buy(SMALLEST, only_below=below)
            except AutomatonError as error:
                text = f"Conway's credits are low, and cannot be topped up. {error}"
                self._core.notices.tell(NoticeKind.MONEY, text, dedupe_key="conway:refill")

    async def buy(
        self,
        amount: Usd,
        kind: PaymentKind = PaymentKind.TOP_UP,
        *,
        only_below: Usd | None = None,
        approval: Approval | None = None,
        turn: int | None = None,
    ) -> Payment | None:
        """Pay for credits, unless a fresh reading shows that they are not below `only_below`."""
        require_step(amount)
        paying.refuse_play_money(self._bank, self._client.api.url)
        request, gate = self._request(amount), self._bank.gate
        connection = await self._bank.sync()
        spend = Spend(
            kind,
            accounts.top_ups(connection.network.name),
            amount,
            "Conway credits",
            idempotency_key=TOP_UP,
            seller=seller_of(request),
            turn=turn,
        )
        if amount > (room := gate.room_for(spend)).left:
            raise OverLimitError(amount, room)
        await self._credits.sync()
        if only_below is not None and self._credits.free >= only_below:
            return None
        self._require_unfrozen()
        demand = await self._client.api.ask(request, repeatable=True, also=(402,))
        offer = paying.offer_in(demand, connection.network)
        if offer.amount != amount:
            raise AutomatonError(f"Conway asks {offer.amount} for {amount}. Nothing was signed.")

        def sign() -> Payment:
            with self._core.database.transaction():
                # Again, now that no other process can come between.
                self._require_unfrozen()
                return paying.authorize(self._bank, spend, offer, approval)

        payment = await self._bank.permitted(sign)
        self._core.notices.clear("conway:refill")
        await self._send(payment)
        await self._bank.confirm(payment)
        with suppress(AutomatonError):
            await self._credits.sync()
        return gate.payments.get(payment.id)

    def require_none_awaited(self) -> None:
        """Raise while a top-up may still arrive. After a while the owner has its receipt."""
        payment, now = self._credits.unfinished_top_up, self._core.clock.now()
        if payment and (payment.state is PaymentState.OPEN or now < payment.at + _WAIT_SECONDS):
            raise AutomatonError("The credits of its last top-up may still come.")

    async def poll(self) -> None:
        """Resend what may not have reached Conway, and tell the owner of what it has kept."""
        payment, now = self._credits.unfinished_top_up, self._core.clock.now()
        if payment is None or payment.reply is not None:
            return
        if payment.state is PaymentState.OPEN:
            active = self._core.switch.position is Control.ACTIVE
            if active and payment.at + MINUTE <= now < payment.authorization.valid_before:
                await self._send(payment)
        elif now >= payment.at + _WAIT_SECONDS:
            self._core.notices.tell(
                NoticeKind.FROZEN,
                f"{payment.amount} was paid to Conway, and no credits came, so top-ups are frozen. "
                f"To claim it, show Conway: {payment.receipt}. To write it off and go on: "
                "`automaton conway reconcile --accept`.",
                dedupe_key="undelivered:top-up",
            )

    async def _send(self, payment: Payment) -> None:
        """Send the payment. The reply decides nothing: its figure may be the gain or the total."""
        with suppress(NoReplyError, NotSentError):
            request = with_payment(self._request(payment.amount), payment)
            reply = await self._client.api.send(request)
            self._bank.gate.payments.note_transaction(payment, x402.transaction_in(reply))
            if not succeeded(reply):
                text = f"A top-up's payment was not accepted. {ConwayRefusedError(reply)}"
                self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key="conway:refused")

    def _request(self, amount: Usd) -> HttpRequest:
        api_key(self._core)
        if (account := account_of_key(self._core)) is None:
            raise NotSentError(
                "It is not known whose credits the Conway key spends, so a top-up could be lost. "
                "Run `automaton conway login`."
            )
        return self._client.api.request("GET", f"/pay/{STEPS[amount]}/{account}")

    def _require_unfrozen(self) -> None:
        if earlier := self._credits.unfinished_top_up:
            raise AutomatonError(
                f"An earlier top-up of {earlier.amount} is not finished ({earlier.receipt}), so no "
                "other is made. See `automaton conway reconcile`."
            )
        self._credits.require_explained()
        # The balance could not tell credits that come from credits that go.
        self._purchases.require_none_open()


def require_step(amount: Usd) -> None:
    if amount not in STEPS:
        steps = ", ".join(map(str, STEPS.values()))
        raise InputError(f"Conway sells credits only in these steps of dollars: {steps}.")
