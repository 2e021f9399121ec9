"""Lets a Python program create, run and steer an agent."""
