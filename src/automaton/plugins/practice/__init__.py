"""A local network with play money: a chain, a facilitator, a faucet and a model gateway."""
