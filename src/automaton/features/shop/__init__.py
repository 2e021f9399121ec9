"""Services, orders and the x402 storefront."""
