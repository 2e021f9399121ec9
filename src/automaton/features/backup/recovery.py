"""Finds the payments of the lost time on the chain, and keeps them from being made again.

They are stored as settled payments, so that the same request finds the earlier one instead of being
signed again. What may still be on its way is waited for, and until the logs of that time have been
read, whatever could be a repeat waits for the owner.

The chain shows only a payee and an amount. They stand for the request until a day after the agent
has read of them, however long it is paused. After that the same request is a new one, such as rent.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, span
from automaton.core.errors import AutomatonError
from automaton.core.fields import parse_address
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.text import count
from automaton.core.usd import ZERO
from automaton.features.backup.lost_time import LostTimes, RefundClaim, RepeatWarning
from automaton.money import accounts, bookings
from automaton.money.funds import Funds
from automaton.money.guards import ChainObserver, Relatives, SpendGuard
from automaton.money.keys import LONGEST_VALIDITY_SECONDS
from automaton.money.networks import ChainError
from automaton.money.payments import (
    Payment,
    PaymentKind,
    Payments,
    PaymentState,
    Spend,
    found_key,
    refund_key,
)
from automaton.money.signing import Authorization
from automaton.money.spends import Spends

if TYPE_CHECKING:
    from automaton.money.chain import Block, Transfer


_MOST_LISTED = 20
# How long a buyer waits for the logs before the owner is asked instead.
_LONGEST_SEARCH_SECONDS = HOUR


class MayStillArriveError(ChainError):
    """Passes, like any other time in which the chain cannot tell."""

    def __init__(self, seconds: float) -> None:
        super().__init__(
            "A payment from before the restore may still arrive, so none is signed until all such "
            f"have expired. Ask again in {span(max(seconds, 0) + 60)}."
        )


class RestoreGuard(SpendGuard):
    """Keeps a restored agent from paying again what it paid after its backup."""

    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        super().__init__(core, funds, payments)
        self._lost = LostTimes(core.database)

    def before_signing(self, spend: Spend) -> None:
        """Refuse while an earlier payment for the same thing may be on its way, or unfound.

        A thought is always a new one, and what the owner orders is their own word.
        """
        network, claim = self.funds.network, None
        if spend.kind is PaymentKind.REFUND:
            claims = {refund_key(each.order_id): each for each in self._lost.claims(network)}
            if (claim := claims.get(spend.idempotency_key or "")) is None:
                return
            if claim.in_doubt:
                raise AutomatonError(f"Order {claim.order_id} waits for `automaton close-order`.")
        elif spend.kind in (PaymentKind.THOUGHT, PaymentKind.WITHDRAWAL) or spend.ordered:
            return
        if (lost := self._lost.of(network)) and lost.last_block is None:
            raise MayStillArriveError(lost.ends_at - self.core.clock.now())
        if claim and self._lost.is_unsearched(network):
            raise ChainError(
                f"Order {claim.order_id} may have been refunded since the backup. Its refund "
                "waits until the logs of that time have been read."
            )

    def reason_to_ask(self, spend: Spend) -> str | None:
        if not spend.leaves_the_family or spend.ordered:
            return None
        if earlier := self.earlier_payment(spend):
            return (
                f"the same amount was paid after the backup to this payee, perhaps for the same "
                f"thing (transaction {earlier.transaction_hash})"
            )
        if (warning := self._lost.warning(self.funds.network)) and warning.blind:
            return "the blocks since the backup could not all be searched, so it may be a repeat"
        if self._lost.is_unsearched(self.funds.network):
            return "the blocks since the backup are still being searched, so it may be a repeat"
        return None

    def on_admitted(self, spend: Spend) -> None:
        """Let the owner's approval answer for one earlier payment."""
        approved = spend.approval is not None and spend.leaves_the_family
        if approved and (earlier := self.earlier_payment(spend)):
            self.payments.acknowledge(earlier)

    def earlier_payment(self, spend: Spend) -> Payment | None:
        if not spend.payee:
            return None
        return self.payments.found(self.funds.network, spend.payee, spend.amount)


class RestoreRecovery(ChainObserver):
    """Books what left the wallet in the lost time, and settles the claims of its open orders."""

    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        super().__init__(core, funds, payments)
        self.lost = LostTimes(core.database)
        self._spends = Spends(core.database, core.clock)

    def begin(self, network: str, claims: Iterable[RefundClaim]) -> None:
        """Start the lost time, in which the wallet spends nothing before it has been read."""
        self.lost.begin(network, ends_at=self.core.clock.now() + LONGEST_VALIDITY_SECONDS)
        self.lost.remove_claims(network)
        for claim in claims:
            self.lost.add_claim(network, claim)
        unread = "It has not been read since the restore."
        self.funds.cursors.note(network, read_at=0, unreadable=unread)

    def in_doubt(self, network: str) -> list[RefundClaim]:
        """List the claims that were paid, and wait for the owner's word."""
        doubted = (claim for claim in self.lost.claims(network) if claim.in_doubt)
        return [c for c in doubted if self.payments.get(c.sale).state is PaymentState.SETTLED]

    def decide(self, network: str, claim: RefundClaim, *, refund: bool) -> None:
        """End the doubt. A refund keeps its claim while an earlier one may still be found."""
        self.lost.remove_claim(claim)
        searching = self.lost.is_unsearched(network) and not self._search_is_overdue(network)
        if refund and (self.is_waiting(network) or searching):
            self.lost.add_claim(network, replace(claim, in_doubt=False))
        self.core.notices.clear(f"claim:{claim.order_id}")

    def is_waiting(self, network: str) -> bool:
        """Say whether a payment from before the restore may yet appear in a new block."""
        lost = self.lost.of(network)
        return lost is not None and lost.last_block is None

    def payments_in_use(self) -> list[int]:
        return self.lost.claimed_sales()

    def on_reading(self, network: str, block: Block, *, first: bool) -> None:
        """Mark the block by which all that was in flight has arrived or expired."""
        if (lost := self.lost.of(network)) is None or lost.last_block is not None:
            return
        if first:
            # With no earlier reading, there is no block to search from.
            self._announce(network, [], block.number, blind=True)
            self.lost.doubt_all_claims(network)
        if block.timestamp > lost.ends_at:
            self.lost.set_last_block(network, block.number)

    def adopt(self, network: str, departures: list[Transfer]) -> list[Transfer]:
        """Book those that fall in the lost time as the agent's own, and return them."""
        if (lost := self.lost.of(network)) is None:
            return []
        last = lost.last_block
        own = [each for each in departures if last is None or each.block <= last]
        if own:
            adopted = [self._book(network, transfer) for transfer in own]
            self._announce(network, adopted, own[-1].block, blind=False)
        return own

    def review(self, network: str) -> None:
        """End the lost time once it is searched, and ask the owner what only they can say."""
        self._let_warning_lapse(network)
        unsearched = self.lost.is_unsearched(network)
        if self.lost.of(network) and not self.is_waiting(network):
            if not unsearched:
                self.lost.end(network)
            elif self._search_is_overdue(network):
                # A refund may be among the logs that were not read.
                self.lost.doubt_all_claims(network)
                unsearched = False
        for claim in self.lost.claims(network):
            sale = self.payments.get(claim.sale)
            if sale.state is PaymentState.VOID:
                self.decide(network, claim, refund=False)
            elif sale.state is PaymentState.SETTLED and claim.in_doubt and not unsearched:
                self._ask_about(claim, sale)

    def _search_is_overdue(self, network: str) -> bool:
        lost = self.lost.of(network)
        return lost is not None and self.core.clock.now() > lost.ends_at + _LONGEST_SEARCH_SECONDS

    def _let_warning_lapse(self, network: str) -> None:
        warning, now = self.lost.warning(network), self.core.clock.now()
        if warning is None or self.core.inbox.waits(warning.slot):
            return
        if warning.lapses_at is None:
            self.lost.set_warning(network, replace(warning, lapses_at=now + DAY))
        elif now > warning.lapses_at:
            self.payments.acknowledge_all_found(network)
            self.lost.set_warning(network, None)

    def _book(self, network: str, transfer: Transfer) -> Payment:
        """Store it as a settled payment, which the limits count as if it were made now."""
        spend = self._explain(network, transfer)
        assert spend.payee
        nonce = f"unknown-{transfer.transaction[2:18]}-{transfer.log_index}"
        signed = Authorization(
            parse_address(transfer.sender), spend.payee, spend.amount, 0, 0, nonce
        )
        payment = self.payments.add(network, spend, signed, signature="")
        self.payments.resolve(payment, PaymentState.SETTLED, transfer.transaction)
        self._spends.add(spend, payment=payment.id)
        bookings.book_found_payment(
            self.funds,
            network,
            spend,
            transaction=transfer.transaction,
            log_index=transfer.log_index,
        )
        return self.payments.get(payment.id)

    def _explain(self, network: str, transfer: Transfer) -> Spend:
        """Tell from its payee and amount what it was for."""
        payee, amount = parse_address(transfer.recipient), transfer.amount
        # An order that is sure to be owed a refund is the likelier one.
        for claim in sorted(self.lost.claims(network), key=lambda claim: claim.in_doubt):
            sale, key = self.payments.get(claim.sale), refund_key(claim.order_id)
            paid = (sale.state, sale.authorization.payer, sale.amount)
            known = self.payments.unfinished(network, key)
            if paid == (PaymentState.SETTLED, payee, amount) and not known:
                self.decide(network, claim, refund=False)
                account, memo = (
                    accounts.owed_to_buyers(network),
                    f"Refund of order {claim.order_id}",
                )
                return Spend(PaymentKind.REFUND, account, amount, memo, payee, key)
        if payee == self.core.settings.creator_address:
            kind, account, purpose = PaymentKind.WITHDRAWAL, accounts.WITHDRAWALS, "Withdrawal to"
        elif Relatives.known_to(self.core.database).is_descendant(payee):
            kind, account, purpose = PaymentKind.TRANSFER, accounts.TO_CHILDREN, "Funding of"
        else:
            kind, account, purpose = PaymentKind.TRANSFER, accounts.TRANSFERS, "Payment to"
        memo, key = f"{purpose} {payee}", found_key(payee, amount)
        return Spend(kind, accounts.on(network, account), amount, memo, payee, key)

    def _announce(self, network: str, adopted: list[Payment], block: int, blind: bool) -> None:
        """Tell the agent and the owner what was found, or that nothing can be."""
        lines = _listed(adopted)
        if blind:
            lines.append(
                "The wallet had never been read before the backup, so its logs cannot be "
                "searched, and for a day each transfer and purchase waits for approval."
            )
        news = "\n".join([*lines, "Do not pay for anything twice."])
        earlier, slot = self.lost.warning(network), f"repeats:{network}:{block}"
        self.core.inbox.post(Reason.NEWS, f"You were restored from a backup. {news}", slot=slot)
        self.lost.set_warning(
            network, RepeatWarning(slot, blind or bool(earlier and earlier.blind))
        )
        if adopted:
            lines.append(
                "If one is not the agent's or yours, someone else has the key: withdraw now."
            )
            if not self.funds.cursors.of(network).block_micros:
                lines.append(
                    "They emptied the wallet. If you had retired the agent, retire it again."
                )
        self.core.notices.tell(NoticeKind.MONEY, "\n".join(lines))

    def _ask_about(self, claim: RefundClaim, sale: Payment) -> None:
        order = claim.order_id
        self.core.notices.tell(
            NoticeKind.MONEY,
            f"Order {order} ({sale.amount} from {sale.authorization.payer}) was open in the "
            "backup, and no refund of it was found, so it may have been delivered since. Answer "
            f"with `automaton close-order {order} --delivered` or `--refund`.",
            dedupe_key=f"claim:{order}",
        )


def _listed(found: list[Payment]) -> list[str]:
    if not found:
        return []
    total = sum((payment.amount for payment in found), ZERO)
    return [
        f"After the backup, {count(len(found), 'payment')} left the wallet: {total}.",
        *(f"{each.amount}: {each.memo}" for each in found[:_MOST_LISTED]),
        *["The ledger has the rest."] * (len(found) > _MOST_LISTED),
    ]
