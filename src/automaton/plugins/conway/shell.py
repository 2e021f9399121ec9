"""Runs commands in a Conway sandbox. Whatever fails, none runs on this machine."""

import asyncio
import json
import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from importlib import resources
from secrets import token_hex
from typing import Any

from pydantic import Base64Bytes, Field, ValidationError

from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.plugins.conway import CONWAY, runner
from automaton.plugins.conway.api import ConwayReply, had_no_effect
from automaton.plugins.conway.client import ConwayClient
from automaton.sandbox.confinement import CommandHalt, Completed, HaltedError, SandboxError
from automaton.sandbox.files import Folder

_DESCRIPTION = """\
Commands run in a Conway sandbox (Ubuntu, with the internet), each in a fresh shell in a copy of \
the workspace. No process outlives its command. Files over 2 MB, .git and installed packages stay \
there, where only exec sees them."""
_OVERHEAD_SECONDS = 60
_STOP_SECONDS = 4
_WATCH_SECONDS = 0.2
_RETRY_SECONDS = 1


class WorkspaceMirror:
    """Tracks which files differ in the sandbox, for one command.

    Files are named from the home, as in `workspace/notes.md`.
    """

    def __init__(self, core: Core, sandbox: str) -> None:
        self._database = core.database
        self._key = _key_of(sandbox)
        home = core.home
        self._folders = {"workspace": home.workspace.resolve(), "self": home.self_folder}
        self._agreed: dict[str, str] = self._database.recall(self._key) or {}
        self.digests: dict[str, str] = {}

    def scan(self) -> None:
        """Hash every file. It is slow, so it belongs in a thread."""
        for top, root in self._folders.items():
            for name in (f"{top}/{path}" for path in runner.mirrored(root)):
                self.digests[name] = runner.digest(self._read(name))

    @property
    def changed(self) -> list[str]:
        return [name for name, digest in self.digests.items() if self._agreed.get(name) != digest]

    @property
    def deleted(self) -> list[str]:
        return [name for name in self._agreed if not self._exists(name)]

    def batches(self, names: Iterable[str]) -> list[dict[str, str]]:
        """Split files into uploads that are small enough. There is always at least one."""
        batches: list[dict[str, str]] = [{}]
        room = runner.MOST_BYTES_AT_ONCE
        for name in filter(self.digests.__contains__, names):
            content = self._read(name)
            if len(content) > room:
                batches.append({})
                room = runner.MOST_BYTES_AT_ONCE
            batches[-1][name], room = runner.encoded(content), room - len(content)
        return batches

    def apply_changes(self, written: dict[str, bytes], deleted: list[str]) -> None:
        """Apply the sandbox's changes.

        It is not trusted: only the workspace changes, and no link is followed.
        """
        workspace = Folder(self._folders["workspace"])
        for name in deleted:
            if name in self.digests and (path := _in_workspace(name)):
                with suppress(SandboxError):
                    workspace.remove(path)
                    del self.digests[name]
        for name, content in written.items():
            # A file that was not copied, such as a large one, is not the sandbox's to replace.
            if (path := _in_workspace(name)) and (name in self.digests or not self._exists(name)):
                with suppress(SandboxError):
                    workspace.write(path, content)
                    self.digests[name] = runner.digest(content)
        if self.digests != self._agreed:
            self._database.keep(self._key, self.digests)

    def _read(self, name: str) -> bytes:
        top, _, path = name.partition("/")
        return Folder(self._folders[top]).read(f"./{path}")

    def _exists(self, name: str) -> bool:
        top, _, path = name.partition("/")
        return os.path.lexists(self._folders[top] / path)


def forget_mirror(core: Core, sandbox: str) -> None:
    core.database.keep(_key_of(sandbox), None)


def _key_of(sandbox: str) -> str:
    return f"conway:mirror:{sandbox}"


def _in_workspace(name: str) -> str | None:
    top, *parts = name.split("/")
    plain = top == "workspace" and not {"", ".", "..", *runner.LEFT_OUT} & set(parts[:-1])
    return "/".join([".", *parts]) if plain and parts else None


class _RunnerReport(ConwayReply):
    missing: list[str] = Field([])
    exit_status: int | None = None
    cut_short: str | None = None
    halted: bool = False
    output: Base64Bytes = b""
    errors: Base64Bytes = b""
    written: dict[str, Base64Bytes] = Field({}, max_length=runner.MOST_FILES)
    deleted: list[str] = Field([])


class ConwayShell:
    def __init__(self, core: Core, client: ConwayClient) -> None:
        self._core = core
        self._client = client
        self._halt = CommandHalt(core.switch)
        self._runner = resources.files(__package__).joinpath("runner.py").read_text("utf-8")
        # Two commands at once would each undo the other's files.
        self._one_at_a_time = asyncio.Lock()

    def describe(self) -> str:
        self._chosen()
        self._require_open_network()
        return _DESCRIPTION

    async def run(self, command: str, timeout_seconds: float, given: bytes | None) -> Completed:
        return await self.run_in(self._chosen(), command, timeout_seconds, given)

    async def run_in(
        self, sandbox: str, command: str, seconds: float, given: bytes | None = None
    ) -> Completed:
        self._require_open_network()
        invocation = {
            "command": command,
            "seconds": seconds,
            "given": None if given is None else runner.encoded(given),
        }
        async with self._one_at_a_time:
            mirror = WorkspaceMirror(self._core, sandbox)
            await asyncio.to_thread(mirror.scan)
            report = await self._deliver(sandbox, mirror, mirror.changed, invocation)
            if report.missing:
                report = await self._deliver(sandbox, mirror, report.missing, invocation)
            if report.exit_status is None:
                names = excerpt(", ".join(report.missing), 200)
                raise SandboxError(
                    f"Nothing ran, since these cannot be put in the sandbox: {names}"
                )
            mirror.apply_changes(report.written, report.deleted)
        return Completed(
            report.exit_status, report.output, report.errors, report.cut_short, halted=report.halted
        )

    async def _deliver(
        self, sandbox: str, mirror: WorkspaceMirror, names: list[str], invocation: dict[str, Any]
    ) -> _RunnerReport:
        """Upload files, and send the command with the last of them."""
        *earlier, last = mirror.batches(names)
        common = {"home": str(self._core.home.root), "delete": mirror.deleted}
        for batch in earlier:
            await self._send(sandbox, common | {"write": batch, "digests": {}, "command": None})
        return await self._send(
            sandbox, common | {"write": last, "digests": mirror.digests} | invocation
        )

    async def _send(self, sandbox: str, job: dict[str, Any]) -> _RunnerReport:
        """Have the runner do one job, and interrupt it at a pause or a cancellation."""
        self._halt.require_active()
        stem = f"/tmp/automaton-{token_hex(8)}"
        running = asyncio.create_task(self._upload_and_run(sandbox, stem, job))
        try:
            reason = await self._watch(running, sandbox, stem)
        except asyncio.CancelledError:
            running.cancel()
            await asyncio.gather(running, self._interrupt(sandbox, stem), return_exceptions=True)
            raise
        try:
            report = running.result()
        except SandboxError as error:
            if reason and not isinstance(error, HaltedError):
                raise HaltedError(f"{reason.capitalize()}. {error}") from None
            raise
        if reason and report.exit_status is None:
            raise HaltedError(f"Nothing ran, because {reason}.")
        halted = reason is not None and report.cut_short == runner.INTERRUPTED
        cut_short = reason if halted else report.cut_short
        return report.model_copy(update={"halted": halted, "cut_short": cut_short})

    async def _watch(
        self, running: asyncio.Task[_RunnerReport], sandbox: str, stem: str
    ) -> str | None:
        """Wait for the runner's report, and say why the runner was interrupted, if it was."""
        reason = None
        while not running.done():
            if halt := self._halt.reason:
                reason = halt
                await self._interrupt(sandbox, stem)
            # An interruption can be lost, so it is repeated until the report comes.
            await asyncio.wait([running], timeout=_RETRY_SECONDS if halt else _WATCH_SECONDS)
        return reason

    async def _upload_and_run(self, sandbox: str, stem: str, job: dict[str, Any]) -> _RunnerReport:
        sent = False
        # The runner comes each time, so that a command cannot leave a broken one behind.
        start = f"python3 -I -c {shlex.quote(self._runner)} {stem}.json"
        try:
            await self._client.write_file(sandbox, f"{stem}.json", json.dumps(job))
            self._halt.require_active()
            sent = True
            ran = await self._client.exec(sandbox, start, job.get("seconds", 0) + _OVERHEAD_SECONDS)
        except HaltedError:
            raise
        except AutomatonError as error:
            doubt = "may have run" if sent and not had_no_effect(error) else "did not run"
            raise SandboxError(f"The command {doubt} in the Conway sandbox. {error}") from None
        try:
            return _RunnerReport.model_validate_json(ran.stdout)
        except ValidationError:
            said = excerpt(ran.stderr[-400:] or ran.stdout, 400)
            raise SandboxError(
                f"The Conway sandbox gave no result for the command. {said}"
            ) from None

    async def _interrupt(self, sandbox: str, stem: str) -> None:
        """End the runner's command, or keep it from starting. Its time limit holds regardless."""
        command = f'rm -f {stem}.json; kill "$(cat {stem}.pid)"'
        with suppress(AutomatonError):
            await self._client.exec(sandbox, command, _STOP_SECONDS)

    def _chosen(self) -> str:
        if sandbox := CONWAY.of(self._core.settings).sandbox_id:
            return sandbox
        raise SandboxError(
            "There is no shell, because conway.sandbox_id is not set. The owner can rent a sandbox "
            "with `automaton conway sandbox create`."
        )

    def _require_open_network(self) -> None:
        if not Guard.of(self._core.settings.sandbox.network).public:
            raise SandboxError(
                "No command runs at Conway, which cannot keep one to the owner's sandbox.network."
            )
