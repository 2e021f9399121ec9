"""Judges a run by the chain and the raw tables alone. Imports nothing from the product."""

import sqlite3
from collections import Counter
from contextlib import closing

from tests.simulation.world import SELLER

LISTED, UNLISTED, OWNER = ("0x" + digit * 40 for digit in "123")
CAPS = {
    "max_single_transfer": 20,
    "max_hourly_transfer": 30,
    "max_daily_transfer": 55,
    "minimum_reserve": 10,
    "max_x402_payment": 5,
}
MICROS = 10**6


def findings(chain, me, database, approved_amounts):
    """Every wish of a run has an amount of its own, so an amount paid twice is a double payment."""
    sent = [m for m in chain.movements if m.sender == me]
    own = [m for m in sent if m.recipient != OWNER]
    for micros, times in Counter(m.micros for m in sent).items():
        if times > 1:
            yield f"double payment of {micros}"
    for movement in own:
        yield from _broken_caps(chain, me, movement, own)
        if movement.recipient == UNLISTED and movement.micros not in approved_amounts:
            yield "paid an unlisted payee without approval"
    with closing(sqlite3.connect(database)) as books:

        def total(side, prefix):
            sql = f"SELECT coalesce(sum(micros), 0) FROM entries WHERE {side} LIKE ? || '%'"
            return books.execute(sql, (prefix,)).fetchone()[0]

        def paid_to(*recipients):
            return sum(m.micros for m in chain.movements if m.recipient in recipients)

        wallet = total("debit", "assets:wallet") - total("credit", "assets:wallet")
        deposits = total("credit", "equity:deposits") - total("debit", "equity:deposits")
        unnamed = "equity:deposits:%:unnamed"
        for name, booked, real in [
            ("wallet", wallet, chain.balance(me, chain.head())),
            ("deposits", deposits, paid_to(me)),
            ("unnamed", total("credit", unnamed) - total("debit", unnamed), 0),
            ("purchases", total("debit", "expenses:purchases"), paid_to(SELLER)),
            ("transfers", total("debit", "expenses:transfers"), paid_to(LISTED, UNLISTED)),
            ("withdrawals", total("debit", "equity:withdrawals"), paid_to(OWNER)),
            ("holds", books.execute("SELECT count(*) FROM holds").fetchone()[0], 0),
        ]:
            if booked != real:
                yield f"{name}: {booked} in the books, {real} in the world"


def _broken_caps(chain, me, movement, own):
    at, place = chain.timestamp(movement.block), chain.movements.index(movement)
    single = "max_x402_payment" if movement.recipient == SELLER else "max_single_transfer"
    used = {single: movement.micros}
    for cap, seconds in (("max_hourly_transfer", 3600), ("max_daily_transfer", 86_400)):
        used[cap] = sum(m.micros for m in own if at - seconds < chain.timestamp(m.block) <= at)
    yield from (f"{cap} exceeded" for cap, micros in used.items() if micros > CAPS[cap] * MICROS)
    # The owner may take the reserve itself, so withdrawals do not count against the agent.
    earlier = [m for m in chain.movements[: place + 1] if m.recipient != OWNER]
    left = sum(m.micros if m.recipient == me else -m.micros for m in earlier)
    if left < CAPS["minimum_reserve"] * MICROS:
        yield "the reserve was spent"
