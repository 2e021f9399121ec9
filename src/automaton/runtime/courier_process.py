"""Apprise in a process of its own: it is large, blocks, and cannot be cancelled."""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from automaton.owner.letters import Letter

_ANSWER_SECONDS = 60


class CourierProcess:
    def __init__(self, url: str) -> None:
        self._url = url
        self._process: Process | None = None

    async def deliver(self, letter: Letter) -> str | None:
        """Returns what went wrong, if anything."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await self._exchange(letter)
        except (OSError, ValueError):
            # Or its late answer would count for the next letter.
            await self.aclose()
            return "Apprise gave no answer. `automaton notify test` shows why."

    async def aclose(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _exchange(self, letter: Letter) -> str | None:
        # With -P nothing is imported from the current folder, which the agent may be able to write.
        command = (sys.executable, "-P", "-m", "automaton.owner.courier")
        process = self._process = self._process or await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        assert process.stdin and process.stdout
        # Not as an argument, which every user of the machine can read.
        process.stdin.write(json.dumps([self._url, vars(letter)]).encode() + b"\n")
        problem: str | None = json.loads(await process.stdout.readline())
        return problem
