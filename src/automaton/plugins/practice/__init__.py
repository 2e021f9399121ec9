"""Runs a local network with play money: a chain, a facilitator, a Bazaar, a faucet and a gateway.

Start at `network.py`, which joins them in one application. `rpc` serves `chain`, which runs `evm`
on `store`. `market/` adds rivals and buyers, `trial/` measures an agent's life among them, and
`demo.py` tells one as a story.
"""

from pydantic import Field

from automaton.core.features import Feature, Setting

IN_TRIAL = Setting(
    "in_trial",
    bool,
    inherited=True,
    field_info=Field(
        False,
        description="Set by `practice trial` in the home that it makes. Play money then counts in "
        "the balance, and the agent cannot think outside that trial.",
    ),
)

FEATURE = Feature(
    __name__,
    settings=[IN_TRIAL],
    commands={
        "Start": ["demo"],
        "Money": ["practice"],
    },
    hooks={
        "spend_guard": "trial.cap:ThinkingCap",
        "play_money_counts": "trial.cap:play_money_counts",
    },
    # All of it: a real Bazaar does not publish its ranking, and the demo answers one of the needs.
    hidden_source=["."],
)
