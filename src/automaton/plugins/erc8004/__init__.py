"""An identity in the ERC-8004 registries: registering, finding others, and ratings."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Other agents": ["identity"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "registration:PublicIdentity",
        "signable_functions": "registries:WRITES",
        "import_identity": "registries:import_identity",
    },
)
