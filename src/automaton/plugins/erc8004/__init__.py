"""An identity in the ERC-8004 registries: registering, finding others, and ratings."""
