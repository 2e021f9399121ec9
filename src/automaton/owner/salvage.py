"""Opens as much of a damaged home as the key and the money need."""

import re
import sqlite3
from contextlib import suppress

from pydantic import ValidationError

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.core.errors import AutomatonError, InputError, SettingsError
from automaton.core.fields import first_problem
from automaton.core.home import Home
from automaton.core.settings import Settings
from automaton.core.settings_file import SettingsFile, parse_settings
from automaton.wallet.keys import Keyring

_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_START_OF_ENTRY = re.compile(r"^(?=\[|[\w.]+ *=)", re.MULTILINE)
_MOST_SALVAGED_BYTES = 100_000


class UnusableBooksError(AutomatonError):
    """The database is missing, damaged or cannot be written."""


class SalvagedSettings(SettingsFile):
    """Holds every entry of the file that is valid, with what the command line says instead."""

    def __init__(self, home: Home, network: str | None = None, **chain: str | None) -> None:
        super().__init__(home.settings)
        try:
            settings = super().current
        except SettingsError:
            settings = _valid_entries(home)
            if network is None and "network" not in settings.model_fields_set:
                network = _only_network(home)
        given = {key: url for key, url in chain.items() if url}
        if network and network != settings.network and not self.problem:
            raise InputError(
                f"The agent is on {settings.network}. "
                f"Change that with `automaton config set network {network}`."
            )
        values = settings.model_dump(include={"name", "genesis", "chain"})
        values |= {"network": network or settings.network, "chain": values["chain"] | given}
        try:
            checked = Settings.model_validate(values)
        except ValidationError as error:
            raise InputError(first_problem(error)) from None
        changes = {"network": checked.network, "chain": checked.chain}
        self._fixed = settings.model_copy(update=changes)

    @property
    def current(self) -> Settings:
        return self._fixed


def with_books(home: Home, settings: SettingsFile) -> Core:
    """Open the home, or raise UnusableBooksError. It proves that the books can be written."""
    if not home.database.exists():
        raise UnusableBooksError(f"The books are missing: {home.database}.")
    try:
        core = Core(home, settings_file=settings)
        if not is_sound(core.database):
            raise UnusableBooksError(f"The books are damaged: {home.database}.")
        core.database.keep("last_write_test", core.clock.now())
    except sqlite3.Error as error:
        raise as_unusable(error) from None
    return core


def without_books(home: Home, settings: SettingsFile) -> Core:
    """Open the home with empty books in memory, so that nothing in it is written."""
    return Core(home, database=Database(":memory:"), settings_file=settings)


def for_the_key(home: Home) -> Core:
    """Open the home with its books if they name a key, and otherwise without."""
    if not home.private.is_dir():
        home.require_agent()
    settings = SettingsFile(home.settings)
    with suppress(AutomatonError, sqlite3.Error):
        if Keyring(core := Core(home, settings_file=settings)).addresses():
            return core
    return without_books(home, settings)


def is_sound(database: Database) -> bool:
    """Check every page. An emptied file passes that, but names no wallet."""
    whole = database.value("PRAGMA quick_check(1)") == "ok"
    return whole and bool(database.row("SELECT 1 FROM wallets"))


def as_unusable(error: sqlite3.Error) -> AutomatonError:
    """Sort a database's failure. One that is only locked has its books, and must be waited for."""
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _LOCKED:
        return AutomatonError(
            "Another process holds the database's lock. Try again, or end that process first."
        )
    return UnusableBooksError(f"The books cannot be used: {error}.")


def _valid_entries(home: Home) -> Settings:
    try:
        with home.settings.open("rb") as file:
            text = file.read(_MOST_SALVAGED_BYTES).decode(errors="replace")
    except OSError:
        text = ""
    kept = 'name = "the agent"\ngenesis = "unknown"\n'
    table_kept = True
    for entry in _START_OF_ENTRY.split(text):
        is_table = entry.startswith("[")
        if not (is_table or table_kept):
            continue
        # Damage may follow a whole line.
        for attempt in (entry, entry.partition("\n")[0], None):
            with suppress(InputError):
                if attempt is not None:
                    parse_settings(f"{kept}{attempt}\n")
                    kept += f"{attempt}\n"
                break
        if is_table:
            table_kept = attempt is not None
    return parse_settings(kept)


def _only_network(home: Home) -> str:
    networks = [name for name in Keyring.networks_in(home) if name != "none"] or ["none"]
    if len(networks) > 1:
        raise InputError(
            f"{home.settings} no longer names the network. "
            f"Choose one with --network: {', '.join(networks)}."
        )
    return networks[0]
