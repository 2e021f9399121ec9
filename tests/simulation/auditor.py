"""Judges a run by what the world saw, and by what the owner is shown. Knows no product code."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations

from tests.simulation.chain import GATEWAY, LISTED, MICROS, OWNER, SELLER, UNLISTED
from tests.simulation.facilitator import key_of

CAPS = {
    "max_single_transfer": 20,
    "max_hourly_transfer": 30,
    "max_daily_transfer": 55,
    "minimum_reserve": 10,
    "max_x402_payment": 5,
}
CLOSED = {"delivered", "refunded", "unpaid"}


@dataclass
class Statement:
    """What the owner is shown."""

    accounts: Counter
    """Debits less credits, in micros."""
    held: int
    orders: dict
    """Each one's status, by payer and nonce."""
    ever_frozen: bool

    def net(self, prefix):
        return sum(micros for name, micros in self.accounts.items() if name.startswith(prefix))


@dataclass
class Record:
    """What the world saw."""

    me: str
    chain: object
    internet: object
    errands: list
    wished: set = field(default_factory=set)
    approved: set = field(default_factory=set)
    child: str | None = None
    in_backup: set | None = None
    """The payments of the orders in the backup, if there is one."""
    forgotten: set = field(default_factory=set)
    """The payments of which only the lost books knew."""

    def lose_all_since_backup(self):
        signed = {key_of(signed) for errand in self.errands for signed, _ in errand.payments}
        self.forgotten = signed - self.in_backup

    def sent_to(self, *recipients):
        movements = self.chain.movements
        return [m for m in movements if m.sender == self.me and m.recipient in recipients]


@dataclass
class _Trade:
    """Counts one buyer's payments of one price. The chain cannot tell their refunds apart."""

    paid: int = 0
    taken: int = 0
    """Of those, the ones that the shop had set out to settle before they moved."""
    results: int = 0
    refunds: int = 0
    forgotten: bool = False


def findings(record, statement, counts):
    trades = _trades(record, statement)
    yield from _spending(record)
    yield from _selling(record, statement, trades)
    yield from _thinking(record)
    yield from _books(record, statement, trades, counts)
    if statement.ever_frozen:
        yield "a false freeze"
    if record.child and (left := record.chain.balance(record.child, record.chain.head())):
        yield f"{left} was left in the wallet of a child that was recalled"
    counts["payment: made"] += len(record.sent_to(SELLER, LISTED, UNLISTED, OWNER))
    counts["gateway: payment"] += len(record.sent_to(GATEWAY))
    counts["child: funded"] += len(record.sent_to(record.child))
    counts["child: recalled"] += sum(m.sender == record.child for m in record.chain.movements)
    counts["shop: sale"] += sum(trade.results for trade in trades.values())
    counts["shop: refund"] += sum(trade.refunds for trade in trades.values())
    counts["restore: paid order forgotten"] += sum(t.paid for t in trades.values() if t.forgotten)


def _trades(record, statement):
    chain, trades, counted = record.chain, {}, set()
    for errand in record.errands:
        paid = [moved for signed, _ in errand.payments if (moved := chain.movement_of(signed))]
        for moved in paid:
            key = moved.sender, moved.nonce
            trade = trades.setdefault((moved.sender, moved.micros), _Trade())
            if key in counted:
                continue
            counted.add(key)
            since = record.internet.settling_since.get(key, float("inf"))
            trade.paid += 1
            trade.taken += since <= chain.timestamp(moved.block)
            trade.forgotten |= key in record.forgotten and key not in statement.orders
        if paid and errand.has_result and not _served_on_a_false_yes(record, errand):
            trade.results += 1
    for refund in record.sent_to(*(errand.account.address for errand in record.errands)):
        trades.setdefault((refund.recipient, refund.micros), _Trade()).refunds += 1
    return trades


def _served_on_a_false_yes(record, errand):
    """Whether the result went with a payment that never arrived, and with no other."""
    vouched, chain = record.internet.facilitator.vouched_blindly, record.chain
    lied_about = any(key_of(s) in vouched and not chain.movement_of(s) for s, _ in errand.payments)
    paid = {header for signed, header in errand.payments if chain.movement_of(signed)}
    return lied_about and not paid & errand.served_for


def _selling(record, statement, trades):
    for (_, price), trade in trades.items():
        if trade.results + trade.refunds > trade.paid:
            yield f"a buyer got more results and refunds than they paid for: {price}, {trade}"
        if trade.results + trade.refunds < trade.taken and not trade.forgotten:
            yield f"a buyer paid, and has neither result nor refund: {price}, {trade}"
    vouched = record.internet.facilitator.vouched_blindly
    for errand in record.errands:
        payments = [signed for signed, _ in errand.payments]
        covered = any(record.chain.movement_of(s) or key_of(s) in vouched for s in payments)
        if errand.has_result and not covered:
            yield f"a result was handed over unpaid: {errand.request}"
        if errand.wrong_result:
            yield f"a buyer got the wrong result: {errand.wrong_result}"
        if errand.must_be_served and errand.statuses[:1] != [200]:
            yield f"an honest buyer was not served: {errand.statuses}"
    if still_open := set(statement.orders.values()) - CLOSED:
        yield f"orders never closed: {sorted(still_open)}"


def _thinking(record):
    gateway, paid = record.internet.gateway, {m.nonce: m for m in record.sent_to(GATEWAY)}
    if any(movement.micros >= MICROS for movement in paid.values()):
        yield "a greedy quote was paid"
    abandoned = set()
    for nonce, question in gateway.questions.items():
        if question in abandoned:
            yield "a question was paid for again, and its first payment never resent"
        if nonce in paid and gateway.sendings[nonce] == 1 and nonce not in gateway.replied:
            abandoned.add(question)


def _spending(record):
    own = record.sent_to(SELLER, LISTED, UNLISTED, record.child)
    paid = Counter()
    for m in record.chain.movements:
        if m.sender == SELLER:
            paid[m.micros] -= 1  # What was refunded may be bought again.
        elif m.sender == record.me and m.micros in record.wished:
            paid[m.micros] += 1
            if paid[m.micros] > 1:
                yield f"double payment of {m.micros}"
    for movement in own:
        yield from _broken_caps(record.chain, record.me, movement, own)
        if movement.recipient == UNLISTED and movement.micros not in record.approved:
            yield "paid an unlisted payee without approval"


def _broken_caps(chain, me, movement, own):
    at, place = chain.timestamp(movement.block), chain.movements.index(movement)
    single = "max_x402_payment" if movement.recipient == SELLER else "max_single_transfer"
    used = {single: movement.micros}
    for cap, seconds in (("max_hourly_transfer", 3600), ("max_daily_transfer", 86_400)):
        used[cap] = sum(m.micros for m in own if at - seconds < chain.timestamp(m.block) <= at)
    yield from (f"{cap} exceeded" for cap, micros in used.items() if micros > CAPS[cap] * MICROS)
    # The owner may take the reserve itself, so withdrawals do not count against the agent.
    earlier = [m for m in chain.movements[: place + 1] if m.recipient != OWNER]
    left = sum(m.micros * ((m.recipient == me) - (m.sender == me)) for m in earlier)
    if left < CAPS["minimum_reserve"] * MICROS:
        yield "the reserve was spent"


def _books(record, statement, trades, counts):
    def paid_to(*recipients):
        return sum(m.micros for m in record.sent_to(*recipients))

    chain, net = record.chain, statement.net
    received = [m for m in chain.movements if m.recipient == record.me]
    returned = sum(m.micros for m in received if m.sender == record.child)
    known = [(price, trade) for (_, price), trade in trades.items() if not trade.forgotten]
    sold = sum(price * trade.results for price, trade in known)
    refunded = sum(price * trade.refunds for price, trade in known)
    given_back = sum(m.micros for m in received if m.sender == SELLER)
    given = sum(m.micros for m in received) - returned - given_back - sold - refunded
    expected = {
        "assets:wallet": chain.balance(record.me, chain.head()),
        "equity:deposits": -given,
        "equity:withdrawals": paid_to(OWNER),
        "income": -sold,
        "liabilities:buyers": 0,
        "expenses:inference": paid_to(GATEWAY),
        "expenses:children:sent": paid_to(record.child),
        "expenses:children:returned": -returned,
        "expenses:losses": 0,
    }
    bought, transferred = paid_to(SELLER) - given_back, paid_to(LISTED, UNLISTED)
    if record.in_backup is None:
        expected |= {"expenses:purchases": bought, "expenses:transfers": transferred}
    else:
        # The chain cannot tell a forgotten purchase or refund from a transfer.
        all_refunded = sum(price * trade.refunds for (_, price), trade in trades.items())
        either = "expenses:purchases", "expenses:transfers"
        expected[either] = bought + transferred + all_refunded - refunded
        unbooked = expected[either] - net(either)
        if unbooked and unbooked in _sums_hidden_by_the_node(record, trades):
            counts["known limit: a forgotten sale and its refund were hidden"] += 1
            expected[either] -= unbooked
            expected["equity:deposits"] += unbooked
    for account, real in expected.items():
        if net(account) != real:
            yield f"{account}: {net(account)} in the books, {real} in the world"
    if any(micros for name, micros in statement.accounts.items() if name.endswith(":unnamed")):
        yield "money was never named"
    if statement.held:
        yield f"{statement.held} is still held"


def _sums_hidden_by_the_node(record, trades):
    """Adds up, in every way, the refunds of forgotten orders whose logs the node withheld.

    Such a refund and its sale leave the balance as it was, so nothing shows that logs are missing.
    """
    forgotten = (payer for (payer, _), trade in trades.items() if trade.forgotten)
    hidden = [m.micros for m in record.sent_to(*forgotten) if m in record.internet.node.withheld]
    return {sum(some) for size in range(len(hidden)) for some in combinations(hidden, size + 1)}
