"""Keeps the latest output of a command that runs for long, with secrets masked, in a file."""

import asyncio
from contextlib import suppress

from automaton.sandbox.confinement import SandboxError, encoding_note
from automaton.sandbox.files import Folder
from automaton.sandbox.vault import Secret, masked

MOST_LOG_BYTES = 2**16
_BYTES_PER_SECOND = 2**20
_WITHIN_A_CHARACTER = bytes(range(0x80, 0xC0))


class OutputLog:
    def __init__(self, workspace: Folder, path: str, secrets: list[Secret]) -> None:
        self.path = path
        self._workspace = workspace
        self._secrets = secrets
        self._kept = self._saved = b""
        self._unread_bytes = 0

    async def printed(self, output: bytes) -> None:
        self.append(output)
        # A command that prints without end waits, and leaves the runtime its time.
        await asyncio.sleep(len(output) / _BYTES_PER_SECOND)

    def append(self, output: bytes) -> None:
        # Masked with what came before and then cut, since either edge may fall inside a secret.
        whole = masked(self._kept + output, self._secrets)
        self._unread_bytes = max(0, self._unread_bytes + len(whole) - len(self._kept))
        self._kept = whole[-MOST_LOG_BYTES:]

    def take_unread(self, most_bytes: int) -> str:
        """Give the end of what was printed since the last call."""
        unread, self._unread_bytes = self._unread_bytes, 0
        new = self._kept[-min(unread, most_bytes) :] if unread else b""
        cut = f"[earlier output is cut; see {self.path}]\n" if unread > most_bytes else ""
        if len(new) < len(self._kept):
            new = new[:3].lstrip(_WITHIN_A_CHARACTER) + new[3:]
        return cut + new.decode(errors="replace").rstrip() + encoding_note(new, whole=False)

    def save(self) -> None:
        if self._kept != self._saved:
            self._saved = self._kept
            # The agent can put something else in the log's place.
            with suppress(SandboxError):
                self._workspace.write(self.path, self._kept)
