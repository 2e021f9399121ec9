"""Taking a backup."""

import gzip
import sqlite3
import tarfile
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import atomic_file
from automaton.owner.backup.age import Sealing
from automaton.owner.backup.packing import Packer, agents_in
from automaton.wallet.keys import Keyring


@dataclass(frozen=True)
class Taken:
    file: Path
    bytes: int
    files: int
    children: int
    remarks: list[str]


def back_up(core: Core, file: Path, passphrase: str, *, workspace: bool = True) -> Taken:
    """An encrypted key stays so inside, and must open with the same passphrase."""
    core.home.require_new_file_outside(file)
    # A backup whose key is missing, or locked by a forgotten passphrase, would only reassure.
    Keyring(core, passphrase).key(core.settings.network)
    homes = agents_in(core.home)
    keys = {home: [key.stem for key in home.keys.glob("*.json")] for home in homes}
    with atomic_file(file, overwrite=False) as written:
        sealing = Sealing(written, passphrase)
        with (
            gzip.GzipFile(fileobj=sealing, mode="wb", compresslevel=1) as packed,
            tarfile.open(fileobj=packed, mode="w|") as tar,
        ):
            packer = Packer(tar, workspace=workspace)
            packer.add_manifest(core.clock.now())
            packer.add_family(core.home)
        sealing.finish()
    # The file is whole, even if the home's disk is too full to say so.
    with suppress(AutomatonError, sqlite3.OperationalError):
        for home, networks in keys.items():
            _note(Core(home, core.clock), networks, file)
    return Taken(file, file.stat().st_size, packer.files, len(homes) - 1, packer.remarks)


def _note(core: Core, networks: list[str], file: Path) -> None:
    with closing(core.database):
        for network in networks:
            Keyring(core).mark_backed_up(network)
        core.audit.record("owner", f"backed up to {file}")
