"""A local network with play money: a chain, a facilitator, a faucet and a model gateway."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={
        "Start": ["demo"],
        "Money": ["practice"],
    },
)
