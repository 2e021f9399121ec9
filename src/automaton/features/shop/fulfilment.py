"""Does a service's work, on a copy of the files that it was published with."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Protocol

from automaton.core.errors import AutomatonError
from automaton.core.home import scratch_folder
from automaton.core.text import excerpt
from automaton.core.usd import Usd
from automaton.features.shop.services import Service, ServiceFile
from automaton.money.limits import Budget
from automaton.sandbox.confinement import HaltedError
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell

COMMAND_SECONDS = 30
MOST_RESULT_BYTES = 2**20
THINKING_SHARE = Decimal("0.9")

_MOST_FILES = 2000
_MOST_BYTES = 20 * 2**20
_LEFT_OUT = {".git", "__pycache__", ".outputs"}
_IMPORT = re.compile(rb"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)


class WorkFailedError(AutomatonError):
    def __init__(self, cause: str, details: str = "") -> None:
        """Keep the `cause` apart: the buyer is told no `details`, which could give work away."""
        super().__init__(f"{cause} {details}".strip())
        self.cause = cause


class WorkCutShortError(WorkFailedError):
    """The command passed a limit, such as that of its time."""


@dataclass(frozen=True)
class ModelOrder:
    instructions: str
    request: str
    buyer: str
    folder: Path


class ModelWorker(Protocol):
    """Has the model do an order, in a subconversation with a stranger's rights."""

    def least_cost(self, instructions: str, request: str) -> Usd:
        """Give the money that its first call needs. Raise if no model can be called now."""

    async def work(self, model_order: ModelOrder, budget: Budget) -> str:
        """Give the result, or raise WorkFailedError or whatever kept it from thinking."""


async def run_command(
    shell: Shell, service: Service, files: Sequence[ServiceFile], request: bytes
) -> bytes:
    assert service.command
    with laid_out(files) as folder:
        done = await shell.apart(folder).run(
            service.command, COMMAND_SECONDS, request, service=service.name
        )
    if done.halted:
        raise HaltedError(f"The service was ended: {done.cut_short}.")
    if done.cut_short:
        raise WorkCutShortError(f"The service was ended: {done.cut_short}.")
    if done.exit_status:
        errors = (done.errors or done.output)[-1500:].decode(errors="replace")
        raise WorkFailedError(f"The service failed with status {done.exit_status}.", errors)
    if len(done.output) > MOST_RESULT_BYTES:
        raise WorkFailedError(f"The result is over {MOST_RESULT_BYTES // 2**20} MB.")
    return done.output


def sample(result: bytes) -> str:
    return excerpt(result.decode(errors="replace"), 300)


def take_snapshot(
    workspace: Folder, paths: Sequence[str] | None, command: str
) -> list[ServiceFile]:
    """Read `paths`, or else what the command names and the modules that those import."""
    wanted = list(paths) if paths is not None else _existing(workspace, _named_in(command))
    files: dict[str, ServiceFile] = {}
    while wanted:
        for path in _walk(workspace, wanted.pop()):
            if path in files:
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
        for file in files:
            path = folder / file.path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            if file.executable:
                path.chmod(0o755)
        yield folder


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
