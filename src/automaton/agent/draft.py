"""Shares the reply that the model is writing with whoever follows it, through a small file."""

import json
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from automaton.core.home import Home

if TYPE_CHECKING:
    from asyncio import TimerHandle

# A reply that is whole sooner than this was never watched being written, and gets no draft.
_SECONDS_BETWEEN_WRITES = 0.1


@dataclass(frozen=True)
class ReplyDraft:
    id: str
    message: int
    """The newest of the owner's messages that its wake has read, or zero."""
    text: str
    finished: bool = False
    abandoned: bool = False

    @classmethod
    def read(cls, home: Home) -> "ReplyDraft | None":
        try:
            return cls(**json.loads(home.draft.read_bytes()))
        except (FileNotFoundError, ValueError):  # A power cut can leave it empty.
            return None


class DraftWriter:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._draft: ReplyDraft | None = None
        self._written = False
        self._timer: TimerHandle | None = None

    def update(self, text: str, message: int) -> None:
        import asyncio  # Readers never need it, and it is slow to load.

        self._draft = ReplyDraft(
            self._draft.id if self._draft else secrets.token_hex(8), message, text
        )
        if self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_SECONDS_BETWEEN_WRITES, self._write)

    def finish(self, text: str | None) -> None:
        """Mark the draft as whole with this text, or without one as abandoned."""
        if self._timer:
            self._timer.cancel()
        if self._draft and self._written:
            last = text or self._draft.text
            self._draft = replace(self._draft, text=last, finished=True, abandoned=not text)
            self._write()
        self._draft, self._written, self._timer = None, False, None

    def _write(self) -> None:
        assert self._draft
        self._timer, self._written = None, True
        new = self._home.draft.with_suffix(".new")
        # Not synced, and a failure is ignored: the reply itself goes into the database.
        with suppress(OSError):
            new.write_text(json.dumps(asdict(self._draft)))
            new.replace(self._home.draft)
