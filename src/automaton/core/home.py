"""Where an agent's files are."""

import json
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from automaton.core.errors import AutomatonError


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def at(cls, folder: Path | None = None) -> "Home":
        chosen = folder or Path(os.environ.get("AUTOMATON_HOME") or "~/.automaton")
        return cls(chosen.expanduser().resolve())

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

    def require_agent(self) -> None:
        if self.database.exists():
            return
        if self.settings.exists():
            raise AutomatonError(f"The books are missing: {self.database}. Restore that file.")
        raise AutomatonError(
            f"There is no agent in {self.root}. Create one with `automaton init`, "
            "or name its folder with --home."
        )

    def secret(self, variable: str) -> str | None:
        """The environment wins, so that a key can be tried without replacing the stored one."""
        return os.environ.get(variable, "").strip() or self._stored_secrets().get(variable)

    def store_secret(self, variable: str, value: str) -> None:
        write_atomically(self._secrets, json.dumps(self._stored_secrets() | {variable: value}))

    @property
    def _secrets(self) -> Path:
        return self.private / "secrets.json"

    def _stored_secrets(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._secrets.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            raise AutomatonError(
                f"{self._secrets} is damaged. Delete it and store the keys again with "
                "`automaton key`."
            ) from None


def write_atomically(path: Path, text: str, *, overwrite: bool = True) -> None:
    """Leave the old file or the new one, whatever happens. Only the owner can read it."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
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
    if path.stat().st_size > most_bytes:
        raise AutomatonError(f"{path} is larger than the limit of {most_bytes:,} bytes.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise AutomatonError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
