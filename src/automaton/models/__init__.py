"""From a tier to a model, its price, and the one metered call."""
