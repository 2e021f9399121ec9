"""Removes old payments. Their entries stay in the books, and transfers stay altogether."""

from automaton.core.base import Core
from automaton.core.retention import old_ids, remove
from automaton.treasury.payments import RECENT_PAYMENTS, refund_intent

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


def forget_purchases(core: Core, before: float) -> int:
    old = old_ids(core.database, "payments", before, finished=_SPENT)
    return remove(core.database, "payments", old)


def forget_sale(core: Core, payment_id: int, order: int) -> None:
    """A refund goes only with its order, or an order left open would be refunded again."""
    network = core.database.value("SELECT network FROM payments WHERE id = ?", payment_id)
    sql = "DELETE FROM payments WHERE (id = ? OR intent = ?) AND state != 'open'"
    core.database.run(sql, payment_id, f"{network} {refund_intent(order)}")
