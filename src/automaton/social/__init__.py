"""Signed messages between agents, and an identity on the chain."""
