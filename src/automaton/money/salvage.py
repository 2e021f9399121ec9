"""Opens as much of a damaged home as the money needs, and notes withdrawals made without books.

The signed authorization is the name of an empty file, which even a full disk has room for. Where
the home is read-only, the file goes to the user's state folder.
"""

import os
import re
import sqlite3
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.core.errors import AutomatonError, InputError, SettingsError
from automaton.core.fields import checking_input, parse_address
from automaton.core.home import Home, expanded, sync_folder
from automaton.core.settings import Settings
from automaton.core.settings_file import SettingsFile, parse_settings
from automaton.core.usd import Usd
from automaton.money import accounts
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.payments import Payment, PaymentKind, Spend
from automaton.money.signing import Authorization

_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_START_OF_ENTRY = re.compile(r"^(?=\[|[\w.]+ *=)", re.MULTILINE)
_MOST_SALVAGED_BYTES = 100_000

PATTERN = "withdrawn.*.*"
# Payer, payee, amount, expiry, nonce and signature. In base64 they fit a name's 255 bytes.
_FIELDS = struct.Struct("!20s20sQQ32s65s")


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
        with checking_input():
            checked = Settings.model_validate(values)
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


def leave_note(home: Home, payment: Payment) -> bool:
    """Store the payment wherever that is possible, and say whether it was."""
    signed = payment.authorization
    payer, payee, nonce, signature = (
        bytes.fromhex(text[2:])
        for text in (signed.payer, signed.payee, signed.nonce, payment.signature)
    )
    fields = _FIELDS.pack(payer, payee, signed.amount.micros, signed.valid_before, nonce, signature)
    for folder in _folders(home):
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / f"withdrawn.{payment.network}.{urlsafe_b64encode(fields).decode()}").touch()
            sync_folder(folder)
            return True
    return False


def enter_notes(core: Core, gate: Gate) -> None:
    """Store each as an open payment, which the chain then settles or voids like any other."""
    for note in (note for folder in _folders(core.home) for note in folder.glob(PATTERN)):
        _, network, text = note.name.split(".", 2)
        try:
            payer, payee, micros, expiry, nonce, signature = _FIELDS.unpack(urlsafe_b64decode(text))
        except (ValueError, struct.error):
            continue
        sender, recipient = (parse_address(f"0x{party.hex()}") for party in (payer, payee))
        if sender != Keyring(core).addresses().get(network):
            continue
        signed = Authorization(sender, recipient, Usd(micros), 0, expiry, f"0x{nonce.hex()}")
        with core.database.transaction():
            if not gate.payments.by_nonce(network, signed):
                _enter(core, gate, network, signed, f"0x{signature.hex()}")
        with suppress(OSError):
            note.unlink()


def _enter(core: Core, gate: Gate, network: str, signed: Authorization, signature: str) -> None:
    memo = f"Withdrawal to {signed.payee}, made without the books"
    account = accounts.on(network, accounts.WITHDRAWALS)
    hold = gate.funds.holds.place(
        signed.amount, debit=account, credit=accounts.wallet(network), memo=memo
    )
    spend = Spend(PaymentKind.WITHDRAWAL, account, signed.amount, memo, signed.payee)
    payment = gate.payments.add(network, spend, signed, signature, hold=hold.id)
    core.audit.record("signature", f"{memo}: {signed.amount} on {network}, {payment.receipt}")


def _folders(home: Home) -> tuple[Path, Path]:
    state = expanded(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    return home.private, state / "automaton"
