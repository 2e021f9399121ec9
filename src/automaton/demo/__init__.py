"""A whole life, offline, in a temporary home."""
