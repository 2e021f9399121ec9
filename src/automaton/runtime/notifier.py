"""Sends each notice to each of the owner's channels once, in order, whatever the agent's state."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from dataclasses import asdict, replace
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, backoff
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.owner.channels import Channel, ChannelFile, Progress, progress_of
from automaton.owner.letters import letter_for
from automaton.runtime.courier_process import CourierProcess

log = logging.getLogger(__name__)

MOST_WAITING = 200
_KEPT_SECONDS = 7 * DAY
_FAILURES_BEFORE_NOTICE = 3
_DAMAGED = "notifications"


class Notifier:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._sending: set[str] = set()
        self.stirred = asyncio.Event()
        core.notices.on_told = self.stirred.set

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
            notices.tell(NoticeKind.FAULT, f"No notification is sent. {error}", standing=_DAMAGED)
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
        async with aclosing(CourierProcess(channel.url)) as courier:
            for number in progress.waiting:
                notice = core.notices.get(number)
                problem = await courier.deliver(letter_for(core, notice)) if notice else None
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
        self.stirred.set()

    def _failed(self, channel: Channel, problem: str) -> None:
        core, progress = self._core, self._collect(channel)
        failures = progress.failures + 1
        log.info("a notification to %s failed: %s", channel.name, problem)
        if failures >= _FAILURES_BEFORE_NOTICE:
            text = f"Notifications to {channel.name} keep failing, and are tried again. {problem}"
            core.notices.tell(NoticeKind.FAULT, text, standing=channel.key)
        retry_at = core.clock.now() + backoff(failures, first=MINUTE / 2, longest=HOUR)
        # Past that notice, which is for the other channels.
        seen_to = core.notices.newest_id()
        self._keep(channel, Progress(seen_to, progress.waiting, failures, retry_at, problem))

    def _keep(self, channel: Channel, progress: Progress) -> Progress:
        self._core.database.keep(channel.key, asdict(progress))
        return progress
