"""Declares the owner's commands once, for the command line, the dashboard and the API."""
