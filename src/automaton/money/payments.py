"""Stores every authorization that can move this wallet's USDC, in or out, before it is sent."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.database import Database, Row, old_ids, remove
from automaton.core.fields import Address
from automaton.core.text import storable
from automaton.core.usd import Usd
from automaton.money.accounts import TO_CHILDREN, is_under
from automaton.money.signing import Authorization

_MIGRATIONS = [
    """
    CREATE TABLE payments (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        network TEXT NOT NULL,
        kind TEXT NOT NULL,
        state TEXT NOT NULL DEFAULT 'open',
        payer TEXT NOT NULL,
        payee TEXT NOT NULL,
        micros INTEGER NOT NULL,
        valid_after INTEGER NOT NULL,
        valid_before INTEGER NOT NULL,
        nonce TEXT NOT NULL,
        signature TEXT NOT NULL,
        memo TEXT NOT NULL,
        hold INTEGER,
        intent TEXT,
        seller TEXT,
        turn INTEGER,
        approval INTEGER UNIQUE,
        envelope TEXT,
        reply TEXT,
        concluded INTEGER NOT NULL DEFAULT 0,
        resolved_at REAL,
        transaction_hash TEXT,
        UNIQUE (network, payer, nonce)
    );
    CREATE INDEX payments_open ON payments (network) WHERE state = 'open';
    CREATE INDEX payments_by_intent ON payments (intent) WHERE intent IS NOT NULL;
    CREATE INDEX payments_by_seller ON payments (seller) WHERE seller IS NOT NULL;
    CREATE INDEX payments_transfers ON payments (id) WHERE kind = 'transfer';
    CREATE INDEX payments_unconcluded ON payments (id) WHERE NOT concluded AND seller IS NOT NULL;
    """,
    "CREATE INDEX payments_by_payee ON payments (payee, network, state) WHERE kind = 'purchase';",
    "CREATE INDEX payments_in_the_cloud ON payments (at) WHERE kind = 'cloud';",
    "ALTER TABLE payments ADD COLUMN claimed_transaction TEXT;",
    """
    ALTER TABLE payments ADD COLUMN goods_path TEXT;
    ALTER TABLE payments ADD COLUMN goods BLOB;
    ALTER TABLE payments ADD COLUMN awaited_request BLOB;
    """,
    """
    ALTER TABLE payments ADD COLUMN order_taken INTEGER NOT NULL DEFAULT false;
    UPDATE payments SET order_taken = true
        WHERE reply GLOB 'HTTP 202' || char(10) || '*"status_url":*/orders/*';
    """,
    "CREATE INDEX payments_withdrawn ON payments (lower(payee)) WHERE kind = 'withdrawal';",
]
MOST_UNANSWERED = 3
RECENT_PAYMENTS = 10

# An unconcluded payment is what keeps a repeat from paying twice, and a seller is judged by its
# most recent ones.
_SPENT = f"""
    kind IN ('purchase', 'thought') AND state != 'open' AND reply IS NULL
    AND (concluded OR state = 'void')
    AND id < (
        SELECT id FROM payments AS later WHERE later.seller = payments.seller
        ORDER BY id DESC LIMIT 1 OFFSET {RECENT_PAYMENTS - 1}
    )
"""


class PaymentKind(StrEnum):
    THOUGHT = "thought"
    PURCHASE = "purchase"
    TRANSFER = "transfer"
    TOP_UP = "top-up"  # Credits to think on.
    CLOUD = "cloud"  # Sandboxes, domains and credits that the agent chooses to buy or give.
    REFUND = "refund"
    WITHDRAWAL = "withdrawal"
    SALE = "sale"  # The only incoming kind.

    @property
    def is_transfer(self) -> bool:
        """Say whether the limits on the number of transfers count it."""
        return _KINDS[self].transfer

    @property
    def gives_back(self) -> bool:
        """Say whether it returns money, so that neither a pause nor a freeze holds it up."""
        return _KINDS[self].gives_back


class _KindTraits(NamedTuple):
    chosen: bool = False
    """The agent chose to send it away, so the caps over its family cover it."""
    transfer: bool = False
    gives_back: bool = False


# A new kind needs a row here and at least one in `limits.RULES`. The gate fails without either.
_KINDS = {
    PaymentKind.THOUGHT: _KindTraits(),
    PaymentKind.PURCHASE: _KindTraits(chosen=True),
    PaymentKind.TRANSFER: _KindTraits(chosen=True, transfer=True),
    PaymentKind.TOP_UP: _KindTraits(),
    PaymentKind.CLOUD: _KindTraits(chosen=True, transfer=True),
    PaymentKind.REFUND: _KindTraits(gives_back=True),
    PaymentKind.WITHDRAWAL: _KindTraits(gives_back=True),
    PaymentKind.SALE: _KindTraits(),
}


class PaymentState(StrEnum):
    OPEN = "open"  # Nobody knows yet. The money stays held.
    SETTLED = "settled"
    VOID = "void"


@dataclass(frozen=True)
class Spend:
    """Describes a request to spend, as the limits see it."""

    kind: PaymentKind
    account: str
    amount: Usd
    memo: str = ""
    payee: Address | None = None
    idempotency_key: str | None = None
    """Equal for a repeat of the same request."""
    seller: str | None = None
    """The host that is to deliver something for it."""
    seller_approved: bool = False
    """The owner has approved that host for this purpose, and so need not list it."""
    turn: int | None = None
    approval: int | None = None
    from_allowance: bool = False
    """A transfer to a child that moves allowance, not USDC."""
    credits: str | None = None
    """The account of prepaid credits that pays, if the wallet does not."""
    ordered: bool = False
    """By the owner, who need not be asked again."""
    by_descendant: bool = False
    """The root judges it by the caps that cover the family, and by no other limit."""
    job: int | None = None
    """For a thought or a purchase: the job whose cost and budget it counts toward."""

    @property
    def leaves_the_family(self) -> bool:
        return _KINDS[self.kind].chosen and not is_under(self.account, TO_CHILDREN)


@dataclass(frozen=True)
class GoodsFile:
    path: str
    """In the workspace."""
    content: bytes


@dataclass(frozen=True)
class Payment:
    id: int
    at: float
    network: str
    kind: PaymentKind
    state: PaymentState
    authorization: Authorization
    signature: str
    memo: str
    hold: int | None
    envelope: dict[str, Any]
    reply: str | None
    """What it bought, until that is safely with whoever asked."""
    acknowledged: bool
    """Whoever asked has the goods or knows the outcome, so asking again is a new request."""
    resolved_at: float | None
    transaction_hash: str | None
    claimed_transaction: str | None = None
    """Where a facilitator or a seller says that it was settled. Only the chain proves that."""
    approval: int | None = None
    goods: GoodsFile | None = None
    """The file that `reply` names."""
    awaited_request: bytes | None = None
    """The body of the model call that it pays for, until the gateway has answered or failed."""
    order_taken: bool = False
    """Whether `reply` only accepts an order, whose result the same payment collects later."""

    @property
    def amount(self) -> Usd:
        return self.authorization.amount

    @property
    def news_slot(self) -> str:
        return f"payment:{self.id}"

    @property
    def undelivered_notice(self) -> str:
        return f"undelivered:{self.id}"

    @property
    def reference(self) -> str:
        """Name its entry in the books. The transaction will not do: it can settle many payments."""
        return f"{self.network}:{self.authorization.payer}:{self.authorization.nonce}"

    @property
    def receipt(self) -> str:
        where = f", transaction {self.transaction_hash}" if self.transaction_hash else ""
        return f"nonce {self.authorization.nonce}{where}"


def found_key(payee: Address, amount: Usd) -> str:
    """Give the idempotency key of a payment that only the chain knew of."""
    return f"found {payee} {amount.micros}"


def refund_key(order: int) -> str:
    return f"refund {order}"


class Payments:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("payments", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(
        self,
        network: str,
        spend: Spend,
        authorization: Authorization,
        signature: str,
        *,
        hold: int | None = None,
        envelope: dict[str, Any] | None = None,
    ) -> Payment:
        if spend.approval is not None:
            # A payment that expired unused gives its approval back.
            sql = "UPDATE payments SET approval = NULL WHERE approval = ? AND state = 'void'"
            self._database.run(sql, spend.approval)
        payment_id = self._database.insert(
            "payments",
            at=self._clock.now(),
            network=network,
            kind=spend.kind,
            payer=authorization.payer,
            payee=authorization.payee,
            micros=authorization.amount.micros,
            valid_after=authorization.valid_after,
            valid_before=authorization.valid_before,
            nonce=authorization.nonce,
            signature=signature,
            memo=storable(spend.memo),
            hold=hold,
            intent=spend.idempotency_key and f"{network} {spend.idempotency_key}",
            seller=spend.seller,
            turn=spend.turn,
            approval=spend.approval,
            envelope=envelope and json.dumps(envelope),
        )
        return self.get(payment_id)

    def get(self, payment_id: int) -> Payment:
        return self._select("id = ?", payment_id)[0]

    def by_nonce(self, network: str, authorization: Authorization) -> Payment | None:
        condition = "network = ? AND payer = ? AND nonce = ?"
        found = self._select(condition, network, authorization.payer, authorization.nonce)
        return next(iter(found), None)

    def by_approval(self, approval: int) -> Payment | None:
        """Find the payment that has used it, or still may."""
        return next(iter(self._select("approval = ? AND state != 'void'", approval)), None)

    def open(self, network: str) -> list[Payment]:
        return self._select("state = 'open' AND network = ? ORDER BY id", network)

    def unfinished(
        self, network: str, idempotency_key: str, memo: str | None = None
    ) -> Payment | None:
        """Find the last payment for this request, if signing another could be paying twice."""
        condition = "intent = ?1 AND (?2 IS NULL OR memo = ?2) ORDER BY id DESC LIMIT 1"
        last = self._select(condition, f"{network} {idempotency_key}", memo and storable(memo))
        if (
            not last
            or last[0].acknowledged
            or (last[0].state is PaymentState.VOID and not last[0].reply)
        ):
            return None
        return last[0]

    def found(self, network: str, payee: Address, amount: Usd) -> Payment | None:
        """Find a payment that only the chain knew of, and that no request has claimed."""
        key = f"{network} {found_key(payee, amount)}"
        return next(iter(self._select("intent = ? AND NOT concluded LIMIT 1", key)), None)

    def acknowledge_all_found(self, network: str) -> None:
        sql = "UPDATE payments SET concluded = true WHERE intent GLOB ?"
        self._database.run(sql, f"{network} found *")

    def distrusted(self, seller: str) -> bool:
        """Say whether too many of a seller's recent payments brought nothing back."""
        recent = self._select("seller = ? ORDER BY id DESC LIMIT ?", seller, RECENT_PAYMENTS)
        # One that is still awaited is under way, or was cut off at this end.
        judged = (p for p in recent if p.state is not PaymentState.VOID and not p.awaited_request)
        unanswered = [p for p in judged if not (p.acknowledged or p.reply)]
        return len(unanswered) >= MOST_UNANSWERED

    def undelivered(self) -> list[Payment]:
        condition = "NOT concluded AND seller IS NOT NULL AND state = 'settled' AND reply IS NULL"
        return self._select(f"{condition} AND awaited_request IS NULL ORDER BY id")

    def was_withdrawn_to(self, address: str) -> bool:
        sql = "SELECT 1 FROM payments WHERE kind = 'withdrawal' AND lower(payee) = ? LIMIT 1"
        return bool(self._database.row(sql, address.lower()))

    def count_from(self, network: str, seller: str) -> int:
        """Count the purchases from a host that were paid or still may be, up to two."""
        paid = "seller = ? AND +network = ? AND +kind = 'purchase' AND +state != 'void'"
        sql = f"SELECT count(*) FROM (SELECT 1 FROM payments WHERE {paid} LIMIT 2)"
        return int(self._database.value(sql, seller, network))

    def purchases_from(self, network: str, payee: Address, most: int) -> list[Payment]:
        """List the settled purchases from a payee, newest first."""
        condition = "kind = 'purchase' AND payee = ? AND network = ? AND state = 'settled'"
        return self._select(f"{condition} ORDER BY id DESC LIMIT ?", payee, network, most)

    def resolve(
        self, payment: Payment, state: PaymentState, transaction_hash: str | None = None
    ) -> None:
        assert self.get(payment.id).state is PaymentState.OPEN, (
            f"payment {payment.id} resolved twice"
        )
        self._database.update(
            "payments",
            payment.id,
            state=state,
            resolved_at=self._clock.now(),
            transaction_hash=transaction_hash,
        )

    def note_transaction(self, payment: Payment, claimed: str) -> None:
        if claimed:
            self._database.update("payments", payment.id, claimed_transaction=claimed)

    def keep_reply(
        self,
        payment: Payment,
        reply: str | None,
        goods: GoodsFile | None = None,
        *,
        order_taken: bool = False,
    ) -> None:
        path, content = (goods.path, goods.content) if goods else (None, None)
        self._database.update(
            "payments",
            payment.id,
            reply=reply,
            goods_path=path,
            goods=content,
            order_taken=order_taken,
        )

    def await_answer(self, payment: Payment, request: bytes | None) -> None:
        self._database.update("payments", payment.id, awaited_request=request)

    def awaited_since(self, before: float) -> list[Payment]:
        condition = "NOT concluded AND seller IS NOT NULL AND awaited_request IS NOT NULL"
        return self._select(f"{condition} AND at < ?", before)

    def acknowledge(self, payment: Payment) -> None:
        dropped = dict.fromkeys(("reply", "envelope", "goods_path", "goods", "awaited_request"))
        self._database.update("payments", payment.id, concluded=True, **dropped)

    def _select(self, condition: str, *values: object) -> list[Payment]:
        rows = self._database.rows(f"SELECT * FROM payments WHERE {condition}", *values)
        return [_payment(row) for row in rows]


def _payment(row: Row) -> Payment:
    authorization = Authorization(
        row["payer"],
        row["payee"],
        Usd(row["micros"]),
        row["valid_after"],
        row["valid_before"],
        row["nonce"],
    )
    return Payment(
        id=row["id"],
        at=row["at"],
        network=row["network"],
        kind=PaymentKind(row["kind"]),
        state=PaymentState(row["state"]),
        authorization=authorization,
        signature=row["signature"],
        memo=row["memo"],
        hold=row["hold"],
        envelope=json.loads(row["envelope"] or "{}"),
        reply=row["reply"],
        acknowledged=bool(row["concluded"]),
        resolved_at=row["resolved_at"],
        transaction_hash=row["transaction_hash"],
        claimed_transaction=row["claimed_transaction"],
        approval=row["approval"],
        goods=GoodsFile(row["goods_path"], row["goods"]) if row["goods_path"] else None,
        awaited_request=row["awaited_request"],
        order_taken=bool(row["order_taken"]),
    )


def forget_purchases(core: Core, before: float) -> int:
    old = old_ids(core.database, "payments", before, finished=_SPENT)
    return remove(core.database, "payments", old)


def forget_sale(core: Core, payment_id: int, order: int) -> None:
    """Remove a sale and its refund together, or an order left open would be refunded again."""
    network = core.database.value("SELECT network FROM payments WHERE id = ?", payment_id)
    sql = "DELETE FROM payments WHERE (id = ? OR intent = ?) AND state != 'open'"
    core.database.run(sql, payment_id, f"{network} {refund_key(order)}")
