"""Sends each notice to each of the owner's channels once, in order, whatever the agent's state."""

import asyncio
import json
import logging
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from dataclasses import asdict, replace
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, backoff
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.features.ops.channels import Channel, ChannelFile, Progress, progress_of
from automaton.features.ops.notification_format import Notification, notification_for

_ANSWER_SECONDS = 60

log = logging.getLogger(__name__)

MOST_WAITING = 200
_KEPT_SECONDS = 7 * DAY
_FAILURES_BEFORE_NOTICE = 3
_DAMAGED = "notifications"


class AppriseProcess:
    def __init__(self, url: str) -> None:
        self._url = url
        self._process: Process | None = None

    async def deliver(self, letter: Notification) -> str | None:
        """Returns what went wrong, if anything."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await self._exchange(letter)
        except (OSError, ValueError):
            # Or its late answer would count for the next letter.
            await self.aclose()
            return "Apprise gave no answer. `automaton notify test` shows why."

    async def aclose(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _exchange(self, letter: Notification) -> str | None:
        # With -P nothing is imported from the current folder, which the agent may be able to write.
        command = (sys.executable, "-P", "-m", "automaton.features.ops.apprise_sender")
        process = self._process = self._process or await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        assert process.stdin and process.stdout
        # Not as an argument, which every user of the machine can read.
        process.stdin.write(json.dumps([self._url, vars(letter)]).encode() + b"\n")
        problem: str | None = json.loads(await process.stdout.readline())
        return problem


class Notifier:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._sending: set[str] = set()
        self.triggered = asyncio.Event()
        core.notices.on_told = self.triggered.set

    def send_what_is_due(self, start: Callable[[Coroutine[Any, Any, None]], None]) -> None:
        """Starts a round for each channel. Retries rely on being stirred at every tick."""
        for channel in self._channels():
            if channel.key not in self._sending:
                progress = self._collect(channel)
                if progress.waiting and progress.retry_at <= self._core.clock.now():
                    self._sending.add(channel.key)
                    start(self._round(channel, progress))

    def _channels(self) -> list[Channel]:
        notices = self._core.notices
        try:
            channels = ChannelFile(self._core.home).read()
        except (AutomatonError, OSError) as error:
            notices.tell(NoticeKind.FAULT, f"No notification is sent. {error}", dedupe_key=_DAMAGED)
            return []
        notices.clear(_DAMAGED)
        return channels

    def _collect(self, channel: Channel) -> Progress:
        """Queues what is new. That is worth a try at once, whatever failed before."""
        progress = progress_of(self._core, channel)
        while told := self._core.notices.after(progress.seen_to, MOST_WAITING):
            wanted = [notice.id for notice in told if channel.takes(notice.kind)]
            progress = self._keep(
                channel,
                replace(
                    progress,
                    seen_to=told[-1].id,
                    waiting=[*progress.waiting, *wanted][-MOST_WAITING:],
                    retry_at=0 if wanted else progress.retry_at,
                ),
            )
        return progress

    async def _round(self, channel: Channel, progress: Progress) -> None:
        core, problems = self._core, []
        # One letter that a service always refuses must not hold up the rest for good.
        tolerated = int(progress.failures >= _FAILURES_BEFORE_NOTICE)
        async with aclosing(AppriseProcess(channel.url)) as courier:
            for number in progress.waiting:
                notice = core.notices.get(number)
                problem = await courier.deliver(notification_for(core, notice)) if notice else None
                if channel not in self._channels():
                    return self._sending.remove(channel.key)
                lapsed = notice and notice.at.timestamp() < core.clock.now() - _KEPT_SECONDS
                if lapsed or not problem:
                    rest = [each for each in progress.waiting if each != number]
                    progress = self._keep(channel, replace(progress, waiting=rest))
                problems += [problem] if problem else []
                if len(problems) > tolerated:
                    break
        with core.database.transaction():
            if problems:
                self._failed(channel, problems[0])
            else:
                self._keep(channel, Progress(progress.seen_to))
                core.notices.clear(channel.key)
        self._sending.remove(channel.key)
        self.triggered.set()

    def _failed(self, channel: Channel, problem: str) -> None:
        core, progress = self._core, self._collect(channel)
        failures = progress.failures + 1
        log.info("a notification to %s failed: %s", channel.name, problem)
        if failures >= _FAILURES_BEFORE_NOTICE:
            text = f"Notifications to {channel.name} keep failing, and are tried again. {problem}"
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key=channel.key)
        retry_at = core.clock.now() + backoff(failures, first=MINUTE / 2, longest=HOUR)
        # Past that notice, which is for the other channels.
        seen_to = core.notices.newest_id()
        self._keep(channel, Progress(seen_to, progress.waiting, failures, retry_at, problem))

    def _keep(self, channel: Channel, progress: Progress) -> Progress:
        self._core.database.keep(channel.key, asdict(progress))
        return progress
