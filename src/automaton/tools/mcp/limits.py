"""What a server may cost the runtime."""

from collections.abc import Callable

START_SECONDS = 60.0
IDLE_SECONDS = 300.0
MOST_TOOLS = 500
MOST_DESCRIPTION_CHARACTERS = 4000
MOST_BYTES = 8 * 2**20
MOST_LINES = 5000


class Quota:
    """What a server may send from the start of one call to the start of the next."""

    def __init__(self, exceeded: Callable[[str], None]) -> None:
        self._exceeded = exceeded
        self.renew()

    def renew(self) -> None:
        self._bytes = self._lines = 0

    def admits(self, size: int, lines: int = 0) -> bool:
        self._bytes += size
        self._lines += lines
        if self._bytes > MOST_BYTES:
            self._exceeded(f"sent more than {MOST_BYTES // 2**20} MB")
        elif self._lines > MOST_LINES:
            self._exceeded(f"sent more than {MOST_LINES:,} lines")
        else:
            return True
        return False
