"""Keeps secrets out of text that leaves the home: log lines, notifications and bug reports."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import BaseModel

from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.settings import Settings
from automaton.runtime.hooks import SECRETS
from automaton.sandbox.vault import Vault

_SECRET_VARIABLES = ("_API_KEY", "_API_KEY_ID", "_API_KEY_SECRET", "_TOKEN", "_PASSPHRASE")
# A shorter one, such as a local server's key `none`, would blank out ordinary words.
_LEAST_CHARACTERS = 6
_LEAST_TOKEN_CHARACTERS = 16
_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,200}@")
_MASK = "[secret]"


def known_secrets(home: Home, settings: Settings) -> list[str]:
    """List the secrets longest first, since one may contain another. Skip a damaged file."""
    found = {os.environ[name].strip() for name in os.environ if name.endswith(_SECRET_VARIABLES)}
    with suppress(AutomatonError, OSError):
        found |= set(home.stored_secrets().values())
    with suppress(AutomatonError, OSError):
        found |= {secret.value for secret in Vault(home).read()}
    for stored_in in SECRETS:
        with suppress(AutomatonError, OSError):
            found |= set(stored_in(home))
    found |= {token for url in _private_urls(settings) for token in _tokens_in(url)}
    return sorted((each for each in found if len(each) >= _LEAST_CHARACTERS), key=len, reverse=True)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, _MASK)
        # An excerpt may end in the middle of one.
        if (start := secret[:_LEAST_CHARACTERS]) in text:
            for length in range(len(secret) - 1, len(start) - 1, -1):
                text = text.replace(f"{secret[:length]}…", f"{_MASK}…")
    return _LOGIN.sub(f"{_MASK}@", text)


def _private_urls(value: object, key: str = "") -> Iterator[str]:
    """Find the value of every setting whose name ends in `url`, unless it is meant to be public."""
    if isinstance(value, BaseModel | dict):
        for name, inner in dict(value).items():
            yield from _private_urls(inner, name)
    elif key.endswith("url") and key != "public_url" and value:
        yield from value if isinstance(value, list) else [str(value)]


def _tokens_in(url: str) -> list[str]:
    parts = urlsplit(url)
    words = re.split(r"[/&=]", f"{parts.path}/{parts.query}")
    return [word for word in words if len(word) >= _LEAST_TOKEN_CHARACTERS]
