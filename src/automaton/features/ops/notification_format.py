"""A notice as a notification: one line of text on which no chat service acts."""

import re
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.clock import MINUTE, minute
from automaton.core.notices import Notice, NoticeKind
from automaton.core.text import excerpt, printable
from automaton.runtime.redaction import known_secrets, without_secrets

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


@dataclass(frozen=True)
class Notification:
    title: str
    body: str
    tone: str
    """One of Apprise's notification types."""


def notification_for(core: Core, notice: Notice) -> Notification:
    text = without_secrets(notice.text, known_secrets(core.home, core.settings))
    body = excerpt(text, _MOST_CHARACTERS)
    if notice.kind is NoticeKind.MESSAGE:
        body = f"It says: {body}"
    if (at := notice.at.timestamp()) < core.clock.now() - _LATE_SECONDS:
        body = f"From {minute(at)}: {body}"
    title = f"{core.settings.name}: {notice.kind}"
    return Notification(_inert(title), _inert(body), _TONES.get(notice.kind, "info"))


def trial_letter(core: Core) -> Notification:
    return Notification(
        _inert(f"{core.settings.name}: test"), "Notifications reach you here.", "info"
    )


def _inert(text: str) -> str:
    # No space disarms a star, so it gives way to its look-alike.
    starless = printable(text).replace("*", "\N{ASTERISK OPERATOR}")
    return _FIRST_OF_A_CONSTRUCT.sub("\\g<0>\N{ZERO WIDTH SPACE}", starless)
