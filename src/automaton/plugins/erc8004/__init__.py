"""Gives the agent a public identity in the ERC-8004 registries, where agents find and rate others.

Start with `tools`. Behind them `registration` keeps the agent's own entry, `discovery` searches and
`feedback` rates. All read the chain through `registries`, and write to it through `transactions`.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Other agents": ["identity"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "registration:PublicIdentity",
        "signable_functions": "registries:WRITES",
        "import_identity": "identities:import_identity",
    },
)
