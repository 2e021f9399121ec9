"""Simulates a market around the practice Bazaar: needs, rival sellers and buyers.

Start at `simulation.py`, which plays out what `arrivals.py` draws from a seed. A buyer in
`buyers.py` has one of the `catalogue.py` needs, words its request with `asking.py`, pays at a
checkout, and reads the answer with `reading.py`. No agent may read this folder.
"""
