"""The time between a backup and its restoring, of which only the chain has a record.

What left the wallet in it is stored as settled payments, so that the same wish finds the earlier
one instead of being signed again. What may still be on its way is waited for, and until the logs of
that time have been read, whatever could be a repeat waits for the owner.

The chain shows only a payee and an amount. They stand for the wish until a day after the agent has
read of them, however long it is paused. After that the same wish is a new one, such as rent.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, span
from automaton.core.errors import AutomatonError
from automaton.core.fields import parse_address
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.text import count
from automaton.core.usd import ZERO
from automaton.money import accounts
from automaton.money.funds import Funds, SyncCursors
from automaton.money.guards import ChainObserver, SpendGuard
from automaton.money.keys import LONGEST_VALIDITY_SECONDS
from automaton.money.networks import NETWORKS, ChainError
from automaton.money.payments import (
    Payment,
    PaymentKind,
    Payments,
    PaymentState,
    Spend,
    found_key,
    refund_key,
)
from automaton.money.relatives import Relatives
from automaton.money.signing import Authorization
from automaton.money.spends import Spends

if TYPE_CHECKING:
    from automaton.money.chain import Block, Transfer


_MOST_LISTED = 20
# How long a buyer waits for the logs before the owner is asked instead.
_LONGEST_SEARCH_SECONDS = HOUR


@dataclass(frozen=True)
class _Warning:
    slot: str
    blind: bool
    """Some blocks were not searched, so any payment may be a repeat."""
    lapses_at: float | None = None


class DuplicateGuard:
    def __init__(self, core: Core, payments: Payments) -> None:
        self._core = core
        self._payments = payments

    def is_unsearched(self, network: str) -> bool:
        """Whether logs from between the backup and its restoring are still to be read."""
        database = self._core.database
        scanned_to = SyncCursors(database).of(network).scanned_to
        if database.recall(f"lost:{network}") is None or scanned_to is None:
            return False
        last: int | None = database.recall(f"lost_through:{network}")
        return last is None or scanned_to < last

    def warn(self, network: str, text: str, *, block: int, blind: bool) -> None:
        earlier, slot = self._warning(network), f"repeats:{network}:{block}"
        self._core.inbox.post(Reason.NEWS, f"You were restored from a backup. {text}", slot=slot)
        self._keep(network, _Warning(slot, blind or bool(earlier and earlier.blind)))

    def let_lapse(self, network: str) -> None:
        warning, now = self._warning(network), self._core.clock.now()
        if warning is None or self._core.inbox.waits(warning.slot):
            return
        if warning.lapses_at is None:
            self._keep(network, replace(warning, lapses_at=now + DAY))
        elif now > warning.lapses_at:
            self._payments.acknowledge_all_found(network)
            self._keep(network, None)

    def twin(self, network: str, spend: Spend) -> Payment | None:
        return self._payments.found(network, spend.payee, spend.amount) if spend.payee else None

    def reason_to_ask(self, network: str, spend: Spend) -> str | None:
        if not spend.leaves_the_family or spend.ordered:
            return None
        if twin := self.twin(network, spend):
            return (
                f"the same amount was paid after the backup to this payee, perhaps for the same "
                f"thing (transaction {twin.transaction_hash})"
            )
        if (warning := self._warning(network)) and warning.blind:
            return "the blocks since the backup could not all be searched, so it may be a repeat"
        return (
            "the blocks since the backup are still being searched, so it may be a repeat"
            if self.is_unsearched(network)
            else None
        )

    def allow(self, network: str, spend: Spend) -> None:
        """The owner's approval answers for one earlier payment."""
        if twin := self.twin(network, spend):
            self._payments.acknowledge(twin)

    def _warning(self, network: str) -> _Warning | None:
        kept = self._core.database.recall(f"repeats:{network}")
        return _Warning(**kept) if kept else None

    def _keep(self, network: str, warning: _Warning | None) -> None:
        self._core.database.keep(f"repeats:{network}", warning and asdict(warning))


class MayStillArriveError(ChainError):
    """It passes, like any other time in which the chain cannot tell."""

    def __init__(self, seconds: float) -> None:
        super().__init__(
            "A payment from before the restore may still arrive, so none is signed until all such "
            f"have expired. Ask again in {span(max(seconds, 0) + 60)}."
        )


@dataclass(frozen=True)
class RefundClaim:
    """An order that was open in the backup, and may have been refunded since."""

    order: int
    sale: int
    in_doubt: bool
    """It may also have been delivered since, which no chain shows. Only the owner can say."""


class RestoreRecovery(ChainObserver):
    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        super().__init__(core, funds, payments)
        self._core = core
        self._database = core.database
        self._funds = funds
        self._payments = payments
        self.repeats = DuplicateGuard(core, payments)

    def begin(self, network: str, claims: Iterable[RefundClaim]) -> None:
        """It lasts until all that the agent can have signed before now has expired."""
        self._database.keep(f"lost:{network}", self._core.clock.now() + LONGEST_VALIDITY_SECONDS)
        self._database.keep(f"lost_through:{network}", None)
        self._keep(network, claims)
        unread = "It has not been read since the restore."
        readings = self._funds.readings
        readings.keep(network, replace(readings.of(network), read_at=0, unreadable=unread))

    def is_waiting(self, network: str) -> bool:
        """Whether a payment from before the restore may yet appear in a new block."""
        return self._ends_at(network) is not None and self._last_block(network) is None

    def payments_in_use(self) -> list[int]:
        return [claim.sale for network in NETWORKS for claim in self.claims(network)]

    def claims(self, network: str) -> list[RefundClaim]:
        return [RefundClaim(**each) for each in self._database.recall(f"claims:{network}") or []]

    def in_doubt(self, network: str) -> list[RefundClaim]:
        """Those that were paid, and wait for the owner's word."""
        doubted = (claim for claim in self.claims(network) if claim.in_doubt)
        return [c for c in doubted if self._payments.get(c.sale).state is PaymentState.SETTLED]

    def decide(self, network: str, claim: RefundClaim, *, refund: bool) -> None:
        others = [each for each in self.claims(network) if each.order != claim.order]
        # The owner may have been asked before the blocks that hold a refund were known.
        searching = self.repeats.is_unsearched(network) and not self._search_is_overdue(network)
        waits = refund and (self.is_waiting(network) or searching)
        self._keep(network, [*others, replace(claim, in_doubt=False)] if waits else others)
        self._core.notices.clear(f"claim:{claim.order}")

    def require_none_in_flight(self, network: str, spend: Spend) -> None:
        """A thought is always a new one, and what the owner orders is their own word."""
        if spend.kind is PaymentKind.REFUND:
            claims = (
                c for c in self.claims(network) if spend.idempotency_key == refund_key(c.order)
            )
            if (claim := next(claims, None)) is None:
                return
            if claim.in_doubt:
                raise AutomatonError(f"Order {claim.order} waits for `automaton close-order`.")
            if self.repeats.is_unsearched(network) and not self.is_waiting(network):
                raise ChainError(
                    f"Order {claim.order} may have been refunded since the backup. Its refund "
                    "waits until the logs of that time have been read."
                )
        elif spend.kind in (PaymentKind.THOUGHT, PaymentKind.WITHDRAWAL) or spend.ordered:
            return
        if (ends_at := self._ends_at(network)) is not None and self.is_waiting(network):
            raise MayStillArriveError(ends_at - self._core.clock.now())

    def on_reading(self, network: str, block: Block, *, first: bool) -> None:
        """Marks the block by which all that was in flight has arrived or expired."""
        if (ends_at := self._ends_at(network)) is None or not self.is_waiting(network):
            return
        if first:
            # With no earlier reading, there is no block to search from.
            self._announce(network, [], block.number, blind=True)
            self._doubt_all(network)
        if block.timestamp > ends_at:
            self._database.keep(f"lost_through:{network}", block.number)

    def adopt(self, network: str, departures: list[Transfer]) -> list[Transfer]:
        """Books those that fall in the lost time as the agent's own, and returns them."""
        if self._ends_at(network) is None:
            return []
        last = self._last_block(network)
        own = [each for each in departures if last is None or each.block <= last]
        if own:
            adopted = [self._adopt(network, transfer) for transfer in own]
            self._announce(network, adopted, own[-1].block, blind=False)
        return own

    def review(self, network: str) -> None:
        """Ends the lost time once it is searched, and asks the owner what only they can say."""
        self.repeats.let_lapse(network)
        ends_at, unsearched = self._ends_at(network), self.repeats.is_unsearched(network)
        if ends_at is not None and not self.is_waiting(network):
            if not unsearched:
                self._database.keep(f"lost:{network}", None)
                self._keep(network, [claim for claim in self.claims(network) if claim.in_doubt])
            elif self._search_is_overdue(network):
                self._doubt_all(network)
                unsearched = False
        for claim in self.claims(network):
            sale = self._payments.get(claim.sale)
            if sale.state is PaymentState.VOID:
                self.decide(network, claim, refund=False)
            elif sale.state is PaymentState.SETTLED and claim.in_doubt and not unsearched:
                self._ask_about(claim, sale)

    def _search_is_overdue(self, network: str) -> bool:
        ends_at = self._ends_at(network)
        return ends_at is not None and self._core.clock.now() > ends_at + _LONGEST_SEARCH_SECONDS

    def _doubt_all(self, network: str) -> None:
        """A refund may be among the logs that were not read."""
        self._keep(network, [replace(claim, in_doubt=True) for claim in self.claims(network)])

    def _last_block(self, network: str) -> int | None:
        block: int | None = self._database.recall(f"lost_through:{network}")
        return block

    def _ends_at(self, network: str) -> float | None:
        ends_at: float | None = self._database.recall(f"lost:{network}")
        return ends_at

    def _adopt(self, network: str, transfer: Transfer) -> Payment:
        spend = self._explain(network, transfer)
        assert spend.payee
        nonce = f"unknown-{transfer.transaction[2:18]}-{transfer.log_index}"
        signed = Authorization(
            parse_address(transfer.sender), spend.payee, spend.amount, 0, 0, nonce
        )
        payment = self._payments.add(network, spend, signed, signature="")
        Spends(self._database, self._core.clock).add(spend, payment=payment.id)
        self._payments.resolve(payment, PaymentState.SETTLED, transfer.transaction)
        self._funds.books.enter(
            spend.amount,
            debit=spend.account,
            credit=accounts.wallet(network),
            memo=f"{spend.memo}, after the backup: transaction {transfer.transaction}",
            reference=f"{network}:{transfer.transaction}:{transfer.log_index}",
        )
        if spend.kind is PaymentKind.WITHDRAWAL:
            self._funds.repay_owner(network, spend.amount)
        return self._payments.get(payment.id)

    def _explain(self, network: str, transfer: Transfer) -> Spend:
        payee, amount = parse_address(transfer.recipient), transfer.amount
        # An order that is sure to be owed a refund is the likelier one.
        for claim in sorted(self.claims(network), key=lambda claim: claim.in_doubt):
            sale, idempotency_key = self._payments.get(claim.sale), refund_key(claim.order)
            paid = (sale.state, sale.authorization.payer, sale.amount)
            known = self._payments.unfinished(network, idempotency_key)
            if paid == (PaymentState.SETTLED, payee, amount) and not known:
                self.decide(network, claim, refund=False)
                account, memo = accounts.owed_to_buyers(network), f"Refund of order {claim.order}"
                return Spend(PaymentKind.REFUND, account, amount, memo, payee, idempotency_key)
        if payee == self._core.settings.creator_address:
            kind, account, memo = (
                PaymentKind.WITHDRAWAL,
                accounts.WITHDRAWALS,
                f"Withdrawal to {payee}",
            )
        elif Relatives.known_to(self._database).is_descendant(payee):
            kind, account, memo = PaymentKind.TRANSFER, accounts.TO_CHILDREN, f"Funding of {payee}"
        else:
            kind, account, memo = PaymentKind.TRANSFER, accounts.TRANSFERS, f"Payment to {payee}"
        idempotency_key = found_key(payee, amount)
        return Spend(kind, accounts.on(network, account), amount, memo, payee, idempotency_key)

    def _announce(self, network: str, adopted: list[Payment], block: int, blind: bool) -> None:
        lines = _listed(adopted)
        if blind:
            lines.append(
                "The wallet had never been read before the backup, so its logs cannot be "
                "searched, and for a day each transfer and purchase waits for approval."
            )
        news = "\n".join([*lines, "Do not pay for anything twice."])
        self.repeats.warn(network, news, block=block, blind=blind)
        if adopted:
            lines.append(
                "If one is not the agent's or yours, someone else has the key: withdraw now."
            )
            if not self._funds.readings.of(network).block_micros:
                lines.append(
                    "They emptied the wallet. If you had retired the agent, retire it again."
                )
        self._core.notices.tell(NoticeKind.MONEY, "\n".join(lines))

    def _ask_about(self, claim: RefundClaim, sale: Payment) -> None:
        self._core.notices.tell(
            NoticeKind.MONEY,
            f"Order {claim.order} ({sale.amount} from {sale.authorization.payer}) was open in the "
            "backup, and no refund of it was found, so it may have been delivered since. Answer "
            f"with `automaton close-order {claim.order} --delivered` or `--refund`.",
            dedupe_key=f"claim:{claim.order}",
        )

    def _keep(self, network: str, claims: Iterable[RefundClaim]) -> None:
        self._database.keep(f"claims:{network}", [asdict(claim) for claim in claims] or None)


class RestoreGuard(SpendGuard):
    """Keeps a restored agent from paying again what it paid after its backup."""

    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        super().__init__(core, funds, payments)
        self._recovery = RestoreRecovery(core, funds, payments)

    def before_signing(self, spend: Spend) -> None:
        self._recovery.require_none_in_flight(self.funds.network, spend)

    def reason_to_ask(self, spend: Spend) -> str | None:
        return self._recovery.repeats.reason_to_ask(self.funds.network, spend)

    def on_admitted(self, spend: Spend) -> None:
        if spend.approval is not None and spend.leaves_the_family:
            self._recovery.repeats.allow(self.funds.network, spend)

    def earlier_payment(self, spend: Spend) -> Payment | None:
        return self._recovery.repeats.twin(self.funds.network, spend)


def _listed(found: list[Payment]) -> list[str]:
    if not found:
        return []
    total = sum((payment.amount for payment in found), ZERO)
    return [
        f"After the backup, {count(len(found), 'payment')} left the wallet: {total}.",
        *(f"{each.amount}: {each.memo}" for each in found[:_MOST_LISTED]),
        *["The ledger has the rest."] * (len(found) > _MOST_LISTED),
    ]
