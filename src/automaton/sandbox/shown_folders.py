"""Which folders the owner may show to a command, beside those that every command sees."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from automaton.core.home import Home
from automaton.sandbox.confinement import SandboxError

# Other processes, devices and sockets are there, and read-only does not stop a connection.
_LIVE = tuple(map(Path, ("/proc", "/sys", "/dev", "/run")))


def checked_folders(home: Home, named: Iterable[str]) -> list[Path]:
    """Each as named and as it really is. Check at every start, since a link can change."""
    folders = []
    for folder in map(Path, named):
        if problem := _problem(home, folder):
            raise SandboxError(f"{folder} cannot be shown to the sandbox: {problem}.")
        folders += [folder.resolve(), folder]
    return list(dict.fromkeys(folders))


def _problem(home: Home, folder: Path) -> str | None:
    if not folder.is_absolute() or not folder.is_dir():
        return "it is not the full path of a folder"
    real = folder.resolve()
    on_the_way = (step.resolve() for step in (folder, *folder.parents, *real.parents))
    if home.root.is_relative_to(real) or any(Home(s).database.exists() for s in on_the_way):
        return "it holds an agent's home, or is part of one"
    too_wide = (Path.home(), Path(tempfile.gettempdir()), Path("/etc"), *_LIVE)
    if any(each.resolve().is_relative_to(real) for each in too_wide):
        return "it holds your home folder or the system's own files. Name a narrower one"
    if any(real.is_relative_to(each) for each in _LIVE):
        return "it belongs to the running system"
    if any(real.glob(f"*/{home.database.relative_to(home.root)}")):
        return "it holds another agent's home"
    return None
