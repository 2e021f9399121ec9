"""Keeps how far the owner has read in the dashboard. It is stored, so every browser agrees."""

from enum import StrEnum

from automaton.core.base import Core
from automaton.core.notices import NoticeKind

MOST_COUNTED = 100
# A job that reaches a brake asks whether to go on.
_ANSWERS = (NoticeKind.MESSAGE, NoticeKind.BRAKE)


class Feed(StrEnum):
    """Names a page whose notices can be unread."""

    CHAT = "chat"
    NOTICES = "notices"

    @property
    def kinds(self) -> list[NoticeKind]:
        """List its kinds. A request for approval is counted while it waits, read or not."""
        rest = (kind for kind in NoticeKind if kind not in (*_ANSWERS, NoticeKind.APPROVAL))
        return list(_ANSWERS if self is Feed.CHAT else rest)

    def read_up_to(self, core: Core) -> int:
        return int(core.database.recall(f"read:{self}") or 0)

    def unread(self, core: Core) -> int:
        return core.notices.count(self.kinds, after=self.read_up_to(core), most=MOST_COUNTED)

    def mark_read(self, core: Core, notice_id: int) -> None:
        with core.database.transaction():
            seen = min(notice_id, core.notices.newest_id())
            core.database.keep(f"read:{self}", max(seen, self.read_up_to(core)))
