"""Landlock and seccomp through sandlock: needs no system package and no user namespaces."""

import importlib.util
import json
import os
import sys
from pathlib import Path

from automaton.sandbox.confinement import (
    MOST_PROCESSES,
    Confinement,
    HostLink,
    Link,
    SandboxError,
    Wrapped,
    linux_system_paths,
)

_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


class Sandlock:
    name = "sandlock"

    def __init__(self) -> None:
        if importlib.util.find_spec("sandlock") is None:
            raise SandboxError("it runs only on Linux")
        self._system = linux_system_paths()

    def link(self) -> Link:
        return HostLink()

    def wrap(
        self, program: list[str], confinement: Confinement, scratch: Path, link: Link | None
    ) -> Wrapped:
        order = {
            "runtime_pid": os.getpid(),
            "readable": [*self._system, "/proc", *map(str, confinement.read_only)],
            "writable": [str(confinement.workspace), str(scratch)],
            "proxy_port": link.port if link else None,
            "devices": _DEVICES,
            "scratch": str(scratch),
            # A backstop. At the limit itself a shell would retry for long, and nobody say why.
            "most_processes": 2 * MOST_PROCESSES,
        }
        # -I: the launcher starts in the workspace, and must import nothing from there.
        launcher = [sys.executable, "-I", "-m", "automaton.sandbox.landlock_launcher"]
        return Wrapped([*launcher, json.dumps(order), *program])
