"""Turns the declared commands into the `automaton` command line."""
