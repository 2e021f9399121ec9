"""Searches the web through the provider that the owner has chosen."""

from automaton.core.features import Feature

FEATURE = Feature(__name__)
