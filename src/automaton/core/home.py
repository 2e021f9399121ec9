"""Names an agent's files and scratch folders, and reads and writes the owner's files."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.text import saved_text

T = TypeVar("T")
_SCRATCH_PREFIX = "automaton-tmp-"


@dataclass(frozen=True)
class Home:
    """Names the files and folders of one agent, and keeps its API keys."""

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
        """Holds what the owner handed in and said. The agent can only read it."""
        return self.root / "records"

    @property
    def environments(self) -> Path:
        """Holds Python environments. The agent can only read it, and no backup has it."""
        return self.root / "environments"

    @property
    def python(self) -> Path:
        """Links to the environment of the agent's own commands, if it has one."""
        return self.environments / "own"

    @property
    def cancel_marker(self) -> Path:
        """Marks a cancel. It is a file so that it works while the database cannot be written."""
        return self.private / "cancel"

    @property
    def draft(self) -> Path:
        """Holds the reply that the model is writing."""
        return self.private / "draft.json"

    @property
    def resumed(self) -> Path:
        """Is written at each `resume`, for a service manager to watch."""
        return self.private / "resumed"

    @property
    def keys(self) -> Path:
        return self.private / "keys"

    @property
    def self_lock(self) -> Path:
        """Guards `self/`. It is in `private/`, where no sandboxed command can take it."""
        return self.private / "self.lock"

    @property
    def family_folder(self) -> Path:
        """Holds a whole home for each child on this machine."""
        return self.private / "family"

    def with_descendants(self) -> Iterator["Home"]:
        yield self
        for private in sorted(self.family_folder.glob("*/private")):
            yield from Home(private.parent).with_descendants()

    @property
    def holds_the_original(self) -> bool:
        """Tell whether the TypeScript original, which also uses ~/.automaton, lives here."""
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
        """Refuse a path for a backup unless it is new, outside the home, and in a folder."""
        if file.exists():
            raise AutomatonError(f"{file} exists, and is never overwritten. Name another file.")
        if file.resolve().is_relative_to(self.root):
            raise AutomatonError(f"A backup belongs outside {self.root}. Name another file.")
        if not file.parent.is_dir():
            raise AutomatonError(f"There is no folder {file.parent}. Make it, or name another.")

    def secret(self, variable: str) -> str | None:
        """Return a key from the environment, or else the stored one.

        The environment wins so that a key can be tried without replacing the stored one.
        """
        return os.environ.get(variable, "").strip() or self.stored_secret(variable)

    def stored_secret(self, variable: str) -> str | None:
        return self.stored_secrets().get(variable)

    def stored_secrets(self) -> dict[str, str]:
        return self._secrets.read()

    def store_secret(self, variable: str, value: str) -> None:
        self._secrets.write(self.stored_secrets() | {variable: value})

    def forget_secrets(self) -> None:
        self._secrets.path.unlink(missing_ok=True)

    @property
    def _secrets(self) -> "SecretFile[dict[str, str]]":
        advice = "store the keys again with `automaton key`"
        return SecretFile(self.private / "secrets.json", dict, advice)


@dataclass(frozen=True)
class SecretFile(Generic[T]):
    """Keeps secrets in a JSON file that only the owner can read, and that no error quotes."""

    path: Path
    parse: Callable[[Any], T]
    """Turns the JSON into a `T`, or raises ValueError or TypeError. A missing file is `[]`."""
    advice: str
    """What the owner should do after deleting a damaged file."""

    def read(self) -> T:
        try:
            return self.parse(json.loads(self.path.read_bytes()))
        except FileNotFoundError:
            return self.parse([])
        except (ValueError, TypeError):
            raise AutomatonError(f"{self.path} is damaged. Delete it and {self.advice}.") from None

    def write(self, secrets: T) -> None:
        write_atomically(self.path, json.dumps(secrets, default=asdict))


def is_secret_variable(name: str) -> bool:
    """Tell from an environment variable's name whether it holds a secret."""
    return name.endswith(("_KEY", "_API_KEY_ID", "_TOKEN", "_SECRET", "_PASSWORD", "_PASSPHRASE"))


def expanded(path: Path | str) -> Path:
    """Expand `~` as a shell does: `~name` stays as it is if no user has that name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(path: Path, text: str, *, overwrite: bool = True) -> None:
    with atomic_file(path, overwrite=overwrite) as file:
        file.write(text.encode())


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Write a file that only the owner can read. A crash leaves the old one or the new one."""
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
    """Read text that a person saved from an editor, up to a limit."""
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
    """Lend a temporary folder, locked while it is in use and removed afterwards."""
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX)).resolve()
    try:
        with locked(folder, fcntl.LOCK_SH):
            yield folder
    finally:
        remove_folder(folder)


def remove_abandoned_folders() -> None:
    """Remove any agent's old scratch folders, except locked ones: a server may run for days."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            if status.st_uid == os.getuid() and status.st_mtime < time.time() - DAY:
                with locked(folder, fcntl.LOCK_EX):
                    remove_folder(folder)


def remove_folder(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        # A command locked its folders, or nested them deeper than Python 3.11 can follow.
        # Neither program follows a link inside, as the clean-up in an older `tempfile` does.
        if folder.exists() and not folder.is_symlink():
            for words in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                subprocess.run([*words, folder], stderr=subprocess.DEVNULL, check=False)


@contextmanager
def locked(folder: Path, how: int) -> Iterator[None]:
    """Hold an `flock` on the folder, or raise OSError at once."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
