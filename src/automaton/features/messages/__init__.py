"""Signed messages to and from other agents, at the front door or through a relay."""
