"""Takes the copy of a service's files that its orders see, and lays it out for each."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from automaton.core.errors import AutomatonError
from automaton.core.home import scratch_folder
from automaton.features.shop.services import ServiceFile
from automaton.sandbox.files import Folder

_MOST_FILES = 2000
_MOST_BYTES = 20 * 2**20
_LEFT_OUT = {".git", "__pycache__", ".outputs"}
_IMPORT = re.compile(rb"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)


def take_snapshot(
    workspace: Folder, paths: Sequence[str] | None, command: str, *, without: str | None = None
) -> list[ServiceFile]:
    """Read `paths`, or else what the command names and the modules that those import.

    The top folder `without` is left out.
    """
    named = list(paths) if paths is not None else _existing(workspace, _named_in(command))
    wanted = [path for path in named if path != without]
    files: dict[str, ServiceFile] = {}
    while wanted:
        for path in _walk(workspace, wanted.pop()):
            if path in files or path.partition("/")[0] == without:
                continue
            content = workspace.read(path)
            executable = os.access(workspace.root / path, os.X_OK)
            files[path] = ServiceFile(path, executable, content)
            if (
                len(files) > _MOST_FILES
                or sum(len(f.content) for f in files.values()) > _MOST_BYTES
            ):
                raise AutomatonError(
                    f"A service has at most {_MOST_FILES:,} files and {_MOST_BYTES // 2**20} MB. "
                    "Name fewer files."
                )
            if paths is None and "/" not in path and path.endswith(".py"):
                modules = (f"{name.decode()}.py" for name in _IMPORT.findall(content))
                wanted += _existing(workspace, modules)
    return list(files.values())


@contextmanager
def laid_out(files: Sequence[ServiceFile]) -> Iterator[Path]:
    """Give a fresh folder that holds these files, and remove it afterwards."""
    with scratch_folder() as folder:
        lay_out(files, folder)
        yield folder


def lay_out(files: Sequence[ServiceFile], folder: Path) -> None:
    for file in files:
        path = folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        if file.executable:
            path.chmod(0o755)


def _named_in(command: str) -> Iterator[str]:
    for word in re.findall(r"[\w./@+-]+", command):
        top = word.removeprefix("./").partition("/")[0]
        if top.strip("."):
            yield top
    for module in re.findall(r"-m\s+(\w+)", command):
        yield from (module, f"{module}.py")


def _existing(workspace: Folder, names: Iterable[str]) -> list[str]:
    present = {entry.name for entry in os.scandir(workspace.root) if not entry.is_symlink()}
    return [name for name in names if name in present]


def _walk(workspace: Folder, path: str) -> Iterator[str]:
    """List the files at a path. Reading them is what refuses links and paths that lead outside."""
    start = Path(os.path.normpath(workspace.root / path))
    if not workspace.holds(path) or start.resolve() != start or not start.is_dir():
        yield os.path.relpath(start, workspace.root)
        return
    for folder, folders, names in os.walk(start):
        folders[:] = [name for name in folders if name not in _LEFT_OUT]
        inside = (Path(folder, name) for name in names)
        yield from (str(p.relative_to(workspace.root)) for p in inside if not p.is_symlink())
