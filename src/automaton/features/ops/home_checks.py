"""Checks the home itself: its files, settings, books, keys and sandbox."""

import os
import shutil
import sqlite3
import stat
import tempfile
from contextlib import closing

from automaton.agent.constitution import Constitution, ConstitutionError
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, SettingsError
from automaton.core.home import Home
from automaton.core.settings_file import SettingsFile
from automaton.core.text import count
from automaton.features.ops.channels import Channels
from automaton.money.funds import Funds
from automaton.money.keys import PASSPHRASE_VARIABLE, Keyring
from automaton.runtime import views
from automaton.runtime.checks import CheckResult, failed, ok, publishable, skipped, warning
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Vault

_LEAST_FREE_MB = 100
_COMMAND_SECONDS = 20
_RESTORE = "Restore a backup with `automaton restore FILE --replace`."


def folders(home: Home) -> CheckResult:
    if not home.private.is_dir() and not home.settings.exists():
        mend = "`automaton import`" if home.holds_the_original else "`automaton init`"
        return failed("There is no agent in this home.", f"Name it with --home, or run {mend}.")
    if missing := [f for f in (home.private, home.self_folder, home.workspace) if not f.is_dir()]:
        mend = "Make it again, empty." if missing == [home.workspace] else _RESTORE
        return failed(f"The home lacks {', '.join(f'{f.name}/' for f in missing)}.", mend)
    try:
        with tempfile.TemporaryFile(dir=home.private, buffering=0) as trial:
            trial.write(bytes(4096))
            os.fsync(trial.fileno())
    except OSError as error:
        mend = "Free some space, and run as the user who made the agent."
        return failed(f"private/ cannot be written: {error.strerror}.", mend)
    if (free_mb := shutil.disk_usage(home.private).free // 2**20) < _LEAST_FREE_MB:
        return warning(f"The disk has only {free_mb} MB free.", "Free some space.")
    return ok("Its folders are there, and can be written.")


def file_modes(home: Home) -> CheckResult:
    if not home.private.is_dir():
        return skipped("There is no private/.")
    guarded = [home.private, home.database, home.keys, *home.private.glob("*.json")]
    forbidden = dict.fromkeys((home.root, home.settings), stat.S_IWGRP | stat.S_IWOTH)
    forbidden |= dict.fromkeys((*guarded, *home.keys.glob("*.json")), stat.S_IRWXG | stat.S_IRWXO)
    found = {path: path.stat() for path in forbidden if path.exists()}
    if any(status.st_uid != os.geteuid() for status in found.values()):
        mend = "Run automaton as that user, or take the home over with `chown -R`."
        return failed("Some of the home belongs to another user.", mend)
    if loose := [path for path, status in found.items() if status.st_mode & forbidden[path]]:
        names = ", ".join(
            dict.fromkeys((*path.relative_to(home.root).parts, "the home")[0] for path in loose)
        )
        mend = "In the home, run `chmod go-w . automaton.toml; chmod -R go= private`."
        return failed(f"Other users have too much access to: {names}.", mend)
    return ok("Only you can read private/, or change the settings.")


def settings(home: Home) -> CheckResult:
    if not home.settings.exists():
        return failed("automaton.toml is missing.", "Write one with `name` and `genesis`.")
    try:
        network = SettingsFile(home.settings).current.network
    except SettingsError as error:
        # The message quotes the faulty value, so only its place is passed on.
        place = f" at {error.place}" if error.place else ""
        mend = "Edit it; `automaton config list` says what is wrong."
        return failed(f"automaton.toml is faulty{place}.", mend)
    return ok(f"They are valid. The network is {network}.")


def database(home: Home) -> CheckResult:
    # SQLite would take an empty file for a new database.
    if not home.database.exists() or not home.database.stat().st_size:
        return failed("private/state.db is missing or empty.", _RESTORE)
    try:
        with closing(sqlite3.connect(home.database)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                return failed("private/state.db is damaged.", _RESTORE)
        Core(home).database.close()
    except sqlite3.OperationalError as error:
        mend = "Check that the disk has space and can be written."
        return failed(f"private/state.db cannot be used ({error.sqlite_errorname}).", mend)
    except sqlite3.DatabaseError:
        return failed("private/state.db is damaged.", _RESTORE)
    except AutomatonError:
        return failed("A newer release wrote this home.", "Upgrade automaton.")
    return ok("It passes SQLite's own check.")


def books(core: Core) -> CheckResult:
    try:
        views.verify(core)
    except AutomatonError as error:
        return failed(publishable(core, str(error)), _RESTORE)
    if Funds(core).frozen:
        mend = "See `automaton reconcile`; if someone else has the key, withdraw now."
        return failed("The books and the chain differ, so the wallet is frozen.", mend)
    return ok("The entries add up, and the audit log is whole.")


def constitution(core: Core) -> CheckResult:
    try:
        Constitution(core).checked()
    except ConstitutionError:
        mend = "Run `automaton constitution` with --restore or --accept."
        return failed("It is not the text that was sealed, so the agent does not think.", mend)
    return ok("It matches its seal.")


def keys(core: Core, passphrase: str | None) -> CheckResult:
    for file, read, command in (
        ("secrets.json", core.home.stored_secrets, "key"),
        ("named-secrets.json", Vault(core.home).read, "secrets add"),
    ):
        try:
            read()
        except AutomatonError:
            mend = f"Delete it, and store them again with `automaton {command}`."
            return failed(f"private/{file} is damaged.", mend)
    keyring, funding = Keyring(core, passphrase), views.funding(core)
    if keyring.encrypted and not passphrase:
        return warning(
            "The wallet's key is encrypted, and was not tried.", f"Set {PASSPHRASE_VARIABLE}."
        )
    try:
        keyring.key(funding.network)
    except AutomatonError:
        return failed(
            "The wallet's key is missing, damaged or another's, or the passphrase is wrong.",
            f"Put the file from `automaton wallet export` at private/keys/{funding.network}.json.",
        )
    if funding.real_money and not funding.backed_up:
        return warning("The wallet's key has no backup.", "Run `automaton wallet export FILE`.")
    return ok("The wallet's key opens, and is that of its address.")


async def sandbox(core: Core) -> CheckResult:
    shell = Shell(core)
    try:
        backend = await shell.backend()
        done = await shell.run('f=$(mktemp ./.doctor.XXXXXX) && rm "$f"', _COMMAND_SECONDS)
    except (SandboxError, OSError) as error:
        mend = "Install bubblewrap, or change `sandbox.backend`."
        return failed(publishable(core, str(error)), mend)
    if done.exit_status or done.cut_short:
        mend = "Free some space, and check the owner of workspace/."
        return failed(f"A command in {backend.name} could not write to the workspace.", mend)
    return ok(f"{backend.name} ran a command, and kept it out of private/.")


def notifications(core: Core) -> CheckResult:
    try:
        channels = Channels(core).views()
    except AutomatonError:
        mend = "Delete it, and add the URLs again with `automaton notify add`."
        return failed("private/notifications.json is damaged.", mend)
    if not channels:
        return skipped("There is no channel; `automaton notify add` makes one.")
    if failing := ", ".join(channel.service for channel in channels if channel.problem):
        return failed(f"The last delivery failed: {failing}.", "See `automaton notify test`.")
    return ok(f"No delivery is failing on {count(len(channels), 'channel')}.")
