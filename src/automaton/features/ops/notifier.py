"""Sends each notice to each of the owner's channels once, in order, whatever the agent's state."""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice, NoticeKind
from automaton.core.text import excerpt, printable
from automaton.features.ops.apprise_sender import AppriseProcess, Notification
from automaton.features.ops.channels import Channel, ChannelQueue, Channels
from automaton.runtime.redaction import known_secrets, without_secrets

log = logging.getLogger(__name__)

MOST_WAITING = 200
_KEPT_SECONDS = 7 * DAY
_DAMAGED = "notifications"
_MOST_CHARACTERS = 1200
_LATE_SECONDS = 5 * MINUTE
_TONES = {
    **dict.fromkeys((NoticeKind.DEATH, NoticeKind.FROZEN, NoticeKind.FAULT), "failure"),
    **dict.fromkeys((NoticeKind.DISTRESS, NoticeKind.APPROVAL), "warning"),
    **dict.fromkeys((NoticeKind.BRAKE, NoticeKind.ALERT, NoticeKind.DRIFT), "warning"),
    NoticeKind.REVIVAL: "success",
}
# Apprise escapes text for services that declare HTML or Markdown. Others, such as Discord and
# Mattermost, act on what they call plain text, so a space of no width breaks up each construct.
_FIRST_OF_A_CONSTRUCT = re.compile(
    r"""
      @                          # a mention
    | <(?=[#!:]|\w+:)            # a channel, broadcast or link in angle brackets
    | \](?=\s*[(\[])             # a link or picture that hides its address
    | ([|~_`])(?=\1)             # a spoiler, deletion, underline or code block
    """,
    re.VERBOSE,
)


class Notifier:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._channels = Channels(core)
        self._retries = self._channels.retries
        self._sending: set[str] = set()
        self.triggered = asyncio.Event()
        core.notices.on_told.append(self.triggered.set)

    def send_what_is_due(self, start: Callable[[Coroutine[Any, Any, None]], None]) -> None:
        """Start a round for each channel that is due. Retries rely on a call at every tick."""
        for channel in self._readable_channels():
            if channel.key not in self._sending:
                queue = self._queue_new_notices(channel)
                if queue.waiting and self._retries.is_due(channel.key):
                    self._sending.add(channel.key)
                    start(self._round(channel, queue))

    def _readable_channels(self) -> list[Channel]:
        notices = self._core.notices
        try:
            channels = self._channels.all()
        except (AutomatonError, OSError) as error:
            notices.tell(NoticeKind.FAULT, f"No notification is sent. {error}", dedupe_key=_DAMAGED)
            return []
        notices.clear(_DAMAGED)
        return channels

    def _queue_new_notices(self, channel: Channel) -> ChannelQueue:
        """Queue what is new. That is worth a try at once, whatever failed before."""
        queue = self._channels.queue_of(channel)
        while notices := self._core.notices.after(queue.seen_to, MOST_WAITING):
            wanted = [notice.id for notice in notices if channel.takes(notice.kind)]
            queue = ChannelQueue(notices[-1].id, [*queue.waiting, *wanted][-MOST_WAITING:])
            with self._core.database.transaction():
                self._channels.save_queue(channel, queue)
                if wanted:
                    self._retries.hurry(channel.key)
        return queue

    async def _round(self, channel: Channel, queue: ChannelQueue) -> None:
        core, problems = self._core, []
        # One notice that a service always refuses must not hold up the rest for good.
        tolerated = int(self._retries.of(channel.key).keeps_failing)
        async with aclosing(AppriseProcess(channel.url)) as sender:
            for number in queue.waiting:
                notice = core.notices.get(number)
                problem = await sender.deliver(notification_for(core, notice)) if notice else None
                if channel not in self._readable_channels():
                    return self._sending.remove(channel.key)
                lapsed = notice and notice.at.timestamp() < core.clock.now() - _KEPT_SECONDS
                if lapsed or not problem:
                    queue = replace(queue, waiting=[n for n in queue.waiting if n != number])
                    self._channels.save_queue(channel, queue)
                problems += [problem] if problem else []
                if len(problems) > tolerated:
                    break
        with core.database.transaction():
            if problems:
                self._note_failure(channel, problems[0])
            else:
                self._channels.forget_failures(channel)
        self._sending.remove(channel.key)
        self.triggered.set()

    def _note_failure(self, channel: Channel, problem: str) -> None:
        notices, queue = self._core.notices, self._queue_new_notices(channel)
        log.info("a notification to %s failed: %s", channel.name, problem)
        if self._retries.failed(channel.key, problem, first=MINUTE / 2, longest=HOUR).keeps_failing:
            text = f"Notifications to {channel.name} keep failing, and are tried again. {problem}"
            notices.tell(NoticeKind.FAULT, text, dedupe_key=channel.key)
        # Past that notice, which is for the other channels.
        self._channels.save_queue(channel, replace(queue, seen_to=notices.newest_id()))


def notification_for(core: Core, notice: Notice) -> Notification:
    """Make a notice into one line of text, without secrets, on which no chat service acts."""
    text = without_secrets(notice.text, known_secrets(core.home, core.settings))
    body = excerpt(text, _MOST_CHARACTERS)
    if notice.kind is NoticeKind.MESSAGE:
        body = f"It says: {body}"
    if (at := notice.at.timestamp()) < core.clock.now() - _LATE_SECONDS:
        body = f"From {core.zone.minute(at)}: {body}"
    title = f"{core.settings.name}: {notice.kind}"
    return Notification(_inert(title), _inert(body), _TONES.get(notice.kind, "info"))


def trial_notification(core: Core) -> Notification:
    return Notification(
        _inert(f"{core.settings.name}: test"), "Notifications reach you here.", "info"
    )


def _inert(text: str) -> str:
    # No space disarms a star, so it gives way to its look-alike.
    starless = printable(text).replace("*", "\N{ASTERISK OPERATOR}")
    return _FIRST_OF_A_CONSTRUCT.sub("\\g<0>\N{ZERO WIDTH SPACE}", starless)
