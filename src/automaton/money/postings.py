"""Books what the chain has shown. Only here does a payment settle or become void.

The books follow the balance at once. A rise that no open sale can explain is booked as unnamed, and
gets its name when the logs are read. A fall is left unbooked, which keeps it from being spent, and
freezes the wallet only once the logs show where it went. Call all of it inside a transaction.
"""

from automaton.core.base import Core
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.text import Exposure
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.backlog import Backlog, Gap
from automaton.money.balance_check import BalanceCheck, BookState
from automaton.money.chain import Transfer
from automaton.money.funds import SyncCursor
from automaton.money.gate import Gate
from automaton.money.guards import Relatives
from automaton.money.payments import Payment, PaymentKind, PaymentState
from automaton.money.sellers import SellerRefunds

# Anyone can send dust; it is booked, but not worth a notice.
_LEAST_ANNOUNCED = Usd.parse("0.01")


class Postings:
    def __init__(self, core: Core, gate: Gate, network: str) -> None:
        self._core = core
        self._gate = gate
        self._funds = gate.funds
        self._books = gate.funds.books
        self._payments = gate.payments
        self._network = network
        self._wallet = accounts.wallet(network)
        self._deposits = accounts.on(network, accounts.DEPOSITS)
        self._unnamed = accounts.unnamed_deposits(network)
        self._losses = accounts.on(network, accounts.LOSSES)
        self._refunds = SellerRefunds(core, gate.funds, gate.payments)
        self.backlog = Backlog(core.database, network)

    @property
    def cursor(self) -> SyncCursor:
        return self._funds.cursors.of(self._network)

    def known(self) -> BookState:
        with self._core.database.transaction():
            booked = self._books.net(self._wallet) - self._missing()
            return BookState(self._payments.open(self._network), self.backlog.watches(), booked)

    def open_sales(self) -> list[Payment]:
        return [
            each for each in self._payments.open(self._network) if each.kind is PaymentKind.SALE
        ]

    def book_check(self, found: BalanceCheck) -> None:
        before, block, now = self.cursor, found.block.number, self._core.clock.now()
        if block != before.block:
            self._note(block=block, block_micros=found.balance.micros, advanced_at=now)
        if before.block is not None and block > before.block:
            opening = Usd(before.block_micros)
            self.backlog.keep(Gap.unread(before.block, block, opening, found.balance, now))
        if found.moved:
            self._note(moved_at_block=block)
        # Another process may have resolved or looked at some of them meanwhile.
        still_open = {payment.id for payment in self._payments.open(self._network)}
        watches = self.backlog.watches()
        for payment_id, watch in found.watches.items():
            earlier = watches.get(payment_id)
            if payment_id in still_open and (not earlier or earlier.looked_at <= watch.looked_at):
                self.backlog.watch(payment_id, watch)
        for payment, transaction in found.paid:
            if payment.id in still_open:
                self._settle_own(payment, block, transaction)
        for payment in found.expired:
            if payment.id in still_open:
                self._void(payment)
        for sale, transfer in found.proven:
            self.prove(sale, transfer)
        for observer in self._gate.observers:
            observer.on_reading(self._network, found.block, first=before.block is None)
        self.level()

    def prove(self, sale: Payment, moved: Transfer) -> None:
        """Resolve a sale by what its nonce moved."""
        if self._payments.get(sale.id).state is not PaymentState.OPEN:
            return
        # A Transfer in blocks that are closed came before the order, and has been booked already.
        unread = self.backlog.is_unread(moved.block - 1, moved.block)
        if not (unread and moved.looks_like(sale.authorization)):
            self._void(sale)
            return
        sale = self._settle(sale, moved.block, moved.transaction)
        self._books.enter(
            sale.amount,
            debit=self._wallet,
            credit=accounts.owed_to_buyers(self._network),
            memo=f"{sale.memo}: {sale.receipt}",
            reference=sale.reference,
        )
        # The money may have arrived before its order did.
        early = min(sale.amount, self._still_unnamed(), -self._surplus())
        if early > ZERO:
            self._books.enter(early, debit=self._unnamed, credit=self._wallet, memo=sale.memo)

    def close(self, gap: Gap, me: str) -> bool:
        """Name what moved in the gap, if its logs add up and hold every payment known in it."""
        if (matched := self.match(gap, me)) is None:
            return False
        traced, others = matched
        self.backlog.close(gap)
        for payment_id, transaction in traced.items():
            self._core.database.update("payments", payment_id, transaction_hash=transaction)
        for transfer in others:
            if transfer.recipient == me.lower():
                self._name(transfer, gap)
        self._depart([transfer for transfer in others if transfer.sender == me.lower()])
        self.level()
        return True

    def match(self, gap: Gap, me: str) -> tuple[dict[int, str], list[Transfer]] | None:
        """Find each settled payment's transaction, and the transfers that are left over."""
        if gap.opening + gap.logged(me) != gap.closing:
            return None
        traced, others = {}, sorted(gap.found, key=lambda t: (t.block, t.log_index))
        for each in self.backlog.untraced(gap):
            alike = (t for t in others if t.looks_like(each.signed))
            own = next((t for t in alike if each.transaction in (None, t.transaction)), None)
            if own is None:
                return None
            others.remove(own)
            traced[each.payment] = own.transaction
        return traced, others

    def level(self) -> None:
        """Void the sales that the logs have ruled out, and book what no other can explain."""
        self._note(scanned_to=self.backlog.scanned_to())
        cursor, watches, claimable = self.cursor, self.backlog.watches(), ZERO
        for sale in self.open_sales():
            if (watch := watches.get(sale.id)) is None:
                continue
            if watch.used_by is None:
                unread = self.backlog.is_unread(watch.unused_at, cursor.moved_at_block)
                claimable += sale.amount if unread else ZERO
            elif self.backlog.is_unread(watch.unused_at, watch.used_by):
                claimable += watch.share
            else:
                self._void(sale)
        surplus, where = self._surplus(), f"found at block {cursor.block}"
        if cursor.scanned_to is not None:
            rise = max(surplus - claimable, ZERO)
            self._books.enter(rise, debit=self._wallet, credit=self._unnamed, memo=f"Money {where}")
        elif (rest := surplus + self._still_unnamed()) > ZERO:
            # No logs are read from before the first reading.
            self._arrive(rest, self._deposits, f"Deposit {where}")
            self._announce_deposit(rest)
        if cursor.scanned_to is None:
            self._books.enter(
                self._still_unnamed(),
                debit=self._unnamed,
                credit=self._wallet,
                memo="Not a deposit",
            )
            missing = self._missing() - self._surplus()
            self._note(missing_micros=missing.micros, written_off_micros=0)
        self._announce_freeze()

    def accept(self) -> None:
        """Book what the wallet lacks as a loss. A rise may be a buyer's, so it is left alone."""
        unproven = max(-self._surplus(), ZERO)
        memo = f"Shortfall at block {self.cursor.block}, accepted by the owner"
        loss = self._missing() + unproven
        self._books.enter(loss, debit=self._losses, credit=self._wallet, memo=memo)
        written_off = self.cursor.written_off_micros + unproven.micros
        self._note(missing_micros=0, written_off_micros=written_off)
        self.level()

    def start_afresh(self) -> None:
        """Forget a chain that was reset, so that the next reading is a first one."""
        self.backlog.clear()
        self._funds.cursors.keep(self._network, SyncCursor())

    def announce_unexplained(self) -> None:
        """Tell the owner of what a round of the scan has left without a name."""
        notices, unnamed = self._core.notices, self._still_unnamed()
        news = unnamed - Usd(self.cursor.announced_micros)
        if news >= _LEAST_ANNOUNCED:
            notices.tell(
                NoticeKind.MONEY,
                f"The wallet on {self._network} rose by {news}, which can be spent. "
                "The logs that say where it came from have not been read yet.",
            )
        if not ZERO < news < _LEAST_ANNOUNCED:
            self._note(announced_micros=unnamed.micros)
        if (fall := -self._surplus()) > ZERO:
            notices.tell(
                NoticeKind.MONEY,
                f"The wallet on {self._network} holds {fall} less than its books, and only what "
                "it holds is spent. The logs that say why have not been read yet. If someone else "
                "may have the key, withdraw now.",
                dedupe_key="fall",
            )
        for observer in self._gate.observers:
            observer.review(self._network)

    def _missing(self) -> Usd:
        return Usd(self.cursor.missing_micros)

    def _surplus(self) -> Usd:
        """Give what the wallet holds beyond what the books and the logs account for."""
        return Usd(self.cursor.block_micros) + self._missing() - self._books.net(self._wallet)

    def _still_unnamed(self) -> Usd:
        return -self._books.net(self._unnamed)

    def _settle(self, payment: Payment, block: int, transaction: str | None) -> Payment:
        self._payments.resolve(payment, PaymentState.SETTLED, transaction)
        self.backlog.stop_watching(payment.id)
        if self.backlog.is_unread(block - 1, block):
            self.backlog.expect(payment, block, transaction)
        return self._payments.get(payment.id)

    def _settle_own(self, payment: Payment, block: int, transaction: str | None) -> None:
        assert payment.hold is not None
        hold = self._funds.holds.get(payment.hold)
        payment = self._settle(payment, block, transaction)
        self._funds.holds.post(
            hold, payment.amount, note=payment.receipt, reference=payment.reference
        )
        if payment.kind is PaymentKind.WITHDRAWAL:
            self._funds.repay_owner(self._network, payment.amount)
        self._tell_agent(payment, f"has arrived ({payment.receipt}). Do not send it again.")

    def _void(self, payment: Payment) -> None:
        self._payments.resolve(payment, PaymentState.VOID)
        self.backlog.stop_watching(payment.id)
        if payment.hold is not None:
            self._funds.holds.void(self._funds.holds.get(payment.hold))
        # An approved one is tried again, and its request tells the outcome.
        if payment.approval is None:
            self._tell_agent(payment, "expired unused. Nothing was paid.")

    def _tell_agent(self, payment: Payment, outcome: str) -> None:
        """A tool that reports the outcome itself withdraws this."""
        if payment.kind is PaymentKind.TRANSFER:
            transfer = f"Your transfer of {payment.amount} to {payment.authorization.payee}"
            self._core.inbox.post(
                Reason.NEWS, f"{transfer} {outcome}", slot=payment.news_slot, exposure=Exposure.NONE
            )

    def _name(self, transfer: Transfer, gap: Gap) -> None:
        origin = f"from {transfer.sender}, transaction {transfer.transaction}"
        is_descendant = Relatives.known_to(self._core.database).is_descendant(transfer.sender)
        refunds, rest = self._refunds, transfer.amount
        for amount, expense in refunds.take(self._network, transfer, gap.at, whole=is_descendant):
            self._arrive(amount, expense.debit, f"Refund {origin}, of {expense.memo}", expense.job)
            rest -= amount
        if not is_descendant:
            self._arrive(rest, self._deposits, f"Deposit {origin}")
            return self._announce_deposit(rest)
        self._arrive(rest, accounts.on(self._network, accounts.FROM_CHILDREN), f"Returned {origin}")
        # What a descendant owed the owner for allowance travels with its USDC.
        inherited = accounts.on(self._network, accounts.INHERITED_DEBT)
        self._books.enter(
            min(rest, -self._books.net(inherited)),
            debit=inherited,
            credit=accounts.owed_to_owner(self._network),
            memo="Allowance that a descendant bought with this USDC",
        )

    def _arrive(self, amount: Usd, credit: str, memo: str, job: int | None = None) -> None:
        """Book money that came in, some of which may be in the books already, unnamed."""
        named = min(amount, self._still_unnamed())
        for part, debit in ((named, self._unnamed), (amount - named, self._wallet)):
            self._books.enter(part, debit=debit, credit=credit, memo=memo, job=job)

    def _depart(self, transfers: list[Transfer]) -> None:
        """Account for money that left by no payment of the books'."""
        adopted: list[Transfer] = []
        for observer in self._gate.observers:
            adopted += observer.adopt(self._network, [t for t in transfers if t not in adopted])
        for transfer in transfers:
            written_off = min(transfer.amount, Usd(self.cursor.written_off_micros))
            self._note(written_off_micros=self.cursor.written_off_micros - written_off.micros)
            if transfer in adopted:
                memo = f"Not lost after all: transaction {transfer.transaction}"
                self._books.enter(written_off, debit=self._wallet, credit=self._losses, memo=memo)
            else:
                self._note(missing_micros=(self._missing() + transfer.amount - written_off).micros)
                went = f"{transfer.amount} to {transfer.recipient} on {self._network}"
                self._core.audit.record("chain", f"{went}, transaction {transfer.transaction}")

    def _announce_deposit(self, amount: Usd) -> None:
        if amount >= _LEAST_ANNOUNCED:
            text = f"A deposit of {amount} arrived on {self._network}."
            self._core.notices.tell(NoticeKind.MONEY, text)

    def _announce_freeze(self) -> None:
        if self._network != self._funds.network:
            return
        if self._surplus() >= ZERO:
            self._core.notices.clear("fall")
        if not self._funds.frozen:
            self._core.notices.clear("frozen")
            return
        self._core.notices.tell(
            NoticeKind.FROZEN,
            f"The chain differs from the books by {-self._missing()}, which no payment of "
            "the agent's explains, so the wallet is frozen. See `automaton reconcile`; if someone "
            "else has the key, withdraw now.",
            dedupe_key="frozen",
        )

    def _note(self, **changes: object) -> None:
        self._funds.cursors.note(self._network, **changes)
