"""The time between a backup and its restoring, of which only the chain has a record.

What left the wallet in it is stored as settled payments, so that the same transfer or refund finds
the earlier one instead of being signed again.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from automaton.core.address import parse_address
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.money import ZERO
from automaton.core.notices import NoticeKind
from automaton.core.text import count
from automaton.ledger import accounts
from automaton.treasury.funds import Funds
from automaton.treasury.payments import (
    Kind,
    Payment,
    Payments,
    Spend,
    State,
    refund_intent,
    transfer_intent,
)
from automaton.treasury.relatives import Relatives
from automaton.wallet.authorization import Authorization
from automaton.wallet.signer import LONGEST_VALIDITY_SECONDS

if TYPE_CHECKING:
    from automaton.treasury.survey import Survey
    from automaton.wallet.chain import Transfer

_MOST_LISTED = 20


@dataclass(frozen=True)
class Claim:
    """An order that was open in the backup, and may have been refunded since."""

    order: int
    sale: int
    in_doubt: bool
    """It may also have been delivered since, which no chain shows. Only the owner can say."""


class LostTime:
    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        self._core = core
        self._database = core.database
        self._funds = funds
        self._payments = payments

    def begin(self, network: str, claims: Iterable[Claim]) -> None:
        """It lasts until all that the agent can have signed before now has expired."""
        self._database.keep(f"lost:{network}", self._core.clock.now() + LONGEST_VALIDITY_SECONDS)
        self._keep(network, claims)
        unread = "It has not been read since the restore."
        readings = self._funds.readings
        readings.keep(network, replace(readings.of(network), read_at=0, unreadable=unread))

    def is_open(self, network: str) -> bool:
        return self._database.recall(f"lost:{network}") is not None

    def claims(self, network: str) -> list[Claim]:
        return [Claim(**each) for each in self._database.recall(f"claims:{network}") or []]

    def in_doubt(self, network: str) -> list[Claim]:
        """Those that were paid, and wait for the owner's word."""
        doubted = (claim for claim in self.claims(network) if claim.in_doubt)
        return [c for c in doubted if self._payments.get(c.sale).state is State.SETTLED]

    def decide(self, network: str, claim: Claim, *, refund: bool) -> None:
        others = [each for each in self.claims(network) if each.order != claim.order]
        waits = refund and self.is_open(network)
        self._keep(network, [*others, replace(claim, in_doubt=False)] if waits else others)
        self._core.notices.clear(f"claim:{claim.order}")

    def require_unrefunded(self, network: str, refund: Spend) -> None:
        for claim in self.claims(network):
            if refund.intent != refund_intent(claim.order):
                continue
            if claim.in_doubt:
                raise AutomatonError(f"Order {claim.order} waits for `automaton close-order`.")
            if self.is_open(network):
                raise AutomatonError(
                    f"A refund of order {claim.order} from before the restore may still arrive, "
                    "so none is signed in the ten minutes after it."
                )

    def book(self, network: str, found: Survey) -> None:
        """Call it once the known payments in `found` are settled."""
        if (ends_at := self._database.recall(f"lost:{network}")) is None:
            return
        if adopted := [self._adopt(network, transfer) for transfer in found.departures]:
            self._announce(network, adopted)
        if found.unseen:
            # A refund may be among the logs that were not read.
            self._keep(network, [replace(claim, in_doubt=True) for claim in self.claims(network)])
        if found.block.timestamp > ends_at:
            self._database.keep(f"lost:{network}", None)
            self._keep(network, [claim for claim in self.claims(network) if claim.in_doubt])

    def ask_about_doubts(self, network: str) -> None:
        """Also forgets the orders that were never paid."""
        for claim in self.claims(network):
            sale = self._payments.get(claim.sale)
            if sale.state is State.VOID:
                self.decide(network, claim, refund=False)
            elif sale.state is State.SETTLED and claim.in_doubt:
                self._ask_about(claim, sale)

    def _adopt(self, network: str, transfer: Transfer) -> Payment:
        spend = self._explain(network, transfer)
        assert spend.payee
        nonce = f"unknown-{transfer.transaction[2:18]}-{transfer.log_index}"
        signed = Authorization(
            parse_address(transfer.sender), spend.payee, spend.amount, 0, 0, nonce
        )
        payment = self._payments.add(network, spend, signed, signature="")
        self._payments.resolve(payment, State.SETTLED, transfer.transaction)
        self._funds.books.enter(
            spend.amount,
            debit=spend.account,
            credit=accounts.wallet(network),
            memo=f"{spend.memo}, after the backup: transaction {transfer.transaction}",
            reference=f"{network}:{transfer.transaction}:{transfer.log_index}",
        )
        if spend.kind is Kind.WITHDRAWAL:
            self._funds.repay_owner(network, spend.amount)
        return self._payments.get(payment.id)

    def _explain(self, network: str, transfer: Transfer) -> Spend:
        payee, amount = parse_address(transfer.recipient), transfer.amount
        # An order that is sure to be owed a refund is the likelier one.
        for claim in sorted(self.claims(network), key=lambda claim: claim.in_doubt):
            sale, intent = self._payments.get(claim.sale), refund_intent(claim.order)
            paid = (sale.state, sale.authorization.payer, sale.amount)
            known = self._payments.unfinished(network, intent)
            if paid == (State.SETTLED, payee, amount) and not known:
                self.decide(network, claim, refund=False)
                account, memo = accounts.owed_to_buyers(network), f"Refund of order {claim.order}"
                return Spend(Kind.REFUND, account, amount, memo, payee, intent)
        if payee == self._core.settings.creator_address:
            kind, account, memo = Kind.WITHDRAWAL, accounts.WITHDRAWALS, f"Withdrawal to {payee}"
        elif Relatives.known_to(self._database).is_descendant(payee):
            kind, account, memo = Kind.TRANSFER, accounts.TO_CHILDREN, f"Funding of {payee}"
        else:
            kind, account, memo = Kind.TRANSFER, accounts.TRANSFERS, f"Payment to {payee}"
        intent = transfer_intent(payee, amount)
        return Spend(kind, accounts.on(network, account), amount, memo, payee, intent)

    def _announce(self, network: str, found: list[Payment]) -> None:
        total = sum((payment.amount for payment in found), ZERO)
        lines = [f"After the backup, {count(len(found), 'payment')} left the wallet: {total}."]
        lines += [f"{each.amount}: {each.memo}" for each in found[:_MOST_LISTED]]
        if len(found) > _MOST_LISTED:
            lines.append("The ledger has the rest.")
        text = "\n".join(lines)
        self._core.inbox.post(
            Reason.NEWS, f"You were restored from a backup. {text}\nDo not make them again."
        )
        text += "\nIf one is not the agent's or yours, someone else has the key: withdraw now."
        if self._funds.books.net(accounts.wallet(network)) == ZERO:
            text += "\nThey emptied the wallet. If you had retired the agent, retire it again."
        self._core.notices.tell(NoticeKind.MONEY, text)

    def _ask_about(self, claim: Claim, sale: Payment) -> None:
        self._core.notices.tell(
            NoticeKind.MONEY,
            f"Order {claim.order} ({sale.amount} from {sale.authorization.payer}) was open in the "
            "backup, and no refund of it was found, so it may have been delivered since. Answer "
            f"with `automaton close-order {claim.order} --delivered` or `--refund`.",
            standing=f"claim:{claim.order}",
        )

    def _keep(self, network: str, claims: Iterable[Claim]) -> None:
        self._database.keep(f"claims:{network}", [asdict(claim) for claim in claims] or None)
