"""Measures an agent's life in the simulated market.

Start at `series.py`, which runs a `life.py` for each seed of a `plan.py`. `owner.py` plays the
owner, `fast_clock.py` finds what is next due, and `cap.py` bounds the real bill.
"""
