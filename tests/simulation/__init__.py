"""Runs the real money code against a seeded world, and audits the outcome.

The world is `chain`, `node`, `facilitator`, `vendors`, `buyers` and `internet`. It and the
`auditor` share no logic with the product. The other files drive the product.
"""
