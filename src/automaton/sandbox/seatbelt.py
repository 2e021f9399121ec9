"""macOS Seatbelt. Untried: no Mac was at hand. The probe refuses it if it does not confine."""

import shutil
from pathlib import Path

from automaton.sandbox.confinement import Confinement, HostLink, Link, SandboxError, Wrapped

_SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/System/Library", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Developer", "/Applications/Xcode.app", "/private/var/select", "/private/etc/ssl"),
)
_RULES = """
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
_WATCHED = """
(while kill -0 $$ && kill -0 $PPID; do sleep 0.1; done; kill -KILL 0) >/dev/null 2>&1 &
exec "$@"
"""


class Seatbelt:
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
    ) -> Wrapped:
        grants = [
            *(("file-read*", path) for path in (*_SYSTEM_FOLDERS, *confinement.read_only)),
            *(("file-read* file-write*", path) for path in (confinement.workspace, scratch)),
        ]
        # Paths go in as parameters, so that no folder name can alter the profile.
        profile = _RULES + "".join(
            f'(allow {rights} (subpath (param "P{index}")))\n'
            for index, (rights, _) in enumerate(grants)
        )
        if link:
            profile += f'(allow network-outbound (remote tcp "localhost:{link.port}"))\n'
        parameters = [f"-DP{index}={path}" for index, (_, path) in enumerate(grants)]
        confined = [self._program, "-p", profile, *parameters, *program]
        return Wrapped(["/bin/sh", "-c", _WATCHED, "sh", *confined])
