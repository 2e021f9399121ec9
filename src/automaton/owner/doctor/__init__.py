"""Tries what an agent relies on, and reports it in words that are safe to publish."""
