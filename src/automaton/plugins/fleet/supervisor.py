"""Keeps an agent running in a container. It outlives the agent, so that a stop is no crash."""

import fcntl
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO

from automaton.core.clock import MINUTE, Clock, backoff
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.process import AgentProcess, own_command
from automaton.core.switch import Switch
from automaton.plugins.fleet.plan import Provisioner

_POLL_SECONDS = 1
_HEARING_SECONDS = 0.2
_STEADY_SECONDS = MINUTE
# Less than the 30 seconds that Kubernetes gives a pod.
_GRACE_SECONDS = 20


@contextmanager
def serving_probes(
    host: str, port: int, probes: Mapping[str, Callable[[], bool]]
) -> Iterator[None]:
    """Answer each probe at its path, for as long as the block lasts."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            probe = probes.get(self.path)
            self.send_response_only(404 if probe is None else 200 if probe() else 503)
            self.end_headers()

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise AutomatonError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Readiness:
    ready: bool
    reason: str


_RUNNING = Readiness(True, "The agent is running.")


class Supervisor:
    def __init__(self, home: Home, plan_folder: Path | None, tell: Callable[[str], None]) -> None:
        self._home = home
        self._tell = tell
        self._provisioner = Provisioner(home, plan_folder, tell)
        self._switch, self._process = Switch(home, Clock()), AgentProcess(home)
        self._agent: subprocess.Popen[bytes] | None = None
        self._started_at = self._retry_at = 0.0
        self._failures = 0
        self._readiness = Readiness(False, "The supervisor is starting.")

    def ready(self) -> bool:
        """Say whether things are as the owner asked, which for a stopped agent is to idle."""
        return self._readiness.ready

    def live(self) -> bool:
        """Say whether the agent's event loop has heard the nudge of the probe before."""
        deaf = self._process.nudge_unheard
        self._process.nudge()
        return not deaf

    def supervise(self) -> None:
        """Run until Ctrl-C or SIGTERM, which record no stop."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self._provisioner.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(KeyboardInterrupt), (self._provisioner.folder / "lock").open("a") as lock:
            try:
                while True:
                    self._report(self._check(lock))
                    time.sleep(_POLL_SECONDS)
            finally:
                self._end_agent()

    def _check(self, lock: IO[str]) -> Readiness:
        if os.environ.get("POD_INDEX", "") not in ("", "0"):
            return Readiness(False, "An agent is one pod. Scale its StatefulSet back to 1.")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return Readiness(False, "Another supervisor holds this home. Waiting for it to end.")
        try:
            return self._poll()
        except (AutomatonError, OSError) as error:
            return self._back_off(str(error))

    def _poll(self) -> Readiness:
        self._obey()
        ended = self._agent.poll() if self._agent else None
        if ended is not None:
            self._agent = None
        if (control := self._switch.position).ends_process:
            self._failures, self._retry_at = 0, 0
            return Readiness(True, f"The agent is {control}. Idling.")
        if ended is not None:
            return self._back_off(f"The agent ended with status {ended}.")
        if self._agent:
            return self._watch()
        return self._readiness if time.monotonic() < self._retry_at else self._start_agent()

    def _obey(self) -> None:
        if self._home.private.is_dir():
            self._provisioner.obey_orders()

    def _start_agent(self) -> Readiness:
        plan = self._provisioner.read_plan()
        if plan.await_start and not self._provisioner.started:
            return Readiness(False, "Waiting for its parent to start it.")
        if not self._home.settings.exists() and not self._home.private.exists():
            if plan.init is None:
                return Readiness(False, f"Waiting for an agent in {self._home.root}.")
            self._provisioner.create_agent(plan.init)
            self._tell(f"Created the agent in {self._home.root}.")
        self._provisioner.follow_settings(plan)
        # Last, so that an order that came meanwhile is in force before the first thought.
        self._obey()
        self._agent = subprocess.Popen(
            own_command("run", f"--home={self._home.root}"), stdin=subprocess.DEVNULL
        )
        self._started_at = time.monotonic()
        return self._watch()

    def _watch(self) -> Readiness:
        if time.monotonic() > self._started_at + _STEADY_SECONDS:
            self._failures = 0
        if self._readiness == _RUNNING:
            return _RUNNING
        # It holds its lock well before it has opened its wallet, so it must also hear a nudge.
        locked = self._process.running
        self._process.nudge()
        time.sleep(_HEARING_SECONDS)
        heard = locked and not self._process.nudge_unheard and self._process.running
        return _RUNNING if heard else Readiness(False, "The agent is starting.")

    def _back_off(self, problem: str) -> Readiness:
        self._failures += 1
        wait = backoff(self._failures, first=1, longest=5 * MINUTE)
        self._retry_at = time.monotonic() + wait
        return Readiness(False, problem)

    def _report(self, readiness: Readiness) -> None:
        if readiness != self._readiness:
            self._tell(readiness.reason)
        self._readiness = readiness

    def _end_agent(self) -> None:
        if self._agent:
            self._agent.terminate()
            try:
                self._agent.wait(_GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                self._agent.kill()
