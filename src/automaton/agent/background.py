"""Runs the agent's commands in the background, ends them on time, and wakes it when one is over.

A command lives no longer than its job, and keeps the job open while it is awaited. Any but a server
always is, so a build is seen to its end whether the agent sleeps or replies. A server is awaited
only from a `sleep` until a timer or the end of a command, so a forgotten one ends with the job.
"""

import asyncio
import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from automaton.agent import brakes, jobs
from automaton.agent.background_list import BackgroundList, Listed, news_slot
from automaton.agent.briefing import listing
from automaton.agent.component import BriefingView, Component, Kernel
from automaton.agent.journal import Journal, Wake
from automaton.agent.tool import Context
from automaton.core.address_guard import Guard
from automaton.core.clock import HOUR, utc
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Message, Reason
from automaton.core.jobs import JobState
from automaton.core.notices import NoticeKind
from automaton.core.settings import SandboxSettings
from automaton.core.switch import Control
from automaton.core.text import Exposure, excerpt
from automaton.core.workers import Routine, Workers
from automaton.money.funds import Tier
from automaton.sandbox.confinement import CommandHalt, Link, SandboxError
from automaton.sandbox.output_log import OutputLog
from automaton.sandbox.vault import Secret, Vault, chosen_by_agent

MOST_COMMANDS = 4
LONGEST_SECONDS = HOUR
START_SECONDS: float = 2
TEND_SECONDS = 0.25
# A server that has been used is not likely to end by itself, so a sleep waits only this long.
SERVER_WAIT_SECONDS: float = 30
LOGS_FOLDER = ".background"
_LOGS_KEPT, _LOG_BYTES_KEPT = 20, 2**21
_SHOWN_BYTES = 4000
_GLANCE_SECONDS = 0.05

LEFT_RUNNING = "What this command left running was killed as it ended."
HOW_TO_KEEP = "To keep a program running, give it background=true, with no & or daemon option."

_ENDED_BY_AGENT = "ended: you ended it"
_CANCELLED = "ended: your owner cancelled the work"
_WORK_OVER = "ended: the work that started it was over"
_PROCESS_ENDED = "ended: your process was stopped or restarted"
_WAKES = "It goes on whether you reply or sleep, and its end wakes you."
_SERVES = "As a server it ends when you reply, unless a timer or another command is still to come."
_HOW_TO_WAIT = "To wait for its end, sleep with no duration."


@dataclass
class BackgroundCommand:
    id: int
    text: str
    job: int | None
    wake: int
    started_at: float
    settings: SandboxSettings
    lent: list[Secret]
    log: OutputLog
    task: asyncio.Task[None] = field(init=False)
    link: Link | None = None
    set_up_at: float = math.inf
    awaited_until: float = 0
    """This and `set_up_at` are on the monotonic clock."""
    announced: bool = False
    """Whether the agent was told that it runs, and so is owed word of its end."""
    serves: bool = False
    """Whether it listened at its start, or has been connected to. A build may open ports too."""
    ending: str | None = None
    """Set once it is known how it ends. Its processes may take a moment more."""
    last_report: str | None = None
    """Set once nothing of it is left."""

    @property
    def awaited(self) -> bool:
        return not self.serves or time.monotonic() < self.awaited_until

    def linked(self, link: Link) -> None:
        self.link = link

    async def printed(self, output: bytes) -> None:
        self.set_up_at = min(self.set_up_at, time.monotonic())
        await self.log.printed(output)

    def report(self, state: str) -> str:
        output = self.log.take_unread(_SHOWN_BYTES) or "[no new output]"
        return f"[background {self.id}: {state}]\n{output}"

    def end(self, ending: str) -> None:
        if self.ending is None:
            self.ending = ending
            self.task.cancel()


class Background(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._shell = kernel.resources.shell
        self._list = BackgroundList(self.core.database)
        self._journal = Journal(self.core.database, self.core.clock)
        self._running: dict[int, BackgroundCommand] = {}
        self._ended: list[BackgroundCommand] = []
        self._ends_in_results: list[BackgroundCommand] = []
        self._tending: asyncio.Task[None] | None = None

    async def begin(
        self, context: Context, text: str, seconds: float, secrets: Sequence[str]
    ) -> BackgroundCommand:
        """Start a command. Returns once it listens or has ended, or else after a short while."""
        core = self.core
        self._end_overdue()
        await self._until_gone()
        if len(self._running) >= MOST_COMMANDS:
            running = "; ".join(each.summary for each in self._listed())
            raise SandboxError(
                f"At most {MOST_COMMANDS} commands run in the background. Wait for one, or use "
                f"end_background. Running: {running}."
            )
        await self._shell.backend()
        stored = Vault(core.home).read()
        lent, number = chosen_by_agent(stored, secrets), self._list.new_id()
        log, now = OutputLog(context.workspace, _log_path(number), stored), core.clock.now()
        command = BackgroundCommand(
            number, text, context.job, context.wake, now, core.settings.sandbox, lent, log
        )
        self._running[number] = command
        command.task = asyncio.create_task(self._run(command, seconds))
        command.task.add_done_callback(lambda _: self._conclude(command))
        if self._tending is None or self._tending.done():
            self._tending = asyncio.create_task(self._tend())
        try:
            self._update_list()
            while number in self._running and not self.ports_of(command):
                if time.monotonic() > command.set_up_at + START_SECONDS and not command.ending:
                    break
                await asyncio.sleep(_GLANCE_SECONDS)
                await self._shell.loopback.refresh()
            if self.ports_of(command):
                # What it printed before it listened may still be in the pipe.
                await asyncio.sleep(_GLANCE_SECONDS)
        finally:
            command.announced, command.serves = True, bool(self.ports_of(command))
        return command

    def find(self, number: int) -> BackgroundCommand:
        for command in (*self._running.values(), *self._ended):
            if command.id == number:
                return command
        running = ", ".join(map(str, self._running)) or "none"
        raise SandboxError(
            f"No background command {number} runs. Running: {running}. "
            f"The output of earlier ones is in {LOGS_FOLDER}/."
        )

    async def end(self, command: BackgroundCommand) -> None:
        command.end(_ENDED_BY_AGENT)
        await self._until_gone()

    def ports_of(self, command: BackgroundCommand) -> list[int]:
        return self._shell.loopback.ports_of(command.link)

    def report(self, command: BackgroundCommand) -> str:
        """Say how it stands, with the output that the agent has not seen."""
        ports = ", ".join(f"localhost:{port}" for port in self.ports_of(command))
        return command.last_report or command.report(f"running, at {ports}" if ports else "running")

    def outlook(self, command: BackgroundCommand, *, timer_ran_out: bool = False) -> str:
        """Tell the model what a reply or a sleep would do to a command that runs."""
        if not command.serves or (command.awaited_until == math.inf and not timer_ran_out):
            return _WAKES
        return _SERVES if self._was_reached(command) else f"{_SERVES} {_HOW_TO_WAIT}"

    def note_seen(self, command: BackgroundCommand) -> None:
        """Spare the agent the news of an end that a result of this turn shows."""
        self._ends_in_results.append(command)
        self.core.inbox.withdraw(news_slot(command.id))

    def save_logs(self) -> None:
        for command in self._running.values():
            command.log.save()

    def briefing(self, view: BriefingView) -> Sequence[str]:
        timer = any(message.reason is Reason.TIMER for message in view.messages)
        lines = [
            f"{self._as_listed(each).summary}. {self.outlook(each, timer_ran_out=timer)}"
            for each in self._running.values()
            if each.job == view.wake.job
        ]
        return [listing("In the background", lines)]

    def on_messages_read(self, wake: Wake, messages: Sequence[Message]) -> None:
        for message in messages:
            if message.reason is Reason.TIMER and self._running:
                self._stop_awaiting(message.job)

    def on_turn_done(self, wake: Wake, *, tainted: bool) -> None:
        shown, self._ends_in_results = self._ends_in_results, []
        if not self._running and not shown:
            return
        sleeps = brakes.ending(wake, self.core.settings.pace) is brakes.Ending.SLEPT
        # A sleep in the same turn comes before the model has read those results.
        for command in shown if sleeps else ():
            if command.ending and command.ending != _ENDED_BY_AGENT:
                self._tell(self._as_listed(command), command.ending, self.report(command))
        for command in self._running.values():
            if command.wake == wake.id:
                command.job = wake.job  # The owner may have written into a wake of the agent's own.
            if sleeps and command.job == wake.job:
                used = self.ports_of(command) and self._was_reached(command)
                seconds = SERVER_WAIT_SECONDS if used else math.inf
                command.awaited_until = time.monotonic() + seconds
        self._update_list()

    def routines(self, workers: Workers) -> Sequence[Routine]:
        return [Routine(self._stay_busy)]

    def start(self) -> None:
        if lost := self._list.all():
            with self.core.database.transaction():
                for each in lost:
                    ending = self._work_ending(each.id, each.job, awaited=each.awaited)
                    log = f"Its last output is in {_log_path(each.id)}."
                    report = f"[background {each.id}: {_PROCESS_ENDED}]\n{log}"
                    self._tell(each, ending or _PROCESS_ENDED, report)
                self._list.keep([])

    async def aclose(self) -> None:
        try:
            self._end_overdue()
        finally:
            for command in self._running.values():
                command.end(_PROCESS_ENDED)
            await self._until_gone()
            if self._tending:
                self._tending.cancel()
                await asyncio.wait([self._tending])
            await self._shell.loopback.aclose()

    async def _run(self, command: BackgroundCommand, seconds: float) -> None:
        # Python would hold its output back, and a shell that ends takes its `&` with it.
        wait = " wait $!" if re.search(r"[^&\\]&\s*\Z", command.text) else ""
        script = (
            f"export PYTHONUNBUFFERED=1; {command.text.rstrip() if wait else command.text}{wait}"
        )
        try:
            done = await self._shell.run_in_background(script, seconds, command, command.lent)
        except (AutomatonError, OSError) as error:
            command.ending = command.ending or f"could not start: {error}"
            return
        command.log.append("".join(f"\n[network: {why}]" for why in done.refusals).encode())
        if done.left_running:
            command.log.append(f"\n[{LEFT_RUNNING} {HOW_TO_KEEP}]".encode())
        ending = f"ended: {done.cut_short}" if done.cut_short else f"exit {done.exit_status}"
        command.ending = command.ending or ending

    def _conclude(self, command: BackgroundCommand) -> None:
        """Record the end, once nothing of the command is left."""
        core, listed = self.core, self._as_listed(command)
        del self._running[command.id]
        self._ended = [*self._ended, command][-_LOGS_KEPT:]
        ending = command.ending = command.ending or "ended: a fault of the runtime"
        report = command.last_report = command.report(ending)
        command.log.append(f"\n[{ending}]\n".encode())
        command.log.save()
        with suppress(SandboxError):
            self.kernel.resources.workspace.keep_newest(LOGS_FOLDER, _LOGS_KEPT, _LOG_BYTES_KEPT)
        with core.database.transaction():
            if command.announced and ending != _ENDED_BY_AGENT:
                self._tell(listed, ending, report)
            if ending == _WORK_OVER and command.job and not command.serves:
                text = f"Job {command.job} is over, so its unfinished background command was ended"
                core.notices.tell(NoticeKind.BRAKE, f"{text}: {excerpt(command.text, 200)}")
            self._stop_awaiting(command.job)
        core.process.nudge()

    def _tell(self, listed: Listed, ending: str, report: str) -> None:
        """Wake the agent with the end, unless the work that wanted it is over."""
        inbox, slot = self.core.inbox, news_slot(listed.id)
        ending = self._job_ending(listed.id, listed.job) or ending
        if ending not in (_CANCELLED, _WORK_OVER):
            # With no job it is a wake of the agent's own choosing, which its rests hold back.
            reason = Reason.NEWS if listed.job else Reason.WATCHER
            text = f"Your background command is over: {excerpt(listed.command, 200)}\n{report}"
            inbox.post(reason, text, slot=slot, job=listed.job)
        elif listed.job:
            text = f"[background {listed.id}: {ending}]"
            inbox.post(Reason.NEWS, text, slot=slot, exposure=Exposure.NONE, held=True)

    def _stop_awaiting(self, job: int | None) -> None:
        for command in self._running.values():
            if command.job == job:
                command.awaited_until = 0
        self._update_list()

    def _update_list(self) -> None:
        for command in self._running.values():
            command.serves |= self._was_reached(command)
        self._list.keep(self._listed())

    def _was_reached(self, command: BackgroundCommand) -> bool:
        return self._shell.loopback.was_reached(command.link)

    async def _stay_busy(self) -> None:
        """Keep `run --until-idle` going for as long as the agent waits for a command."""
        while any(each.awaited for each in self._running.values()):
            await asyncio.sleep(TEND_SECONDS)

    async def _tend(self) -> None:
        try:
            while self._running:
                self.save_logs()
                await self._shell.loopback.refresh()
                self._end_overdue()
                await asyncio.sleep(TEND_SECONDS)
        except Exception as error:
            # What cannot be watched must not go on.
            for command in self._running.values():
                command.end(f"ended: the runtime could not watch it ({error})")

    async def _until_gone(self) -> None:
        if going := [each.task for each in self._running.values() if each.ending]:
            await asyncio.wait(going)

    def _end_overdue(self) -> None:
        if self._running:
            # First, since a job whose wait has run out is over only once the list says so.
            self._update_list()
        for command in self._running.values():
            if command.ending is None and (ending := self._why_it_must_end(command)):
                command.end(ending)

    def _why_it_must_end(self, command: BackgroundCommand) -> str | None:
        core = self.core
        if core.switch.position is not Control.ACTIVE:
            return f"ended: {CommandHalt(core.switch).reason}"
        awaited = any(each.awaited for each in self._running.values() if each.job == command.job)
        if ending := self._work_ending(command.id, command.job, awaited=awaited, wake=command.wake):
            return ending
        if self.kernel.resources.gate.funds.tier() is Tier.DEAD:
            return "ended: your money ran out"
        if _tightened(command.settings, core.settings.sandbox):
            return "ended: your owner tightened the sandbox's settings"
        if any(secret not in Vault(core.home).read() for secret in command.lent):
            return "ended: your owner changed a secret that it held"
        return None

    def _work_ending(
        self, number: int, job: int | None, *, awaited: bool, wake: int = 0
    ) -> str | None:
        """Say why the work that started a command has no more use for it, if that is so."""
        if (ending := self._job_ending(number, job)) or job or awaited:
            return ending
        # Work that is no job lasts while the agent is awake for it, or has a reason to come back.
        awake, inbox = self._journal.open_wake(), self.core.inbox
        if awake and (awake.job is None or awake.id == wake):
            return None
        coming = (m for m in inbox.waiting() if m.job is None and m.reason.self_chosen)
        return None if any(coming) else _WORK_OVER

    def _job_ending(self, number: int, job_id: int | None) -> str | None:
        core = self.core
        if core.home.cancel_marker.exists() or self._list.is_cancelled(number):
            return _CANCELLED
        if (job := core.jobs.get(job_id)) and jobs.state_of(core, job) is JobState.DONE:
            jobs.review(core)  # It looks again under the lock.
            job = core.jobs.get(job_id)
        return _WORK_OVER if job and job.ending else None

    def _listed(self) -> list[Listed]:
        return [self._as_listed(command) for command in self._running.values()]

    def _as_listed(self, command: BackgroundCommand) -> Listed:
        started_at, text = utc(round(command.started_at)), excerpt(command.text, 500)
        return Listed(
            command.id, text, command.job, started_at, self.ports_of(command), command.awaited
        )


def _tightened(before: SandboxSettings, now: SandboxSettings) -> bool:
    had, has = Guard.of(before.network), Guard.of(now.network)
    narrower = had.public > has.public or not set(had.listed) <= set(has.listed)
    return narrower or now.memory_mb < before.memory_mb or now.backend != before.backend


def _log_path(number: int) -> str:
    return f"{LOGS_FOLDER}/{number}.log"
