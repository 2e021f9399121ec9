"""Delivers notifications through Apprise, which the agent's process never loads.

Run as a program, it takes a URL and a notification a line, and answers each line.
"""

import asyncio
import json
import os
import re
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from automaton.core.errors import InputError
from automaton.core.proxies import variables_for_programs
from automaton.core.text import excerpt

if TYPE_CHECKING:
    from apprise import NotifyBase

# Apprise's own four would have a slow server get the same notification again and again.
_READ_SECONDS = 20
_DELIVERY_SECONDS = 30
_ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Notification:
    title: str
    body: str
    tone: str
    """One of Apprise's notification types."""


class AppriseProcess:
    """Runs this module as a program, for one round of deliveries to one URL."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._process: Process | None = None

    async def deliver(self, notification: Notification) -> str | None:
        """Send it, and return what went wrong, if anything."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await self._exchange(notification)
        except (OSError, ValueError):
            # Or its late answer would count for the next notification.
            await self.aclose()
            return "Apprise gave no answer. `automaton notify test` shows why."

    async def aclose(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _exchange(self, notification: Notification) -> str | None:
        # With -P nothing is imported from the current folder, which the agent may be able to write.
        command = (sys.executable, "-P", "-m", __name__)
        process = self._process = self._process or await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        assert process.stdin and process.stdout
        # Not as an argument, which every user of the machine can read.
        process.stdin.write(json.dumps([self._url, vars(notification)]).encode() + b"\n")
        problem: str | None = json.loads(await process.stdout.readline())
        return problem


def service_of(url: str) -> str:
    return str(_service(url).service_name)


def deliver(url: str, notification: Notification) -> str | None:
    """Send it, and return what went wrong, if anything."""
    import apprise

    # Apprise takes a proxy from nowhere else.
    os.environ.update(variables_for_programs())
    result = apprise.Apprise(_service(url)).notify(
        notification.body,
        notification.title,
        notification.tone,
        body_format=apprise.NotifyFormat.TEXT,
        timeout=_DELIVERY_SECONDS,
    )
    with result:
        if result:
            return None
        said = next((entry.message for entry in result.logs()), "The service did not take it.")
    # Apprise names hosts, topics and chats, any of which may be the secret.
    parts = set(re.findall(r"\w+", url.partition("://")[2].lower()))
    masked = re.sub(r"\w+", lambda word: "*" if word[0].lower() in parts else word[0], said)
    return excerpt(masked, 200)


def _service(url: str) -> "NotifyBase":
    import apprise

    asset = apprise.AppriseAsset(app_id="automaton", app_desc="automaton", interpret_emojis=False)
    service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None or not service.enabled:
        raise InputError(
            "Apprise cannot use that URL. Write it as https://appriseit.com/services shows, "
            "as in ntfy://my-topic."
        )
    service.socket_read_timeout = max(service.socket_read_timeout, _READ_SECONDS)
    return service


if __name__ == "__main__":
    for line in sys.stdin:
        address, fields = json.loads(line)
        print(json.dumps(deliver(address, Notification(**fields))), flush=True)
