"""Names all that stays in the original's folder, so that nothing is lost unnoticed."""

from automaton.core.text import count, excerpt
from automaton.importer.manifest import Manifest
from automaton.importer.source import Original
from automaton.importer.tables import Tables

_BROUGHT_FILES = (
    *("automaton.json", "config.json", "wallet.json", "heartbeat.yml", "SOUL.md", "WORKLOG.md"),
    *("state.db", "state.db-wal", "state.db-shm", "skills", "workspace", ".gitignore"),
)
_REASONS_FOR_FILES = {
    "constitution.md": "the agent gets this runtime's. Edit that with `automaton constitution`",
    ".git": "its history can hold API keys",
}
# Each repeats what came along from another table.
_REPEATS = ("tool_calls", "heartbeat_schedule", "schema_version", "sqlite_sequence")
_MONEY_TABLES = ("transactions", "inference_costs", "spend_tracking", "onchain_transactions")


def name_leftovers(original: Original, tables: Tables, manifest: Manifest) -> None:
    files = sorted(path.name for path in original.root.iterdir() if path.name not in _BROUGHT_FILES)
    for name in filter(_REASONS_FOR_FILES.__contains__, files):
        manifest.leave(name, _REASONS_FOR_FILES[name])
    if others := [name for name in files if name not in _REASONS_FOR_FILES]:
        manifest.leave(excerpt(", ".join(others), 600), "copy what it needs into its workspace")

    messages = [not row.get("processed_at") for row in tables.rows("inbox_messages")]
    if messages:
        what = f"{count(len(messages), 'message')} from others, {sum(messages):,} of them unread"
        manifest.leave(what, "their signatures were not kept, so their senders cannot be proven")
    if tables.newer_than_known:
        manifest.notes.append("Its database is of a newer original: columns added since are lost.")
    unread = {name: rows for name, rows in tables.unread().items() if name not in _REPEATS}
    for of_money, why in (
        (True, "they are estimates that omit income, so the books open from real balances"),
        (False, "they are the original's caches and logs, or have no counterpart here"),
    ):
        listed = [
            f"{name} ({count(rows, 'row')})"
            for name, rows in unread.items()
            if (name in _MONEY_TABLES) == of_money
        ]
        if listed:
            manifest.leave(f"The tables {', '.join(listed)}", why)
