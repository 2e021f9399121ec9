"""Keeps the agent's skills, in the Agent Skills format."""
