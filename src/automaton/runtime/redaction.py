"""Keeps secrets out of text that leaves the home: log lines, notifications and bug reports."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.settings import Settings
from automaton.features.ops.channels import ChannelFile
from automaton.sandbox.vault import Vault

_SECRET_VARIABLES = ("_API_KEY", "_API_KEY_ID", "_API_KEY_SECRET", "_TOKEN", "_PASSPHRASE")
# A shorter one, such as a local server's key `none`, would blank out ordinary words.
_LEAST_CHARACTERS = 6
_LEAST_TOKEN_CHARACTERS = 16
_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,200}@")
_MASK = "[secret]"


def known_secrets(home: Home, settings: Settings) -> list[str]:
    """Longest first, since one may contain another. A damaged file hides only its own."""
    found = {os.environ[name].strip() for name in os.environ if name.endswith(_SECRET_VARIABLES)}
    urls = [*settings.chain.rpc_urls, settings.chain.facilitator_url, settings.models.base_url]
    urls += [settings.messages.relay_url, settings.conway.api_url, settings.conway.domains_url]
    urls += [settings.updates_url, *(server.url for server in settings.mcp.values())]
    with suppress(AutomatonError, OSError):
        found |= set(home.stored_secrets().values())
    with suppress(AutomatonError, OSError):
        found |= {secret.value for secret in Vault(home).read()}
    with suppress(AutomatonError, OSError):
        found |= {channel.url for channel in ChannelFile(home).read()}
    found |= {token for url in urls if url for token in _tokens_in(url)}
    return sorted((each for each in found if len(each) >= _LEAST_CHARACTERS), key=len, reverse=True)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, _MASK)
        # An excerpt may end in the middle of one.
        if (start := secret[:_LEAST_CHARACTERS]) in text:
            for length in range(len(secret) - 1, len(start) - 1, -1):
                text = text.replace(f"{secret[:length]}…", f"{_MASK}…")
    return _LOGIN.sub(f"{_MASK}@", text)


def _tokens_in(url: str) -> list[str]:
    parts = urlsplit(url)
    words = re.split(r"[/&=]", f"{parts.path}/{parts.query}")
    return [word for word in words if len(word) >= _LEAST_TOKEN_CHARACTERS]
