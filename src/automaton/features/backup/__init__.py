"""One encrypted file that holds a whole home, and the way back from it."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Back up and move": ["backup", "restore", "close-order"]},
    hooks={
        "spend_guard": "recovery:RestoreGuard",
        "chain_observer": "recovery:RestoreRecovery",
    },
)
