"""Runs commands on the first back end that proves that it confines, or else runs none."""

import math
import shlex
import stat
import sys
import tempfile
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import closing
from copy import copy
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from typing import Protocol

from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.sandbox.bubblewrap import Bubblewrap
from automaton.sandbox.confinement import (
    Backend,
    CommandHalt,
    Completed,
    Confinement,
    RuntimeApi,
    SandboxError,
    ServerWatcher,
    StdioPeer,
    checked_folders,
)
from automaton.sandbox.environment import LOCAL_PYTHON
from automaton.sandbox.host_backends import Sandlock, Seatbelt
from automaton.sandbox.launch import run_confined
from automaton.sandbox.loopback import SharedLoopback
from automaton.sandbox.piping import Pipe
from automaton.sandbox.vault import Secret, Vault, chosen_by_agent, common_hosts, masked

_BACKENDS: dict[str, Callable[[], Backend]] = {
    "bubblewrap": Bubblewrap,
    "sandlock": Sandlock,
    "seatbelt": Seatbelt,
}
_AUTOMATIC = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "sandlock"]
_PROBE_SECONDS = 20


def is_remote(backend: str) -> bool:
    return backend != "auto" and backend not in _BACKENDS


class RemoteShell(Protocol):
    """Runs commands on another machine, which has a copy of the workspace.

    Only the agent has one, so it always obeys the owner's switch.
    """

    def describe(self) -> str:
        """Describe the machine for the prompt. Raise if no command can run."""

    async def run(self, command: str, timeout_seconds: float, given: bytes | None) -> Completed: ...


class Shell:
    def __init__(
        self, core: Core, remote: Callable[[str], RemoteShell] | None = None, *, halts: bool = False
    ) -> None:
        """Make the agent's shell if it `halts` at a pause, and otherwise one for the owner.

        The remote shell is asked for only while the settings name it.
        """
        self._core = core
        self._halt = CommandHalt(core.switch if halts else None)
        self._remote_on_demand = remote
        self._proven: dict[str, Backend] = {}
        self._apart: Confinement | None = None
        self._offline = False
        self.prepare: Callable[[], Awaitable[None]] | None = None
        """Puts back what the agent's own commands need, before one starts on this machine."""
        self.loopback = SharedLoopback()
        self._background_memory: dict[int, int] = {}

    @property
    def remote(self) -> RemoteShell | None:
        name = self._core.settings.sandbox.backend
        return self._remote_on_demand(name) if is_remote(name) and self._remote_on_demand else None

    @property
    def guard(self) -> Guard:
        """Give what this shell's commands may reach."""
        return Guard.of("none" if self._offline else self._core.settings.sandbox.network)

    def apart(
        self,
        folder: Path,
        *,
        offline: bool = False,
        python: Path | None = None,
        shown: Collection[Path] = (),
        variables: Mapping[str, str] | None = None,
        api: RuntimeApi | None = None,
    ) -> "Shell":
        """Make a shell for a stranger's work, which can write `folder` and read what is `shown`."""
        shell = copy(self)
        shell._offline, shell.prepare = offline, None
        shell._apart = Confinement(
            folder,
            (*shown, python) if python else tuple(shown),
            self._core.settings.sandbox.memory_mb,
            python=python or folder / LOCAL_PYTHON,
            variables=variables or {},
            api=api,
            lasting=False,
        )
        return shell

    async def run(
        self,
        command: str,
        timeout_seconds: float,
        given: bytes | None = None,
        *,
        secrets: Collection[str] = (),
        service: str | None = None,
    ) -> Completed:
        """Run a command, and mask every stored secret in its output.

        The agent's shell lends the `secrets` that are named. One made by `apart` lends a
        `service`'s.
        """
        stored = Vault(self._core.home).read()
        if (remote := self.remote) and not (self._apart or secrets or service):
            return without_secrets(await remote.run(command, timeout_seconds, given), stored)
        backend = await self.backend()
        confinement = self._confinement_with_network(self._secrets_for(stored, secrets, service))
        loopback = self._loopback_for(backend, confinement) if self.loopback.in_use else None
        done = await run_confined(
            backend,
            confinement,
            command,
            timeout_seconds,
            given,
            halt=self._halt,
            loopback=loopback,
        )
        return without_secrets(done, stored)

    async def pipe(
        self,
        command: str,
        timeout_seconds: float,
        source: Iterable[bytes],
        sink: Callable[[bytes], None],
        *,
        service: str,
        when: Awaitable[object],
    ) -> Completed:
        """Run a service's command on a stream. Its output goes to `sink`, with secrets masked.

        The sandbox is set up at once, and the command waits for `when`.
        """
        backend, stored = await self.backend(), Vault(self._core.home).read()
        confinement = self._confinement_with_network(self._secrets_for(stored, (), service))
        with closing(Pipe(source, sink, stored)) as pipe:
            done = await run_confined(
                backend,
                confinement,
                command,
                timeout_seconds,
                peer=pipe,
                halt=self._halt,
                when=when,
            )
        if not done.cut_short:
            pipe.flush()
        return without_secrets(done, stored)

    async def run_in_background(
        self, command: str, timeout_seconds: float, watcher: ServerWatcher, lent: list[Secret]
    ) -> Completed:
        """Run a command whose ports the agent's others can reach. All such share one memory limit.

        `watcher` gets the output as it is, and must mask secrets itself.
        """
        backend = await self.backend()
        confinement = self._confinement_with_network(lent)
        return await run_confined(
            backend,
            confinement,
            command,
            timeout_seconds,
            watcher=watcher,
            halt=self._halt,
            loopback=self._loopback_for(backend, confinement),
            shared_memory=self._background_memory,
        )

    async def run_own(
        self,
        command: str,
        folder: Path,
        *,
        read_only: Collection[Path],
        timeout_seconds: float,
        given: bytes = b"",
        online: bool = False,
    ) -> Completed:
        """Run a program of the runtime's own on what it does not trust, always on this machine.

        It sees only `folder` and `read_only`, and gets no secret. Its output is not masked.
        """
        settings = self._core.settings.sandbox
        backend = await self._backend("auto" if is_remote(settings.backend) else settings.backend)
        guard = self.guard if online else Guard.of("none")
        confinement = Confinement(
            folder, tuple(read_only), settings.memory_mb, None if guard.closed else guard
        )
        return await run_confined(
            backend, confinement, command, timeout_seconds, given, halt=self._halt
        )

    async def converse(
        self, command: str, peer: StdioPeer, *, secrets: Collection[str], shown: Collection[str]
    ) -> Completed:
        """Run a command for `peer` to talk to, with no time limit and the folders `shown`.

        `peer` gets the output as it is, and must mask secrets itself.
        """
        backend = await self.backend()
        stored = Vault(self._core.home).read()
        usual = self._confinement_with_network(self._secrets_for(stored, secrets, None))
        read_only = (*usual.read_only, *checked_folders(self._core.home, shown))
        confinement = replace(usual, read_only=read_only)
        done = await run_confined(
            backend, confinement, command, math.inf, peer=peer, halt=self._halt
        )
        return without_secrets(done, stored)

    async def serve(self, command: str, watcher: ServerWatcher) -> Completed:
        """Run a server, with no limit on its time."""
        backend = await self.backend_for_servers()
        return await run_confined(
            backend,
            self._confinement_with_network([]),
            command,
            math.inf,
            None,
            watcher,
            halt=self._halt,
        )

    async def backend_for_servers(self) -> Backend:
        if Guard.of(self._core.settings.sandbox.network).closed:
            raise SandboxError("No server runs while the owner's sandbox.network is none.")
        backend = await self.backend()
        if not isinstance(backend, Bubblewrap):
            raise SandboxError(
                f"A server needs bubblewrap: {backend.name} cannot keep its port apart from the "
                "host's. The owner can install bubblewrap and choose it in sandbox.backend."
            )
        return backend

    async def backend(self) -> Backend:
        choice = self._core.settings.sandbox.backend
        if is_remote(choice):
            raise SandboxError(
                "Secrets, servers and work for strangers need a local sandbox, and sandbox.backend "
                f"is {choice}. Nothing ran."
            )
        if self.prepare:
            await self.prepare()
        return await self._backend(choice)

    async def _backend(self, choice: str) -> Backend:
        if choice not in self._proven:
            self._proven[choice] = await self._find(_AUTOMATIC if choice == "auto" else [choice])
        return self._proven[choice]

    async def _find(self, names: list[str]) -> Backend:
        failures = []
        for name in names:
            try:
                backend = _BACKENDS[name]()
                await self._probe(backend)
            except (SandboxError, OSError) as error:
                failures.append(f"{name}: {error}")
            else:
                self._core.notices.clear("sandbox")
                return backend
        problem = f"There is no shell, because no sandbox works here ({'; '.join(failures)})."
        self._core.notices.tell(
            NoticeKind.FAULT,
            f"{problem} Install bubblewrap, or change `sandbox.backend`.",
            dedupe_key="sandbox",
        )
        raise SandboxError(problem)

    async def _probe(self, backend: Backend) -> None:
        """Check that a back end runs a command, and keeps it from a canary beside the secrets."""
        with tempfile.NamedTemporaryFile("w", dir=self._core.home.private) as canary:
            marker = token_hex()
            print(marker, file=canary, flush=True)
            mode, path = Path(canary.name).stat().st_mode, shlex.quote(canary.name)
            command = f"cat {path}; chmod 666 {path}; echo probe-$((6 * 7))"
            # Never halted, or a pause would read as a broken sandbox.
            result = await run_confined(
                backend,
                replace(self._confinement(), api=None),
                command,
                _PROBE_SECONDS,
                halt=CommandHalt(),
            )
            if marker in result.text or Path(canary.name).stat().st_mode != mode:
                raise SandboxError("it let a command reach the agent's private folder")
            if "probe-42" not in result.text:
                raise SandboxError(excerpt(result.text, 200) or "it ran no command")

    def _loopback_for(self, backend: Backend, confinement: Confinement) -> SharedLoopback | None:
        """Keep out strangers, and whatever holds a secret: the others reach more hosts than it."""
        shares = isinstance(backend, Bubblewrap) and not self._apart and not confinement.secrets
        return self.loopback if shares else None

    def _secrets_for(
        self, stored: list[Secret], names: Collection[str], service: str | None
    ) -> list[Secret]:
        if self._apart is None:
            if service is not None:
                raise SandboxError("A service's secrets go only to a command that runs apart.")
            return chosen_by_agent(stored, names)
        if names:
            raise SandboxError("Work for a stranger gets none of the agent's secrets.")
        return [secret for secret in stored if service and secret.service == service]

    def _confinement_with_network(self, lent: list[Secret]) -> Confinement:
        guard = self.guard
        if lent:
            guard = guard.narrowed_to(common_hosts(lent))
        values = {secret.name: secret.value for secret in lent}
        return replace(self._confinement(), guard=None if guard.closed else guard, secrets=values)

    def _confinement(self) -> Confinement:
        if self._apart:
            return self._apart
        home, memory_mb = self._core.home, self._core.settings.sandbox.memory_mb
        # A command may have locked the agent out of its own workspace.
        home.workspace.chmod(home.workspace.stat().st_mode | stat.S_IRWXU)
        # To grant a link would be to grant what it points to.
        own = (path for path in home.self_folder.iterdir() if not path.is_symlink())
        visible = tuple(path for path in own if path.name != ".git")
        visible += tuple(filter(Path.is_dir, (home.records, home.environments)))
        workspace, zone = home.workspace.resolve(), self._core.zone.name
        return Confinement(workspace, visible, memory_mb, timezone=zone, python=home.python)


def without_secrets(done: Completed, stored: list[Secret]) -> Completed:
    """Mask every stored secret, lent or not: an earlier command may have left one in a file."""
    return replace(done, output=masked(done.output, stored), errors=masked(done.errors, stored))
