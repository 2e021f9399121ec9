"""Imports an agent: a whole one arrives, paused, or nothing does."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.features import Hook
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.inbox import Reason
from automaton.core.settings_file import set_setting
from automaton.core.switch import Control
from automaton.core.text import count, excerpt
from automaton.core.usd import Usd
from automaton.features.messages.public import Mail
from automaton.models.selection import Model
from automaton.money.bank import open_bank
from automaton.money.networks import BASE, ChainError
from automaton.plugins.importer.original import ImportReport, Original, Tables, moment, tables_of
from automaton.plugins.importer.persona import (
    bring_schedules,
    bring_skills,
    bring_soul,
    bring_workspace,
)
from automaton.plugins.importer.records import bring_children, bring_memories, bring_turns
from automaton.plugins.importer.settings import ImportOptions, SettingsTranslator, blueprint_of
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
_CONWAY_KEY = "CONWAY_API_KEY"


class VendorAccount(Protocol):
    def keep_owner(self, core: Core, key: str, address: Address) -> None:
        """Note whose account an API key is."""

    async def read_credits(self, core: Core) -> Usd:
        """Book the account's credits, and give their sum."""


IMPORT_ACCOUNT = Hook[VendorAccount]("import_account")
"""Takes over the original's account at Conway Cloud."""
IMPORT_IDENTITY = Hook[Callable[[Core, str, int, str, float], None]]("import_identity")
"""Takes over an entry in a registry: its network, its id, its URI and when it was made."""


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


def import_agent(folder: Path, home: Home, options: ImportOptions) -> Imported:
    original, report = Original(folder), ImportReport()
    _require_free_home(original, home)
    with staged(home) as draft:
        core = _create(draft, original, options)
        with closing(core.database):
            core.switch.engage(Control.PAUSED)
            _bring_all(core, original, options, report)
        move(parts_of(draft), home)
    core = Core(home)
    with closing(core.database):
        wallet, credits = _open_books(core, report), _open_credits(core, report)
        notes = [*creation.unmet_needs(core), *report.notes]
    return Imported(
        name=core.settings.name,
        address=original.address,
        home=home.root,
        wallet=wallet,
        credits=credits,
        brought=dict(+report.brought),
        left_behind=report.left_behind,
        notes=notes,
    )


def _require_free_home(original: Original, home: Home) -> None:
    if home.root.is_relative_to(original.root):
        raise AutomatonError(
            f"The new home would be in {original.root}, which an import never changes. Choose "
            "another with --home, or rename that folder and import it by its new name."
        )
    creation.require_vacant(home)
    if parts := parts_of(home):
        raise AutomatonError(f"{parts[0]} is in the way. Choose another folder with --home.")


def _create(draft: Home, original: Original, options: ImportOptions) -> Core:
    try:
        core = creation.create(draft, blueprint_of(original, options))
    except InputError as error:
        raise AutomatonError(f"Mend automaton.json, or the options. {error}") from None
    for variable, key in original.api_keys.items():
        draft.store_secret(variable, key)
    return core


def _bring_all(
    core: Core, original: Original, options: ImportOptions, report: ImportReport
) -> None:
    translator = SettingsTranslator(original, core.settings_file, report)
    translator.bring(options)
    _bring_account(core, original, options, report)
    database = original.path("dbPath", "state.db")
    if not database.exists():
        report.notes.append(f"There is no {database}, so it starts with no past.")
    with tables_of(original, database, core.home.private) as tables:
        bring_soul(core, original, tables, report)
        bring_skills(core, original, tables, report)
        bring_schedules(core, original, tables, report)
        bring_workspace(core, original, report)
        bring_memories(core, tables, report)
        bring_turns(core, tables, report)
        bring_children(core, tables, report)
        _keep_birth(core, tables, report)
        _keep_identity(core, tables, report)
        translator.name_the_rest()
        _name_leftovers(original, tables, report)
    Mail(core.database, core.clock).note_gap()
    core.audit.record("owner", f"imported the agent from {original.root}")


def _keep_birth(core: Core, tables: Tables, report: ImportReport) -> None:
    """Keep its date of birth. One that has never had a turn is born at its first run."""
    born_at = moment(tables.pairs("identity"), "createdAt")
    if report.brought["turn"]:
        core.database.keep("born_at", born_at or core.clock.now())
        core.inbox.post(Reason.NEWS, _WELCOME)


def _keep_identity(core: Core, tables: Tables, report: ImportReport) -> None:
    """Keep its id in the registry, so that it does not register again, and keeps its ratings."""
    for row in tables.rows("registry"):
        number, registry = str(row["agent_id"]), str(row.get("contract_address")).lower()
        if number.isdecimal() and registry == BASE.identity_registry.lower():
            at = moment(row, "registered_at") or core.clock.now()
            for keep in IMPORT_IDENTITY:
                keep(core, BASE.name, int(number), row.get("agent_uri") or "", at)
            report.notes.append(
                f"It stays agent {number} in the ERC-8004 registry. Once resumed, it points that "
                "entry at its new registration file, which costs gas."
            )
        else:
            report.leave(f"Its identity {number}", "that is not in Base's ERC-8004 registry")


def _open_books(core: Core, report: ImportReport) -> Usd | None:
    """Book what the chain shows now, never the balance that the original last saw."""
    bank = open_bank(core)
    try:
        asyncio.run(bank.sync())
    except ChainError as error:
        report.notes.append(
            f"{error} The wallet is booked at its first reading: check `chain.rpc_url`, "
            "then run `automaton reconcile`."
        )
        return None
    return bank.gate.funds.books.net(bank.gate.funds.wallet)


def _bring_account(
    core: Core, original: Original, options: ImportOptions, report: ImportReport
) -> None:
    if (account := next(iter(IMPORT_ACCOUNT), None)) is None:
        return
    config, translator = original.config, SettingsTranslator(original, core.settings_file, report)
    translator.put_url("conwayApiUrl", "conway.api_url", options.conway_url)
    if sandbox := config.text("sandboxId"):
        translator.put(config, "sandboxId", "conway.sandbox_id", sandbox)
        report.notes.append(
            f"The sandbox {sandbox} bills until it is deleted, and may hold the original with the "
            "key. Commands now run on this machine."
        )
    if not (key := original.api_keys.get(_CONWAY_KEY)):
        return
    # As in the original, a key or a server of the owner's own goes before Conway's credits.
    model = Model(core.settings.models.normal, core.settings.models.base_url)
    if not (model.compatible_url or model.key_variable in original.api_keys or options.budget):
        set_setting(core.settings_file, "models.payment", "conway")
    if original.signed_in_for(key):
        account.keep_owner(core, key, original.address)
    else:
        report.notes.append(
            "Nothing shows whose account its Conway key is, so no credits are bought until "
            "`automaton conway login`."
        )


def _open_credits(core: Core, report: ImportReport) -> Usd | None:
    """Book its credits. Give None if it has no account, or Conway does not say."""
    account = next(iter(IMPORT_ACCOUNT), None)
    if not account or not core.home.stored_secret(_CONWAY_KEY):
        return None
    try:
        return asyncio.run(account.read_credits(core))
    except AutomatonError as error:
        report.notes.append(
            f"Its Conway credits cannot be read, and are booked at their first reading. {error}"
        )
        return None


def _name_leftovers(original: Original, tables: Tables, report: ImportReport) -> None:
    files = sorted(path.name for path in original.root.iterdir() if path.name not in _BROUGHT_FILES)
    for name in filter(_REASONS_FOR_FILES.__contains__, files):
        report.leave(name, _REASONS_FOR_FILES[name])
    if others := [name for name in files if name not in _REASONS_FOR_FILES]:
        report.leave(excerpt(", ".join(others), 600), "copy what it needs into its workspace")

    messages = [not row.get("processed_at") for row in tables.rows("inbox_messages")]
    if messages:
        what = f"{count(len(messages), 'message')} from others, {sum(messages):,} of them unread"
        report.leave(what, "their signatures were not kept, so their senders cannot be proven")
    if tables.newer_than_known:
        report.notes.append("Its database is of a newer original: columns added since are lost.")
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
            report.leave(f"The tables {', '.join(listed)}", why)
