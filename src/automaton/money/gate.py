"""Checks the limits and holds the money in one transaction. Every spend passes through here."""

import secrets
from dataclasses import replace
from typing import Any

from automaton.core.approvals import ApprovalNeededError, Approvals
from automaton.core.base import Core
from automaton.core.clock import HOUR, span
from automaton.core.errors import AutomatonError
from automaton.core.switch import Control
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.books import Hold
from automaton.money.funds import Funds
from automaton.money.guards import CHAIN_OBSERVERS, SPEND_GUARDS
from automaton.money.keys import LONGEST_VALIDITY_SECONDS, Signer
from automaton.money.limits import Headroom, Limit, LimitContext, OverLimitError, tightest
from automaton.money.payments import MOST_UNANSWERED, Payment, PaymentKind, Payments, Spend
from automaton.money.sellers import announce_purchase
from automaton.money.signing import USUAL_VALIDITY_SECONDS, Authorization
from automaton.money.spends import Spends
from automaton.money.survival import Survival

_NOBODY = f"0x{0:040}"
_ALLOWANCE_STEP = Usd.parse("1")


class NotActiveError(AutomatonError):
    def __init__(self, control: Control) -> None:
        super().__init__(f"The agent is {control}, so it spends nothing.")


class Gate:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.funds = Funds(core)
        self.survival = Survival(core, self.funds)
        self.payments = Payments(core.database, core.clock)
        self.spends = Spends(core.database, core.clock)
        self.guards = [guard(core, self.funds, self.payments) for guard in SPEND_GUARDS]
        self.observers = [each(core, self.funds, self.payments) for each in CHAIN_OBSERVERS]

    def room_for(self, spend: Spend) -> Headroom:
        """Find the tightest of the limits on it."""
        settings, now = self._core.settings, self._core.clock.now()
        room = tightest(LimitContext(spend, settings, self.funds, self.spends, now))
        return min([room, *filter(None, (guard.room_for(spend) for guard in self.guards))])

    def room_to_think(self, account: str) -> Headroom:
        return self.room_for(Spend(PaymentKind.THOUGHT, account, ZERO))

    def hold_allowance(self, spend: Spend, *, estimate: Usd) -> Hold:
        """Hold allowance for a model call or a search that the owner's account pays for."""
        with self._core.database.transaction():
            self._admit(spend, self._allowance_apart())
            self._buy_allowance(spend.amount)
            return self.funds.holds.place(
                spend.amount,
                debit=spend.account,
                credit=accounts.ALLOWANCE,
                memo=spend.memo,
                estimate=estimate,
                job=spend.job,
            )

    def hold_credits(self, credits: str, spend: Spend, *, estimate: Usd | None = None) -> Hold:
        """Hold prepaid credits for a model call or a purchase."""
        funds = self.funds
        with self._core.database.transaction():
            self._admit(spend, Headroom(funds.free(credits), Limit.BALANCE))
            self.spends.add(spend)
            if spend.kind is PaymentKind.CLOUD:
                self._core.audit.record("credits", f"{spend.amount} held for {spend.memo}")
            return funds.holds.place(
                spend.amount,
                debit=spend.account,
                credit=credits,
                memo=spend.memo,
                estimate=estimate,
                job=spend.job,
            )

    def authorize(
        self,
        spend: Spend,
        signer: Signer,
        *,
        seconds: int = USUAL_VALIDITY_SECONDS,
        envelope: dict[str, Any] | None = None,
    ) -> Payment:
        """Hold the money, sign the payment and store it, before anyone can see it.

        Nothing else signs a payment.
        """
        assert spend.payee and spend.amount > ZERO
        core, network, now = self._core, signer.network.name, int(self._core.clock.now())
        with core.database.transaction():
            if network != self.funds.network:
                raise AutomatonError("The network was changed meanwhile. Nothing was signed.")
            dead_ends = (signer.address.lower(), signer.network.usdc.lower(), _NOBODY)
            if spend.payee.lower() in dead_ends:
                raise AutomatonError(f"{spend.payee} is this wallet, the token itself or nobody.")
            if not spend.kind.gives_back and (problem := self.funds.wallet_problem()):
                raise AutomatonError(f"The wallet spends nothing now. {problem}")
            # The expiry goes by the local clock, and the money stays held until then.
            if (lead := self.funds.cursors.of(network).clock_lead) > HOUR:
                raise AutomatonError(
                    f"This machine's clock is {span(lead)} ahead of the chain's newest block, so "
                    "nothing is signed. Set the clock, or change `chain.rpc_url`."
                )
            for guard in self.guards:
                guard.before_signing(spend)
            self._admit(spend)
            authorization = Authorization(
                payer=signer.address,
                payee=spend.payee,
                amount=spend.amount,
                valid_after=0,
                valid_before=now + min(seconds, LONGEST_VALIDITY_SECONDS),
                nonce=f"0x{secrets.token_hex(32)}",
            )
            hold = self.funds.holds.place(
                spend.amount,
                debit=spend.account,
                credit=self.funds.wallet,
                memo=spend.memo,
                job=spend.job,
            )
            signature = signer.sign_authorization(authorization)
            payment = self.payments.add(
                network, spend, authorization, signature, hold=hold.id, envelope=envelope
            )
            self.spends.add(spend, payment=payment.id)
            detail = f"{spend.kind} of {spend.amount} to {spend.payee} on {network}"
            core.audit.record("signature", f"{detail}, {payment.receipt}")
            if spend.kind is PaymentKind.PURCHASE:
                announce_purchase(core, self.funds, self.payments, spend)
            return payment

    def move_allowance(self, spend: Spend) -> None:
        """Book a gift of allowance. Call it in the transaction that tells the recipient."""
        assert spend.from_allowance
        with self.survival.reviewing():
            self._admit(spend)
            self.funds.books.enter(
                spend.amount, debit=spend.account, credit=accounts.ALLOWANCE, memo=spend.memo
            )
            self.spends.add(spend)

    def admit_for_descendant(self, amount: Usd, *, within_seconds: float) -> None:
        """Count money that a descendant is about to send out of the family against the caps."""
        spend = Spend(PaymentKind.PURCHASE, accounts.PURCHASES, amount, by_descendant=True)
        with self._core.database.transaction():
            self.check(spend)
            self.spends.add(spend, delay=within_seconds)

    def book_lost_thought(self, hold: Hold, why: str) -> Usd:
        """Book a call with no known outcome at its estimate, since it may have been charged."""
        assert hold.estimate is not None
        self.funds.holds.post(hold, hold.estimate, note=f"estimated, {why}")
        return hold.estimate

    def recover(self) -> None:
        """Book the model calls that a crash cut off. Call it at the start."""
        for hold in self.funds.holds.open():
            if hold.estimate is not None:
                self.book_lost_thought(hold, "the process ended during the call")

    def grant(self, amount: Usd, reference: str | None = None) -> None:
        with self.survival.reviewing():
            self.funds.books.enter(
                amount,
                debit=accounts.ALLOWANCE,
                credit=accounts.GRANTS,
                memo="Allowance granted",
                reference=reference,
            )

    def take_back(self, amount: Usd, reference: str | None = None) -> None:
        with self.survival.reviewing():
            if amount > (free := self.funds.unspent_allowance()):
                raise AutomatonError(f"Only {free} of the allowance is unspent. Take that or less.")
            self.funds.books.enter(
                amount,
                debit=accounts.TAKEN_BACK,
                credit=accounts.ALLOWANCE,
                memo="Allowance taken back",
                reference=reference,
            )

    def require_active(self) -> None:
        if (control := self._core.switch.position) is not Control.ACTIVE:
            raise NotActiveError(control)

    def check(self, spend: Spend) -> None:
        """Raise if a halt, a guard or a limit forbids it.

        It holds nothing, so it is only a forecast outside the transaction that does.
        """
        if not spend.kind.gives_back:
            self.require_active()
        for guard in self.guards:
            guard.check(spend)
        room = self.room_for(spend)
        if spend.amount > room.left:
            # A larger budget is no use while another limit stands in the way too.
            other = self.room_for(replace(spend, job=None))
            raise OverLimitError(spend.amount, other if spend.amount > other.left else room)

    def obstacle_to(self, spend: Spend) -> str | None:
        """Forecast what, other than a limit, would keep a purchase from being signed unasked."""
        try:
            for guard in self.guards:
                guard.before_signing(spend)
        except AutomatonError as error:
            return str(error)
        reason = self._reason_to_ask(spend)
        return reason and f"It would need the owner's approval, because {reason}."

    def _admit(self, spend: Spend, also: Headroom | None = None) -> None:
        """Raise unless the limits, the owner and every guard allow it. Call it in a transaction."""
        self.check(spend)
        if also and spend.amount > also.left:
            raise OverLimitError(spend.amount, also)
        # After the limits, so that the owner is not asked about what cannot happen anyway.
        self._require_approval(spend)
        for guard in self.guards:
            guard.on_admitted(spend)

    def _require_approval(self, spend: Spend) -> None:
        """Raise ApprovalNeededError if the owner must be asked, and has not approved it."""
        if spend.approval is not None:
            if self.payments.by_approval(spend.approval):
                raise AutomatonError("That approval has been used, and its payment did not arrive.")
            return
        network = "allowance" if spend.from_allowance else self.funds.network
        terms = {"amount": spend.amount.decimal, "payee": str(spend.payee), "network": network}
        if reason := self._reason_to_ask(spend):
            way = "in credits" if spend.credits else f"to {spend.payee} on {network}"
            action = f"Pay {spend.amount} {way}: {spend.memo}"
            if spend.kind is PaymentKind.CLOUD:
                terms["for"] = str(spend.idempotency_key)
            raise ApprovalNeededError(action, reason, terms)
        if spend.kind in (PaymentKind.TRANSFER, PaymentKind.PURCHASE):
            # It may have been asked for before the owner listed the payee.
            Approvals(self._core).drop_requests_for(terms, spend.memo)

    def _reason_to_ask(self, spend: Spend) -> str | None:
        limits = self._core.settings.treasury
        for guard in self.guards:
            if reason := guard.reason_to_ask(spend):
                return reason
        chosen_cloud = spend.kind is PaymentKind.CLOUD and not spend.ordered
        if spend.kind is PaymentKind.TRANSFER or chosen_cloud:
            if spend.payee is None:
                return "it is rented, and bills until it is deleted"
            equal = spend.idempotency_key and self.payments.unfinished(
                self.funds.network, spend.idempotency_key
            )
            if equal and spend.kind is PaymentKind.TRANSFER:
                return f"this may repeat an equal one, whose outcome it has not seen ({equal.memo})"
            if spend.payee not in limits.payees and not any(g.vouches(spend) for g in self.guards):
                return "the payee is not in treasury.payees"
            if spend.amount > limits.require_confirmation_above:
                return "it is above treasury.require_confirmation_above"
        if spend.kind is PaymentKind.PURCHASE:
            assert spend.idempotency_key and spend.seller
            if earlier := self.payments.unfinished(self.funds.network, spend.idempotency_key):
                return f"this request was paid for before and not delivered ({earlier.receipt})"
            listed = spend.seller_approved or spend.seller in limits.x402_allowed_domains
            if not listed and not any(guard.lists_seller(spend) for guard in self.guards):
                return f"{spend.seller} is not in treasury.x402_allowed_domains"
            # Or one buyer's bad requests would close a service for good.
            if not spend.for_order and self.payments.distrusted(spend.seller):
                return f"{MOST_UNANSWERED} recent payments to {spend.seller} brought nothing back"
        return None

    def _allowance_apart(self) -> Headroom | None:
        """Give the allowance that it has or can buy, where the balance is other money."""
        funds = self.funds
        if funds.allowance_counts:
            return None
        can_buy = funds.wallet_counts and not (funds.thinks_on_play_money or funds.wallet_problem())
        usdc = max(funds.sendable(), ZERO) if can_buy else ZERO
        return Headroom(funds.free(accounts.ALLOWANCE) + usdc, Limit.BALANCE)

    def _buy_allowance(self, needed: Usd) -> None:
        """Buy missing allowance with the wallet's real USDC. The limits have found enough."""
        short = needed - self.funds.free(accounts.ALLOWANCE)
        if short > ZERO and self.funds.wallet_counts:
            # What is left of a step would be missing from a balance that is not allowance.
            step = _ALLOWANCE_STEP if self.funds.allowance_counts else ZERO
            self.funds.books.enter(
                max(short, min(step, self.funds.sendable())),
                debit=accounts.ALLOWANCE,
                credit=accounts.owed_to_owner(self.funds.network),
                memo="Allowance bought with the wallet's USDC",
            )
