"""The move itself: a whole agent arrives, paused, or nothing does."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.features import Hook
from automaton.core.home import Home
from automaton.core.inbox import Reason
from automaton.core.switch import Control
from automaton.core.text import count, excerpt
from automaton.core.usd import Usd
from automaton.features.messages.public import Mail
from automaton.money.bank import open_bank
from automaton.money.networks import BASE, ChainError
from automaton.plugins.importer.conway import bring_account, open_credits
from automaton.plugins.importer.original import Manifest, Original, Tables, moment, tables_of
from automaton.plugins.importer.persona import (
    bring_schedules,
    bring_skills,
    bring_soul,
    bring_workspace,
)
from automaton.plugins.importer.records import bring_children, bring_memories, bring_turns
from automaton.plugins.importer.settings import Choices, Translation, blueprint_of
from automaton.runtime import creation
from automaton.runtime.staging import move, parts_of, staged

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

_WELCOME = (
    "Your owner moved you to a new runtime, with your wallet, soul, skills and memories. Some of "
    "your tools differ, amounts are dollars and not cents, and no server or process of yours "
    "came along. Go on with your work."
)
IMPORT_IDENTITY = Hook[Callable[[Core, str, int, str, float], None]]("import_identity")
"""Takes over an entry in a registry: its network, its id, its URI and when it was made."""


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


@dataclass(frozen=True)
class Imported:
    name: str
    address: str
    home: Path
    wallet: Usd | None
    """None while the chain cannot be read."""
    credits: Usd | None
    """At Conway. None while they cannot be read, or with no account."""
    brought: dict[str, int]
    left_behind: list[str]
    notes: list[str]


def import_agent(folder: Path, home: Home, choices: Choices) -> Imported:
    original, manifest = Original(folder), Manifest()
    _require_room(original, home)
    with staged(home) as draft:
        core = _create(draft, original, choices)
        with closing(core.database):
            core.switch.engage(Control.PAUSED)
            _furnish(core, original, choices, manifest)
        move(parts_of(draft), home)
    core = Core(home)
    with closing(core.database):
        wallet, credits = _open_books(core, manifest), open_credits(core, manifest)
        notes = [*creation.unmet_needs(core), *manifest.notes]
    return Imported(
        name=core.settings.name,
        address=original.address,
        home=home.root,
        wallet=wallet,
        credits=credits,
        brought=dict(+manifest.brought),
        left_behind=manifest.left_behind,
        notes=notes,
    )


def _require_room(original: Original, home: Home) -> None:
    if home.root.is_relative_to(original.root):
        raise AutomatonError(
            f"The new home would be in {original.root}, which an import never changes. Choose "
            "another with --home, or rename that folder and import it by its new name."
        )
    creation.require_vacant(home)
    if parts := parts_of(home):
        raise AutomatonError(f"{parts[0]} is in the way. Choose another folder with --home.")


def _create(draft: Home, original: Original, choices: Choices) -> Core:
    try:
        core = creation.create(draft, blueprint_of(original, choices))
    except InputError as error:
        raise AutomatonError(f"Mend automaton.json, or the options. {error}") from None
    for variable, key in original.api_keys.items():
        draft.store_secret(variable, key)
    return core


def _furnish(core: Core, original: Original, choices: Choices, manifest: Manifest) -> None:
    translation = Translation(original, core.settings_file, manifest)
    translation.bring(choices)
    bring_account(core, original, choices, manifest)
    database = original.path("dbPath", "state.db")
    if not database.exists():
        manifest.notes.append(f"There is no {database}, so it starts with no past.")
    with tables_of(original, database, core.home.private) as tables:
        bring_soul(core, original, tables, manifest)
        bring_skills(core, original, tables, manifest)
        bring_schedules(core, original, tables, manifest)
        bring_workspace(core, original, manifest)
        bring_memories(core, tables, manifest)
        bring_turns(core, tables, manifest)
        bring_children(core, tables, manifest)
        _keep_birth(core, tables, manifest)
        _keep_identity(core, tables, manifest)
        translation.name_the_rest()
        name_leftovers(original, tables, manifest)
    Mail(core.database, core.clock).note_gap()
    core.audit.record("owner", f"imported the agent from {original.root}")


def _keep_birth(core: Core, tables: Tables, manifest: Manifest) -> None:
    """One that has never had a turn is born at its first run, like any other."""
    born_at = moment(tables.pairs("identity"), "createdAt")
    if manifest.brought["turn"]:
        core.database.keep("born_at", born_at or core.clock.now())
        core.inbox.post(Reason.NEWS, _WELCOME)


def _keep_identity(core: Core, tables: Tables, manifest: Manifest) -> None:
    """With its id known, it does not register a second time, and keeps its ratings."""
    for row in tables.rows("registry"):
        number, registry = str(row["agent_id"]), str(row.get("contract_address")).lower()
        if number.isdecimal() and registry == BASE.identity_registry.lower():
            at = moment(row, "registered_at") or core.clock.now()
            for keep in IMPORT_IDENTITY:
                keep(core, BASE.name, int(number), row.get("agent_uri") or "", at)
            manifest.notes.append(
                f"It stays agent {number} in the ERC-8004 registry. Once resumed, it points that "
                "entry at its new registration file, which costs gas."
            )
        else:
            manifest.leave(f"Its identity {number}", "that is not in Base's ERC-8004 registry")


def _open_books(core: Core, manifest: Manifest) -> Usd | None:
    """From what the chain shows now, never from the balance that the original last saw."""
    bank = open_bank(core)
    try:
        asyncio.run(bank.sync())
    except ChainError as error:
        manifest.notes.append(
            f"{error} The wallet is booked at its first reading: check `chain.rpc_url`, "
            "then run `automaton reconcile`."
        )
        return None
    return bank.gate.funds.books.net(bank.gate.funds.wallet)
