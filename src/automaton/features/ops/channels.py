"""Stores where notifications go, and what waits for each place.

An Apprise URL holds a secret, so the list is a file in `private/`.
"""

import re
import secrets
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from itertools import count

from pydantic import TypeAdapter

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home, SecretFile
from automaton.core.notices import NoticeKind
from automaton.core.retries import Retries
from automaton.core.text import pasted
from automaton.features.ops.apprise_sender import service_of
from automaton.runtime.hooks import SECRETS

_MIGRATIONS = [
    """
    INSERT OR REPLACE INTO retries
        SELECT key, json_extract(value, '$.failures'), json_extract(value, '$.retry_at'),
            json_extract(value, '$.problem')
        FROM state WHERE key GLOB 'notify:*' AND json_extract(value, '$.failures');
    UPDATE state SET value = json_remove(value, '$.failures', '$.retry_at', '$.problem')
        WHERE key GLOB 'notify:*';
    """
]
MOST_CHANNELS = 8
MOST_URL_CHARACTERS = 4096
# The model's own words would repeat each reply of a chat.
USUAL_KINDS: list[NoticeKind] = [kind for kind in NoticeKind if kind is not NoticeKind.MESSAGE]


@dataclass(frozen=True)
class Channel:
    name: str
    url: str = field(repr=False)
    service: str
    kinds: list[NoticeKind] | None
    """None for the usual ones."""
    added_at: float
    after_notice: int
    key: str
    """Names its queue and its retries, so that its name can be used again."""

    def takes(self, kind: NoticeKind) -> bool:
        return kind in (self.kinds or USUAL_KINDS)

    @property
    def masked_url(self) -> str:
        """Give only the scheme, since for many services even the host is the secret."""
        return f"{self.url.partition(':')[0]}://****"


_CHANNELS = TypeAdapter(list[Channel], config={"defer_build": True})


@dataclass(frozen=True)
class ChannelQueue:
    seen_to: int
    """Later notices have not been looked at."""
    waiting: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class ChannelView:
    name: str
    service: str
    url: str
    kinds: list[NoticeKind]
    waiting: int
    problem: str | None


class Channels:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.retries = Retries(core.database, core.clock)
        core.database.migrate("channels", _MIGRATIONS)

    def all(self) -> list[Channel]:
        return read_channels(self._core.home)

    def find(self, name: str) -> Channel:
        for channel in self.all():
            if channel.name == name.strip().lower():
                return channel
        # What was typed may be the URL itself, so it is not repeated.
        raise AutomatonError("No channel has that name. See `automaton notify list`.")

    def add(self, typed_url: str, name: str | None, kinds: list[NoticeKind] | None) -> Channel:
        core, url = self._core, pasted(typed_url)
        if len(url) > MOST_URL_CHARACTERS or not url.isprintable():
            raise InputError(f"Give one URL, of at most {MOST_URL_CHARACTERS:,} characters.")
        if name is not None and not re.fullmatch(r"[\w-]{1,32}", name):
            raise InputError("A name is up to 32 letters, digits, - and _.")
        service = service_of(url)
        # The write lock keeps two changes at once from losing one of them.
        with core.database.transaction():
            channels = self.all()
            taken = {channel.name for channel in channels}
            name = name.lower() if name else _free_name(url.partition(":")[0].lower(), taken)
            if same := next((c.name for c in channels if c.url == url or c.name == name), None):
                raise AutomatonError(
                    f"{same} has that name or URL. First `automaton notify remove {same}`."
                )
            if len(channels) >= MOST_CHANNELS:
                raise AutomatonError(f"{MOST_CHANNELS} channels are the limit. Remove one first.")
            now, key = core.clock.now(), f"notify:{secrets.token_hex(4)}"
            added = Channel(name, url, service, kinds, now, core.notices.newest_id(), key)
            core.audit.record("owner", f"added the notification channel {name} ({service})")
            self._write([*channels, added])
        return added

    def remove(self, name: str) -> None:
        core = self._core
        with core.database.transaction():
            gone = self.find(name)
            core.database.keep(gone.key, None)
            self.forget_failures(gone)
            core.audit.record("owner", f"removed the notification channel {gone.name}")
            self._write([channel for channel in self.all() if channel != gone])

    def queue_of(self, channel: Channel) -> ChannelQueue:
        stored = self._core.database.recall(channel.key)
        return ChannelQueue(**stored) if stored else ChannelQueue(channel.after_notice)

    def save_queue(self, channel: Channel, queue: ChannelQueue) -> None:
        self._core.database.keep(channel.key, asdict(queue))

    def forget_failures(self, channel: Channel) -> None:
        self.retries.clear(channel.key)
        self._core.notices.clear(channel.key)

    def views(self) -> list[ChannelView]:
        return [self._view(channel) for channel in self.all()]

    def _view(self, channel: Channel) -> ChannelView:
        queue = self.queue_of(channel)
        unseen = sum(channel.takes(n.kind) for n in self._core.notices.after(queue.seen_to, 1000))
        return ChannelView(
            name=channel.name,
            service=channel.service,
            url=channel.masked_url,
            kinds=channel.kinds or USUAL_KINDS,
            waiting=len(queue.waiting) + unseen,
            problem=self.retries.of(channel.key).problem,
        )

    def _write(self, channels: list[Channel]) -> None:
        _file(self._core.home).write(channels)


def read_channels(home: Home) -> list[Channel]:
    return _file(home).read()


def _file(home: Home) -> SecretFile[list[Channel]]:
    advice = "add the URLs again with `automaton notify add`"
    return SecretFile(home.private / "notifications.json", _CHANNELS.validate_python, advice)


@SECRETS
def channel_urls(home: Home) -> list[str]:
    return [channel.url for channel in read_channels(home)]


def parse_kinds(typed: str) -> list[NoticeKind]:
    words = [word.strip().lower() for word in typed.split(",") if word.strip()]
    if words == ["all"]:
        return list(NoticeKind)
    if not words or not set(words) <= set(NoticeKind):
        raise InputError(f"--kinds takes `all`, or some of these: {', '.join(NoticeKind)}.")
    return [kind for kind in NoticeKind if kind in words]


def _free_name(stem: str, taken: Collection[str]) -> str:
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)
