"""Where notifications go. An Apprise URL holds a secret, so the list lives in `private/`."""

import json
import re
import secrets
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from itertools import count

from pydantic import TypeAdapter

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home, write_atomically
from automaton.core.notices import NoticeKind
from automaton.core.text import pasted
from automaton.runtime.hooks import SECRETS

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
    """Its progress is kept under this, so that a name can be used again."""

    def takes(self, kind: NoticeKind) -> bool:
        return kind in (self.kinds or USUAL_KINDS)

    @property
    def masked_url(self) -> str:
        """Any part may be the secret: for many services even the host is."""
        return f"{self.url.partition(':')[0]}://****"


@dataclass(frozen=True)
class Progress:
    seen_to: int
    """Later notices have not been looked at."""
    waiting: list[int] = field(default_factory=list)
    failures: int = 0
    retry_at: float = 0
    problem: str | None = None


@dataclass(frozen=True)
class ChannelView:
    name: str
    service: str
    url: str
    kinds: list[NoticeKind]
    waiting: int
    problem: str | None


class ChannelFile:
    def __init__(self, home: Home) -> None:
        self._path = home.private / "notifications.json"

    def read(self) -> list[Channel]:
        try:
            stored = self._path.read_bytes()
            return _CHANNELS.validate_json(stored)
        except FileNotFoundError:
            return []
        except ValueError:
            raise AutomatonError(
                f"{self._path} is damaged. Delete it and add the URLs again with "
                "`automaton notify add`."
            ) from None

    def write(self, channels: list[Channel]) -> None:
        write_atomically(self._path, json.dumps([asdict(channel) for channel in channels]))


_CHANNELS = TypeAdapter(list[Channel], config={"defer_build": True})


def progress_of(core: Core, channel: Channel) -> Progress:
    return Progress(**core.database.recall(channel.key) or {"seen_to": channel.after_notice})


def parse_kinds(typed: str) -> list[NoticeKind]:
    words = [word.strip().lower() for word in typed.split(",") if word.strip()]
    if words == ["all"]:
        return list(NoticeKind)
    if not words or not set(words) <= set(NoticeKind):
        raise InputError(f"--kinds takes `all`, or some of these: {', '.join(NoticeKind)}.")
    return [kind for kind in NoticeKind if kind in words]


def add_channel(
    core: Core, typed_url: str, name: str | None, kinds: list[NoticeKind] | None
) -> Channel:
    from automaton.features.ops.apprise_sender import service_of

    url, file = pasted(typed_url), ChannelFile(core.home)
    if len(url) > MOST_URL_CHARACTERS or not url.isprintable():
        raise InputError(f"Give one URL, of at most {MOST_URL_CHARACTERS:,} characters.")
    if name is not None and not re.fullmatch(r"[\w-]{1,32}", name):
        raise InputError("A name is up to 32 letters, digits, - and _.")
    service = service_of(url)
    # The write lock keeps two changes at once from losing one of them.
    with core.database.transaction():
        channels = file.read()
        taken = {channel.name for channel in channels}
        name = name.lower() if name else _free_name(url.partition(":")[0].lower(), taken)
        if same := next((c for c in channels if c.url == url or c.name == name), None):
            raise AutomatonError(
                f"{same.name} has that name or URL. First `automaton notify remove {same.name}`."
            )
        if len(channels) >= MOST_CHANNELS:
            raise AutomatonError(f"{MOST_CHANNELS} channels are the limit. Remove one first.")
        now, key = core.clock.now(), f"notify:{secrets.token_hex(4)}"
        added = Channel(name, url, service, kinds, now, core.notices.newest_id(), key)
        core.audit.record("owner", f"added the notification channel {name} ({service})")
        file.write([*channels, added])
    return added


def remove_channel(core: Core, name: str) -> None:
    file = ChannelFile(core.home)
    with core.database.transaction():
        gone = find_channel(core, name)
        core.database.keep(gone.key, None)
        core.notices.clear(gone.key)
        core.audit.record("owner", f"removed the notification channel {gone.name}")
        file.write([channel for channel in file.read() if channel != gone])


def find_channel(core: Core, name: str) -> Channel:
    for channel in ChannelFile(core.home).read():
        if channel.name == name.strip().lower():
            return channel
    # What was typed may be the URL itself, so it is not repeated.
    raise AutomatonError("No channel has that name. See `automaton notify list`.")


def view_channels(core: Core) -> list[ChannelView]:
    def view(channel: Channel) -> ChannelView:
        progress = progress_of(core, channel)
        unseen = sum(channel.takes(n.kind) for n in core.notices.after(progress.seen_to, 1000))
        return ChannelView(
            name=channel.name,
            service=channel.service,
            url=channel.masked_url,
            kinds=channel.kinds or USUAL_KINDS,
            waiting=len(progress.waiting) + unseen,
            problem=progress.problem,
        )

    return [view(channel) for channel in ChannelFile(core.home).read()]


def _free_name(stem: str, taken: Collection[str]) -> str:
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


@SECRETS
def channel_urls(home: Home) -> list[str]:
    return [channel.url for channel in ChannelFile(home).read()]
