"""Confines commands without namespaces, on the host's own network: with Landlock, or on macOS."""

import importlib.util
import json
import os
import secrets
import shutil
import socket
import sys
from pathlib import Path

from automaton.sandbox.confinement import (
    LEFT_RUNNING_GRACE_SECONDS,
    LEFT_RUNNING_MARK,
    MOST_PROCESSES,
    Confinement,
    HostCommand,
    Link,
    SandboxError,
    linux_system_paths,
)

_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


_MACOS_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/System/Library", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Developer", "/Applications/Xcode.app", "/private/var/select", "/private/etc/ssl"),
)
_SEATBELT_RULES = """
(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata)
(allow signal process-info* (target same-sandbox))
; Not every sysctl: kern.procargs2 gives the environment of the runtime, with its keys.
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.usrstack64")
  (sysctl-name "kern.version" "vm.loadavg"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
; With no way to leave the process group, ending the group ends everything.
(deny syscall-unix (syscall-number SYS_setsid) (syscall-number SYS_setpgid))
"""
# macOS ends no process with its parent, so a watcher outside the sandbox ends the group.
_WATCHER_SCRIPT = """
(while kill -0 $$ && kill -0 $PPID; do sleep 0.1; done; kill -KILL 0) >/dev/null 2>&1 &
exec "$@"
"""


class HostLink:
    """Links a command to its proxy through one port of the host, behind a password."""

    descriptors = ()
    own_loopback = False

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self.password = secrets.token_hex(16)

    async def listen(self) -> socket.socket:
        return self._listener

    async def connect_inside(self, port: int) -> socket.socket:
        raise ConnectionRefusedError("The command has no loopback of its own.")

    def close(self) -> None:
        self._listener.close()


class Sandlock:
    """Confines with Landlock and seccomp, which need no system package or user namespace."""

    name = "sandlock"

    def __init__(self) -> None:
        if importlib.util.find_spec("sandlock") is None:
            raise SandboxError("it runs only on Linux")
        self._system = linux_system_paths()

    def link(self) -> Link:
        return HostLink()

    def wrap(
        self, program: list[str], confinement: Confinement, scratch: Path, link: Link | None
    ) -> HostCommand:
        policy = {
            "runtime_pid": os.getpid(),
            "readable": [*self._system, "/proc", *map(str, confinement.read_only)],
            "writable": [str(confinement.workspace), str(scratch)],
            "proxy_port": link.port if link else None,
            "devices": _DEVICES,
            "scratch": str(scratch),
            "left_running_mark": str(scratch / LEFT_RUNNING_MARK),
            "grace_seconds": LEFT_RUNNING_GRACE_SECONDS,
            # A backstop. At the limit itself a shell would retry for long, and nobody say why.
            "most_processes": 2 * MOST_PROCESSES,
        }
        # -I: the launcher starts in the workspace, and must import nothing from there.
        launcher = [sys.executable, "-I", "-m", "automaton.sandbox.landlock_launcher"]
        return HostCommand([*launcher, json.dumps(policy), *program])


class Seatbelt:
    """Confines with macOS Seatbelt. It is untried on a Mac; the probe refuses it if it fails."""

    name = "seatbelt"

    def __init__(self) -> None:
        program = shutil.which("sandbox-exec")
        if program is None:
            raise SandboxError("it runs only on macOS")
        self._program = program

    def link(self) -> Link:
        return HostLink()

    def wrap(
        self, program: list[str], confinement: Confinement, scratch: Path, link: Link | None
    ) -> HostCommand:
        grants = [
            *(("file-read*", path) for path in (*_MACOS_FOLDERS, *confinement.read_only)),
            *(("file-read* file-write*", path) for path in (confinement.workspace, scratch)),
        ]
        # Paths go in as parameters, so that no folder name can alter the profile.
        profile = _SEATBELT_RULES + "".join(
            f'(allow {rights} (subpath (param "P{index}")))\n'
            for index, (rights, _) in enumerate(grants)
        )
        if link:
            profile += f'(allow network-outbound (remote tcp "localhost:{link.port}"))\n'
        parameters = [f"-DP{index}={path}" for index, (_, path) in enumerate(grants)]
        confined = [self._program, "-p", profile, *parameters, *program]
        return HostCommand(["/bin/sh", "-c", _WATCHER_SCRIPT, "sh", *confined])
