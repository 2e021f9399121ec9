"""Holds the built-in features, each in one folder."""
