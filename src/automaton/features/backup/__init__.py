"""Backs a whole home up into one encrypted file, and restores it without paying anything twice.

Start with `commands`. `archive` writes and unpacks the file, in the format of `age`. `restore` puts
it in a home's place, and `post_restore` makes that home safe to run. What the agent did between the
backup and the restore is its lost time: `lost_time` stores what is known of it, and `recovery`
finds its payments on the chain and keeps them from being made again.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Back up and move": ["backup", "restore", "close-order"]},
    hooks={
        "spend_guard": "recovery:RestoreGuard",
        "chain_observer": "recovery:RestoreRecovery",
    },
)
