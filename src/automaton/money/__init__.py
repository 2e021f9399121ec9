"""Keeps the books, the limits, the payments, the chain and the keys.

Start with `gate`: it checks a `Spend` against `limits`, holds the money in `books`, and signs.
`bank` submits what was signed, and `purchases` pays an x402 seller with it. `reconciliation` then
reads the chain, and `postings` books or voids the payment. `funds` says what the agent has.

Features join in through `guards`, `payment_methods` and `bookings`.
"""
