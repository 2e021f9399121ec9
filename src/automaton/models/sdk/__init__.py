"""Holds all that imports pydantic-ai, a provider's SDK or the price list.

They outweigh the rest of the runtime, so a running agent keeps them in a process of their own,
which ends when idle. `host` calls into it over a `link`, with the records of `calls`. That process
only translates: every byte to or from a provider passes through the agent, which holds the money.
"""
