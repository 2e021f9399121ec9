"""What a command may see and use, the same on every back end."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError
from automaton.sandbox.link import Link

SEARCH_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
MOST_PROCESSES = 256

_PROGRAM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Not all of /etc: it holds credentials, and when the runtime is root their modes protect nothing.
# Each one adds to the start of every command.
_ETC_PATTERNS = (
    *("alternatives", "ld.so.cache", "ld-musl-*", "localtime", "os-release", "passwd", "group"),
    *("nsswitch.conf", "hosts", "mime.types", "fonts", "debian_version"),
    *("ssl/certs", "ssl/openssl.cnf", "ssl/cert.pem", "ssl/ca-bundle.pem", "java-*"),
    *("ca-certificates/extracted", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem"),
)


class SandboxError(AutomatonError):
    """The sandbox cannot do what was asked."""


@dataclass(frozen=True)
class Confinement:
    workspace: Path
    """The working directory, and the only lasting place that can be written."""
    read_only: tuple[Path, ...]
    memory_mb: int
    guard: Guard | None = None
    """What it may reach through its proxy. Without one it has no network."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Wrapped:
    words: list[str]
    files: tuple[int, ...] = ()
    """Opened for it to inherit. The caller closes them."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def link(self) -> Link:
        """A new one, for one command."""

    def wrap(
        self, program: list[str], confinement: Confinement, scratch: Path, link: Link | None
    ) -> Wrapped:
        """The host command that runs `program` confined.

        When that command ends or gets SIGTERM, or the runtime dies, all that it started must end.
        `scratch` is an empty folder for this one command. It can connect only to `link`.
        """


def linux_system_paths() -> list[str]:
    etc = (str(path) for pattern in _ETC_PATTERNS for path in Path("/etc").glob(pattern))
    return [path for path in (*_PROGRAM_FOLDERS, *etc) if os.access(path, os.F_OK)]
