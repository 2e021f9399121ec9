"""Runs a local network with play money: a chain, a facilitator, a Bazaar, a faucet and a gateway.

Start at `network.py`, which joins them in one application. `rpc` serves `chain`, which runs `evm`
on `store`. `demo.py` lets an agent live a whole life on it.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={
        "Start": ["demo"],
        "Money": ["practice"],
    },
)
