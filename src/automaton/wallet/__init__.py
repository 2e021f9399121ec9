"""The key, the signer, the networks and what is read from a chain."""
