"""Removes old orders that are closed, with their payments. Their entries stay in the books."""

from automaton.core.base import Core
from automaton.core.retention import old_ids, remove
from automaton.shop.orders import Orders
from automaton.treasury.gate import Treasury
from automaton.treasury.retention import forget_sale
from automaton.wallet.networks import NETWORKS


def forget_orders(core: Core, before: float) -> int:
    """None can be bought again with the same payment, which was valid for an hour at most."""
    database, orders, lost = core.database, Orders(core.database, core.clock), Treasury(core).lost
    # After a restore, each reading of the chain looks these up.
    claimed = ", ".join(str(claim.order) for network in NETWORKS for claim in lost.claims(network))
    closed = f"stage IN ('delivered', 'refunded', 'unpaid') AND id NOT IN ({claimed})"
    old = old_ids(database, "orders", before, finished=closed)
    for order in map(orders.get, old):
        forget_sale(core, order.payment, order.id)
    return remove(database, "orders", old)
