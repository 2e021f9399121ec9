"""Moves an agent in from the TypeScript original, whose files are only ever read."""
