"""Holds the one loop, with its prompt, conversations, tools and policy."""
