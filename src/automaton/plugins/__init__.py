"""Holds the features that nothing imports. The agent works without any of them."""
