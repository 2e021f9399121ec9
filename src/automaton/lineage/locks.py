"""The root's process, the owner's commands and local descendants all tend the same family."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from automaton.core.errors import AutomatonError
from automaton.core.home import Home

_FOLDER = "family-locks"
_POLL_SECONDS = 0.02


class BusyError(AutomatonError):
    def __init__(self) -> None:
        super().__init__("Another process is attending to it. Try again.")


def ever_attended(root: Home) -> list[str]:
    """Needs no database."""
    return sorted(path.name for path in (root.private / _FOLDER).glob("*"))


@asynccontextmanager
async def attending(root: Home, member: str, *, patience: float = 30) -> AsyncIterator[None]:
    """One at a time for each member. Whoever holds one may wait only for an ancestor's."""
    folder = root.private / _FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / member).open("a") as lock:
        for _ in range(int(patience / _POLL_SECONDS) + 1):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(_POLL_SECONDS)
        else:
            raise BusyError
        yield
