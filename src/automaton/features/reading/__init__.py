"""Reads web pages, documents and pictures for the model, with parsers that run in the sandbox."""

from automaton.core.features import Feature

FEATURE = Feature(__name__)
