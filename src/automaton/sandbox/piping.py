"""Streams a command's input and output, so that neither is ever whole in memory."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from automaton.sandbox.vault import Secret, masked


class Pipe:
    """Feeds `source` to a command, and hands its output to `sink` with the secrets masked.

    A `SandboxError` from the sink ends the command.
    """

    def __init__(
        self, source: Iterable[bytes], sink: Callable[[bytes], None], secrets: list[Secret]
    ) -> None:
        self._source = source
        self._sink = sink
        self._secrets = secrets
        self._longest_secret = max((len(secret.value.encode()) for secret in secrets), default=0)
        self._held_back = b""
        self._feeding: asyncio.Task[None] | None = None

    def connected(self, stdin: asyncio.StreamWriter) -> None:
        self._feeding = asyncio.create_task(self._feed(stdin))

    def heard(self, output: bytes) -> None:
        # The end waits for what follows, since it may be the start of a secret.
        whole = masked(self._held_back + output, self._secrets)
        passed = max(len(whole) - self._longest_secret, 0)
        self._held_back = whole[passed:]
        self._sink(whole[:passed])

    def flush(self) -> None:
        self._sink(self._held_back)

    def close(self) -> None:
        if self._feeding:
            self._feeding.cancel()

    async def _feed(self, stdin: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):  # A command need not read its input.
            for chunk in self._source:
                if stdin.is_closing():
                    return
                stdin.write(chunk)
                await stdin.drain()
        stdin.close()
