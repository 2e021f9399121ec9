"""Gives the agent git and package installers for its own projects."""
