"""The owner's commands, each in a process of its own, and what the owner sees at the end."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.backup import post_restore
from automaton.features.children import withdrawals
from automaton.features.children.protocol import ChildStage
from automaton.features.children.registry import FamilyRegistry
from automaton.features.shop import commands
from automaton.money.bank import open_bank
from automaton.money.gate import Gate
from automaton.runtime.withdrawals import send_to_owner
from tests.simulation.auditor import CLOSED, Statement
from tests.simulation.chain import OWNER
from tests.simulation.homes import CHILD, CHILD_ID


class SimulatedOwner:
    def __init__(self, home, clock):
        self._home, self._clock = home, clock
        self._backup = None
        self.core = Core(home, clock)
        """Only to look and to approve, which no crash interrupts."""
        self._gate = Gate(self.core)

    async def withdraw(self, micros):
        await send_to_owner(open_bank(self._open()), OWNER, micros and Usd(micros))
        return True

    async def clean_up_child(self):
        await asyncio.to_thread(withdrawals.clean_up, self._open(), CHILD, None)

    async def close_order(self, number, refund):
        close = post_restore.close_order
        await asyncio.to_thread(close, self._open(), number, refund=refund, passphrase=None)

    async def pause(self, seconds):
        self.core.switch.engage(Control.PAUSED)
        await asyncio.sleep(seconds)
        self.core.switch.release()

    def back_up(self):
        with closing(sqlite3.connect(self._home.database)) as books:
            books.backup(copy := sqlite3.connect(":memory:"))
        self._backup = copy, self._clock.now()

    def restore(self):
        """Replaces the books with the backup's, as after the loss of the disk."""
        self.core.database.close()
        for ending in ("", "-wal", "-shm"):
            Path(f"{self._home.database}{ending}").unlink(missing_ok=True)
        copy, taken_at = self._backup
        with closing(sqlite3.connect(self._home.database)) as books, closing(copy):
            books.execute("PRAGMA synchronous = OFF")
            copy.backup(books)
        self.core = self._open()
        self._gate = Gate(self.core)
        post_restore.make_safe(self.core, taken_at, books_kept=False)

    async def catch_up(self):
        await asyncio.to_thread(post_restore.catch_up, self._home, self._clock)

    def approve_transfers(self, agrees):
        approvals = Approvals(self.core)
        for request in approvals.live(ApprovalState.PENDING):
            micros = Usd.parse(request.terms["amount"]).micros
            if request.tool == "transfer_usdc" and agrees(micros):
                approvals.decide(request.id, approve=True)

    def orders(self):
        return commands.sales(self.core, 1000)

    def has_open_orders(self):
        return any(order.status not in CLOSED for order in self.orders())

    def orders_asked_about(self):
        asked = " ".join(notice.text for notice in self.core.notices.standing())
        return [order for order in self.orders() if f"close-order {order.id} --" in asked]

    def childs_address(self):
        return FamilyRegistry(self.core).get(CHILD_ID).address.lower()

    def child_is_gone(self):
        return FamilyRegistry(self.core).get(CHILD_ID).stage is ChildStage.CLEANED_UP

    def all_is_settled(self):
        funds = self._gate.funds
        unread = funds.cursors.of(funds.network).scanned_to is not None
        return not (unread or funds.held() or self.has_open_orders())

    def statement(self):
        """Gathers what `ledger`, `status`, `orders` and the notices show."""
        funds, totals = self._gate.funds, Counter()
        for entry in funds.books.entries():
            totals[entry.debit] += entry.amount.micros
            totals[entry.credit] -= entry.amount.micros
        return Statement(
            accounts=totals,
            held=funds.held().micros,
            orders={(o.payer.lower(), o.nonce): str(o.status) for o in self.orders()},
            ever_frozen=any(n.kind is NoticeKind.FROZEN for n in self.core.notices.after(0)),
        )

    def _open(self):
        return Core(self._home, self._clock)
