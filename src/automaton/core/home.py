"""Names an agent's files and scratch folders, and reads and writes the owner's files."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.text import saved_text

_PREFIX = "automaton-tmp-"


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def at(cls, folder: Path | None = None) -> "Home":
        chosen = folder or Path(os.environ.get("AUTOMATON_HOME") or "~/.automaton")
        return cls(expanded(chosen).resolve())

    @property
    def settings(self) -> Path:
        return self.root / "automaton.toml"

    @cached_property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def database(self) -> Path:
        return self.private / "state.db"

    @property
    def constitution(self) -> Path:
        return self.private / "constitution.md"

    @cached_property
    def self_folder(self) -> Path:
        return self.root / "self"

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def records(self) -> Path:
        """What the owner handed in and said, which the agent can read and not change."""
        return self.root / "records"

    @property
    def cancel_marker(self) -> Path:
        """A file, so that a cancel holds even while the database cannot be written."""
        return self.private / "cancel"

    @property
    def draft(self) -> Path:
        """The reply that the model is writing."""
        return self.private / "draft.json"

    @property
    def resumed(self) -> Path:
        """Written at each `resume`, for a service manager to watch."""
        return self.private / "resumed"

    @property
    def keys(self) -> Path:
        return self.private / "keys"

    @property
    def self_lock(self) -> Path:
        """In `private/`, where no sandboxed command can take the lock and keep it."""
        return self.private / "self.lock"

    @property
    def family_folder(self) -> Path:
        """Each child on this machine has a whole home in it."""
        return self.private / "family"

    def with_descendants(self) -> Iterator["Home"]:
        yield self
        for private in sorted(self.family_folder.glob("*/private")):
            yield from Home(private.parent).with_descendants()

    @property
    def holds_the_original(self) -> bool:
        """The TypeScript original also keeps its files in ~/.automaton."""
        return any((self.root / name).exists() for name in ("automaton.json", "wallet.json"))

    def refuse_the_original(self) -> None:
        if self.holds_the_original:
            here, aside = (shlex.quote(f"{self.root}{end}") for end in ("", "-original"))
            raise AutomatonError(
                f"{self.root} holds an agent of the TypeScript original. Move it in with "
                f"`automaton import {here} --home NEW_FOLDER`, or, to keep using this path, "
                f"`mv {here} {aside}` and import that."
            )

    def require_agent(self) -> None:
        if self.database.exists():
            return
        if self.settings.exists():
            raise AutomatonError(f"The books are missing: {self.database}. Restore that file.")
        self.refuse_the_original()
        raise AutomatonError(
            f"There is no agent in {self.root}. Create one with `automaton init`, "
            "or name its folder with --home."
        )

    def require_new_file_outside(self, file: Path) -> None:
        """For a backup."""
        if file.exists():
            raise AutomatonError(f"{file} exists, and is never overwritten. Name another file.")
        if file.resolve().is_relative_to(self.root):
            raise AutomatonError(f"A backup belongs outside {self.root}. Name another file.")
        if not file.parent.is_dir():
            raise AutomatonError(f"There is no folder {file.parent}. Make it, or name another.")

    def secret(self, variable: str) -> str | None:
        """The environment wins, so that a key can be tried without replacing the stored one."""
        return os.environ.get(variable, "").strip() or self.stored_secret(variable)

    def stored_secret(self, variable: str) -> str | None:
        return self.stored_secrets().get(variable)

    def store_secret(self, variable: str, value: str) -> None:
        write_atomically(self._secrets, json.dumps(self.stored_secrets() | {variable: value}))

    @property
    def _secrets(self) -> Path:
        return self.private / "secrets.json"

    def stored_secrets(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._secrets.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            raise AutomatonError(
                f"{self._secrets} is damaged. Delete it and store the keys again with "
                "`automaton key`."
            ) from None


def expanded(path: Path | str) -> Path:
    """As in a shell, `~name` stays as it is where no user has that name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(path: Path, text: str, *, overwrite: bool = True) -> None:
    with atomic_file(path, overwrite=overwrite) as file:
        file.write(text.encode())


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Leave the old file or the new one, whatever happens. Only the owner can read it."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        if not overwrite:
            # Claims the name, or fails. A hard link would do, but not on a memory stick.
            path.touch(mode=0o600, exist_ok=False)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make a new or renamed file survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_owners_file(path: Path, most_bytes: int) -> str:
    """Text that a person saved from an editor."""
    # A plain open would wait for ever on a pipe that nobody writes to.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), True)
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise AutomatonError(f"{path} is larger than the limit of {most_bytes:,} bytes.")
    try:
        return saved_text(content)
    except UnicodeDecodeError:
        raise AutomatonError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    try:
        with _locked(folder, fcntl.LOCK_SH):
            yield folder
    finally:
        _remove(folder)


def remove_abandoned_folders() -> None:
    """A server's folder may be old and still in use. Its lock tells, for any agent's."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            facts = folder.lstat()
            if facts.st_uid == os.getuid() and facts.st_mtime < time.time() - DAY:
                with _locked(folder, fcntl.LOCK_EX):
                    _remove(folder)


def _remove(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        # A command locked its folders, or nested them deeper than Python 3.11 can follow.
        # Neither program follows a link inside, as the clean-up in an older `tempfile` does.
        if folder.exists() and not folder.is_symlink():
            for words in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                subprocess.run([*words, folder], stderr=subprocess.DEVNULL, check=False)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
