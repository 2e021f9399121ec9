"""Linux namespaces: what is not mounted does not exist."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from automaton.sandbox.confinement import Confinement, SandboxError, Wrapped, linux_system_paths
from automaton.sandbox.link import Link
from automaton.sandbox.namespace_link import NamespaceLink


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise SandboxError("it is not installed")
        system = [Path(path) for path in linux_system_paths()]
        # A small file is copied in far sooner than it is mounted.
        self._copied = [path for path in system if path.is_file()]
        self._common = [
            program,
            *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session", "--hostname", "sandbox"),
            *(word for path in system if not path.is_file() for word in _system_mount(path)),
            # Read-only, since root needs no capability to write to the kernel's settings there.
            *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
        ]

    def link(self) -> Link:
        return NamespaceLink()

    def wrap(
        self, program: list[str], confinement: Confinement, scratch: Path, link: Link | None
    ) -> Wrapped:
        workspace = str(confinement.workspace)
        in_memory = ("--size", str(confinement.memory_mb * 2**20 // 4), "--tmpfs", "/dev/shm")
        covers = _covers_in_tmp((confinement.workspace, *confinement.read_only))
        files = _open_all(self._copied)
        words = [
            *self._common,
            *(word for file, path in files.items() for word in _copy(file, path)),
            *(("--info-fd", str(link.descriptors[0])) if link else ()),
            *in_memory,
            *("--bind", str(scratch), "/tmp", "--setenv", "TMPDIR", "/tmp"),
            *(word for folder in covers for word in ("--tmpfs", folder)),
            *(word for path in confinement.read_only for word in ("--ro-bind", *[str(path)] * 2)),
            *("--bind", workspace, workspace, "--chdir", workspace),
            *(word for folder in (*covers, "/dev", "/") for word in ("--remount-ro", folder)),
            "--",
            *program,
        ]
        return Wrapped(words, tuple(files))


def _open_all(paths: list[Path]) -> dict[int, Path]:
    opened = {}
    for path in paths:
        with suppress(OSError):
            opened[os.open(path, os.O_RDONLY)] = path
    return opened


def _copy(file: int, path: Path) -> tuple[str, ...]:
    return ("--perms", "0644", "--file", str(file), str(path))


def _covers_in_tmp(paths: tuple[Path, ...]) -> set[str]:
    """For a home under /tmp, where writes beside the workspace would seem to work, and be lost."""
    above = {folder for path in paths for folder in path.parents} - set(paths)
    return {str(folder) for folder in above if folder.parent == Path("/tmp")}


def _system_mount(path: Path) -> tuple[str, ...]:
    if path.is_symlink() and path.parent == Path("/"):
        return ("--symlink", str(path.readlink()), str(path))
    return ("--ro-bind", str(path), str(path))
