"""Keeps alive the agent's own servers, which the owner has approved."""

import asyncio
import socket
from dataclasses import asdict, dataclass

from automaton.core.base import Core
from automaton.core.inbox import Reason
from automaton.core.settings import SandboxSettings
from automaton.core.switch import Control
from automaton.sandbox.confinement import Link, SandboxError
from automaton.sandbox.files import Folder
from automaton.sandbox.output_log import OutputLog
from automaton.sandbox.shell import Shell

MOST_PORTS = 3
RESTART_SECONDS: tuple[float, ...] = (1, 2, 4, 8, 16)
TEND_SECONDS = 0.5
# After a run this long, earlier failures no longer count.
_STEADY_SECONDS = 600
_KEY = "exposed_ports"


@dataclass(frozen=True)
class ExposedPort:
    port: int
    command: str
    approval: int

    @property
    def log(self) -> str:
        return f".ports/{self.port}.log"


class ExposedPorts:
    """Stores which servers should be running. `Servers` follows it."""

    def __init__(self, core: Core) -> None:
        self._database = core.database

    def all(self) -> list[ExposedPort]:
        return [ExposedPort(**stored) for stored in self._database.recall(_KEY) or []]

    def require_room(self, port: int) -> None:
        if len(others := self._without(port)) >= MOST_PORTS:
            taken = ", ".join(str(other.port) for other in others)
            raise SandboxError(f"At most {MOST_PORTS} ports are exposed. Remove one of {taken}.")

    def add(self, exposed: ExposedPort) -> None:
        self.require_room(exposed.port)
        self._keep([*self._without(exposed.port), exposed])

    def remove(self, port: int) -> None:
        exposed = [each.port for each in self.all()]
        if port not in exposed:
            listed = ", ".join(map(str, exposed)) or "none"
            raise SandboxError(f"Port {port} is not exposed. Exposed: {listed}.")
        self._keep(self._without(port))

    def _without(self, port: int) -> list[ExposedPort]:
        return [each for each in self.all() if each.port != port]

    def _keep(self, ports: list[ExposedPort]) -> None:
        self._database.keep(_KEY, [asdict(each) for each in ports] or None)


class Servers:
    def __init__(self, core: Core, shell: Shell) -> None:
        self._core = core
        self._shell = shell
        self._running: dict[ExposedPort, _Server] = {}
        self._triggered = asyncio.Event()

    async def trigger(self) -> None:
        """Have `poll` look now. While no port is exposed, it looks at no other time."""
        self._triggered.set()

    async def poll(self) -> None:
        """Keep the servers as they should be until cancelled, and then end every one."""
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    self._follow(group)
                    self._triggered.clear()
                    exposed = ExposedPorts(self._core).all()
                    await (asyncio.sleep(TEND_SECONDS) if exposed else self._triggered.wait())
        finally:
            self._running.clear()

    async def connect(self, port: int) -> socket.socket | None:
        """Connect to a server. None if its port is not exposed; OSError if it does not listen."""
        exposed = next((each for each in self._wanted() if each.port == port), None)
        if exposed is None:
            return None
        server = self._running.get(exposed)
        if server is None or server.link is None:
            raise ConnectionRefusedError("The server is not running.")
        return await server.link.connect_inside(port)

    def _wanted(self) -> list[ExposedPort]:
        active = self._core.switch.position is Control.ACTIVE
        return ExposedPorts(self._core).all() if active else []

    def _follow(self, group: asyncio.TaskGroup) -> None:
        wanted, settings = self._wanted(), self._core.settings.sandbox
        for exposed, server in list(self._running.items()):
            server.log.save()
            # A server would otherwise keep rights that the owner has taken away.
            if exposed not in wanted or server.settings != settings:
                self._running.pop(exposed).task.cancel()
        for exposed in wanted:
            if exposed not in self._running:
                self._running[exposed] = _Server(self._core, self._shell, exposed, group)


class _Server:
    def __init__(
        self, core: Core, shell: Shell, exposed: ExposedPort, group: asyncio.TaskGroup
    ) -> None:
        self._core = core
        self._shell = shell
        self._exposed = exposed
        self.log = OutputLog(Folder(core.home.workspace.resolve()), exposed.log, [])
        self.settings: SandboxSettings = core.settings.sandbox
        self.link: Link | None = None
        self.task = group.create_task(self._keep_alive())

    def linked(self, link: Link) -> None:
        self.link = link

    async def printed(self, output: bytes) -> None:
        await self.log.printed(output)

    async def _keep_alive(self) -> None:
        loop, waits = asyncio.get_running_loop(), iter(RESTART_SECONDS)
        while True:
            started = loop.time()
            ending = await self._run_once()
            self.log.append(f"[ended: {ending}]\n".encode())
            if loop.time() - started >= _STEADY_SECONDS:
                waits = iter(RESTART_SECONDS)
            if (seconds := next(waits, None)) is None:
                break
            await asyncio.sleep(seconds)
        self.log.save()
        # Without its output, which strangers can write to.
        self._core.inbox.post(
            Reason.NEWS,
            f"Your server on port {self._exposed.port} keeps ending, and is not started again. "
            f"See {self._exposed.log}, then expose the port anew or remove it.",
        )

    async def _run_once(self) -> str:
        try:
            done = await self._shell.serve(self._exposed.command, self)
        except (SandboxError, OSError) as error:
            return str(error)
        finally:
            self.link = None
        return " ".join([done.cut_short or f"exit {done.exit_status}", *done.refusals])
