"""Keeps the books, the limits, the gate, the payments, the chain and the keys."""
