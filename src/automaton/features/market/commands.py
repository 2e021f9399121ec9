"""Declares the market's commands."""

from automaton.features.market.go_live_commands import go_live, withdraw_rest

__all__ = ["go_live", "withdraw_rest"]
