"""Says what a command may see and use, and what comes of it, the same on every back end."""

import asyncio
import codecs
import os
import socket
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.switch import Control, Switch

SEARCH_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
MOST_PROCESSES = 256

_PROGRAM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Not all of /etc: it holds credentials, and when the runtime is root their modes protect nothing.
# Each one adds to the start of every command.
_ETC_PATTERNS = (
    *("alternatives", "ld.so.cache", "ld-musl-*", "localtime", "os-release", "passwd", "group"),
    *("nsswitch.conf", "hosts", "mime.types", "fonts", "debian_version", "chromium.d"),
    *("ssl/certs", "ssl/openssl.cnf", "ssl/cert.pem", "ssl/ca-bundle.pem", "java-*"),
    *("ca-certificates/extracted", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem"),
)

MOST_OUTPUT_BYTES = 16 * 2**20
LEFT_RUNNING_MARK = ".left-running"
"""A back end makes this file in the scratch folder if processes lasted beyond their command."""
# For one that was just killed, or is finishing its last line.
LEFT_RUNNING_GRACE_SECONDS = 0.1

# Other processes, devices and sockets are there, and read-only does not stop a connection.
_LIVE = tuple(map(Path, ("/proc", "/sys", "/dev", "/run")))


class Link(Protocol):
    """Connects one command to its proxy, which is its only way to the network."""

    @property
    def port(self) -> int:
        """Give the port of 127.0.0.1 at which the command finds its proxy."""

    @property
    def password(self) -> str | None:
        """Give the proxy's password, if others than the command can connect to it."""

    @property
    def descriptors(self) -> tuple[int, ...]:
        """List what the back end's program must inherit."""

    @property
    def own_loopback(self) -> bool:
        """Tell whether the command's 127.0.0.1 is another than the host's."""

    async def listen(self) -> socket.socket:
        """Return the proxy's listening socket. Call it once the back end's program has started."""

    async def connect_inside(self, port: int) -> socket.socket:
        """Connect to the command's own server, and never to one of the host's."""

    def close(self) -> None: ...


class SandboxError(AutomatonError):
    """Says that the sandbox cannot do what was asked."""


@dataclass(frozen=True)
class RuntimeApi:
    """Locates a server of the runtime's that one command may call, as `$AUTOMATON_URL`."""

    port: int
    """On the host's loopback."""
    path: str
    """A secret, since other programs of the host can reach the port."""


@dataclass(frozen=True)
class Confinement:
    workspace: Path
    """The working directory, and the only lasting place that can be written."""
    read_only: tuple[Path, ...]
    memory_mb: int
    guard: Guard | None = None
    """What it may reach through its proxy. Without one it has no network."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    timezone: str = "UTC"
    python: Path | None = None
    """Where its Python environment is, if it has one."""
    variables: Mapping[str, str] = field(default_factory=dict)
    api: RuntimeApi | None = None
    lasting: bool = True
    """Whether its workspace outlasts the work, and so could leave the disk full."""


@dataclass(frozen=True)
class HostCommand:
    argv: list[str]
    files: tuple[int, ...] = ()
    """Opened for it to inherit. The caller closes them."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def link(self) -> Link:
        """Make a new link, for one command."""

    def wrap(
        self, program: list[str], confinement: Confinement, scratch: Path, link: Link | None
    ) -> HostCommand:
        """Build the host command that runs `program` confined.

        When that command ends or gets SIGTERM, or the runtime dies, all that it started must end.
        `scratch` is an empty folder for this one command. It can connect only to `link`.
        """


def linux_system_paths() -> list[str]:
    etc = (str(path) for pattern in _ETC_PATTERNS for path in Path("/etc").glob(pattern))
    return [path for path in (*_PROGRAM_FOLDERS, *etc) if os.access(path, os.F_OK)]


def encoding_note(output: bytes, *, whole: bool) -> str:
    """Give a line for output that is not UTF-8. Unless `whole`, it may end within a character."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(output, final=whole)
    except UnicodeDecodeError:
        return "\n[not UTF-8: \ufffd replaces some bytes. For text, try `iconv -f cp1252`]"
    return ""


@dataclass(frozen=True)
class Completed:
    exit_status: int
    output: bytes
    """Standard output and, unless the command was given input, standard error, as written."""
    errors: bytes
    cut_short: str | None
    """What ended the command early, if anything did: a limit, or the owner's switch."""
    refusals: tuple[str, ...] = ()
    """Why the proxy turned requests down, if it did."""
    halted: bool = False
    """Whether it was the owner's switch that cut it short."""
    left_running: bool = False
    """Whether processes that it started were still running, and were killed, when it ended."""

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def succeeded(self) -> bool:
        return self.exit_status == 0 and not self.cut_short

    @property
    def report(self) -> str:
        """Return the output, with the exit status and all else that the model should know."""
        notes = encoding_note(self.output, whole=not self.cut_short)
        notes += "".join(f"\n[network: {reason}]" for reason in self.refusals)
        if self.cut_short:
            return f"{self.text}{notes}\n[ended: {self.cut_short}]".lstrip()
        status = f"[exit {self.exit_status}]\n" if self.exit_status else ""
        return status + self.text + notes


class ServerWatcher(Protocol):
    """Looks after a command that runs for long, and takes its output as it comes."""

    def linked(self, link: Link) -> None: ...

    async def printed(self, output: bytes) -> None: ...


class StdioPeer(Protocol):
    """Talks with a command over its standard input and output, for as long as that runs."""

    def connected(self, stdin: asyncio.StreamWriter) -> None: ...

    def heard(self, output: bytes) -> None:
        """Take some output. A `SandboxError` ends the command, and says why."""


def checked_folders(home: Home, named: Iterable[str]) -> list[Path]:
    """Refuse folders that a command must not see, and list the rest as named and as resolved.

    Call it at every start, since a link can change.
    """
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


class HaltedError(SandboxError):
    """Says that the owner's switch kept a command from its work, which is not its failure."""


@dataclass(frozen=True)
class CommandHalt:
    """Ends commands when the owner pauses or stops the agent."""

    switch: Switch | None = None
    """The owner's own commands have none, and are never halted."""

    @property
    def reason(self) -> str | None:
        """Say why a command must end now, if it must."""
        position = self.switch.position if self.switch else Control.ACTIVE
        return None if position is Control.ACTIVE else f"the owner {position} the agent"

    def require_active(self) -> None:
        if reason := self.reason:
            raise HaltedError(f"Nothing ran, because {reason}.")
