"""Tools written in Python by the owner or by packages that the owner installed."""
