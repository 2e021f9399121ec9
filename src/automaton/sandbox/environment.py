"""Gives a command its environment variables and its share of the disk.

Watching is not enough, since a command can fill a small disk between two looks.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from automaton.sandbox.confinement import SEARCH_PATH, Confinement

INTERPRETER_FOLDER = "interpreter"
"""The folder of a Python environment that holds `python3` and no package's programs."""
LOCAL_PYTHON = ".python"
"""Where a command that runs apart has its Python environment, unless it is given another."""

_RESERVE_BYTES = 32 * 2**20
_SMALL_FILE_BYTES = 64 * 2**10
_HELD_BACK_BYTES = 4 * 2**20

# As git's system settings, so that any identity that the agent sets comes first.
_GIT_DEFAULTS = """\
[user]
name = automaton
email = automaton@localhost
[http]
proxyAuthMethod = basic
"""


def spare_bytes(folder: Path) -> int:
    """Measure what is free above the reserve, which is a quarter of a very small disk."""
    disk = shutil.disk_usage(folder)
    return max(disk.free - _reserve(disk.total), 0)


def largest_file_bytes(folder: Path) -> int:
    """Allow what is spare, and else small files, which may use the upper half of the reserve."""
    disk = shutil.disk_usage(folder)
    small = _SMALL_FILE_BYTES if disk.free > _reserve(disk.total) // 2 else 0
    return max(spare_bytes(folder), small)


def _reserve(total: int) -> int:
    return min(_RESERVE_BYTES, total // 4)


@contextmanager
def space_held_back(folder: Path) -> Iterator[None]:
    """Occupy some space until the command ends, since the limit on a file does not bind several."""
    with ExitStack() as held:
        with suppress(OSError):
            if hasattr(os, "posix_fallocate"):
                file = held.enter_context(tempfile.TemporaryFile(dir=folder))
                size = min(_HELD_BACK_BYTES, shutil.disk_usage(folder).free // 2)
                os.posix_fallocate(file.fileno(), 0, size)
        yield


def prepare_environment(confinement: Confinement, scratch: Path) -> dict[str, str]:
    (scratch / ".gitconfig").write_text(_GIT_DEFAULTS)
    home = confinement.workspace
    return {
        **confinement.secrets,
        **confinement.variables,
        "PATH": ":".join(program_folders(home, confinement.python)),
        "HOME": str(home),
        "TMPDIR": str(scratch),
        "LANG": "C.UTF-8",
        "TZ": confinement.timezone,
        "TERM": "dumb",
        "GIT_TERMINAL_PROMPT": "0",
        # The system's Python is read-only here, so there is nothing to break.
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    }


def program_folders(workspace: Path, python: Path | None = None) -> list[str]:
    """Installed programs come last, so that none replaces one of the system's.

    Only the interpreter of a Python environment comes first.
    """
    folders = SEARCH_PATH.split(":")
    if python:
        folders = [f"{python}/{INTERPRETER_FOLDER}", *folders, f"{python}/bin"]
    return [*folders, f"{workspace}/.local/bin", f"{workspace}/node_modules/.bin"]


def prologue(confinement: Confinement) -> str:
    """Return the shell lines that set a command's limits.

    They run inside the sandbox, where the scratch folder may have another name.
    """
    # Where the limit cannot be set, as on macOS, the supervisor still watches memory.
    limits = f"ulimit -c 0; ulimit -d {confinement.memory_mb * 1024} 2>/dev/null"
    # In blocks of 512 bytes. No one file can then take the disk's reserve.
    limits += f"; ulimit -f {largest_file_bytes(confinement.workspace) // 512} 2>/dev/null"
    return f'{limits}; export GIT_CONFIG_SYSTEM="$TMPDIR/.gitconfig"'
