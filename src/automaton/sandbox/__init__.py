"""Confined commands and files."""
