"""Wires an agent together and keeps it alive."""
