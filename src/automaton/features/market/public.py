"""Names all that other features may use of this one."""

from automaton.features.market.listing_orders import ListingBuyer

__all__ = ["ListingBuyer"]
