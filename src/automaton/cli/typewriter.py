"""Prints replies as they are written, and each only once."""

import sys
from collections.abc import Callable

from automaton.core.notices import Notice, NoticeKind
from automaton.core.text import printable, storable
from automaton.mind.draft import ReplyDraft


class Typewriter:
    def __init__(self, label: Callable[[NoticeKind], str] | None = None) -> None:
        """With a `label`, each text gets one, and its further lines are indented."""
        self._label = label
        self._draft_id: str | None = None
        self._typed = ""
        """Of the draft whose line is still open."""
        self._finished: list[str] = []
        """Texts that were typed as drafts, and whose notices may still come."""

    def take(self, event: ReplyDraft | Notice) -> None:
        if isinstance(event, ReplyDraft):
            self._continue(event)
        elif event.text in self._finished:
            self._finished.remove(event.text)
        else:
            if self._typed and not event.text.startswith(self._typed):
                self.end_line()
            self._type(event.text, event.kind)
            self.end_line()

    def end_line(self, remark: str = "") -> None:
        if self._typed:
            print(remark, flush=True)
        self._typed = ""

    def _continue(self, draft: ReplyDraft) -> None:
        if draft.id == self._draft_id and not self._typed:
            return None  # It was typed to its end.
        if draft.id != self._draft_id or not draft.text.startswith(self._typed):
            self.end_line()
        self._draft_id = draft.id
        if draft.abandoned:
            return self.end_line(" [broken off]")
        self._type(draft.text, NoticeKind.MESSAGE)
        if draft.finished:
            self._finished.append(draft.text)
            self.end_line()

    def _type(self, text: str, kind: NoticeKind) -> None:
        new = text[len(self._typed) :]
        if self._label:
            new = ("" if self._typed else self._label(kind)) + new.replace("\n", "\n  ")
        sys.stdout.write(printable(storable(new)))
        sys.stdout.flush()
        self._typed = text
