"""Speaks to Apprise. As a program it takes a URL and a letter a line, and answers each line."""

import json
import os
import re
import sys

import apprise

from automaton.core.errors import InputError
from automaton.core.proxies import variables_for_programs
from automaton.core.text import excerpt
from automaton.features.ops.notification_format import Notification

# Apprise's own four would have a slow server get the same letter again and again.
_READ_SECONDS = 20
_LETTER_SECONDS = 30


def service_of(url: str) -> str:
    return str(_service(url).service_name)


def deliver(url: str, letter: Notification) -> str | None:
    """Returns what went wrong, if anything."""
    # Apprise takes a proxy from nowhere else.
    os.environ.update(variables_for_programs())
    result = apprise.Apprise(_service(url)).notify(
        letter.body,
        letter.title,
        letter.tone,
        body_format=apprise.NotifyFormat.TEXT,
        timeout=_LETTER_SECONDS,
    )
    with result:
        if result:
            return None
        said = next((entry.message for entry in result.logs()), "The service did not take it.")
    # Apprise names hosts, topics and chats, any of which may be the secret.
    parts = set(re.findall(r"\w+", url.partition("://")[2].lower()))
    masked = re.sub(r"\w+", lambda word: "*" if word[0].lower() in parts else word[0], said)
    return excerpt(masked, 200)


def _service(url: str) -> apprise.NotifyBase:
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
