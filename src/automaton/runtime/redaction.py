"""Keeps secrets out of text that leaves the home: log lines, notifications and bug reports."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import BaseModel

from automaton.core.errors import AutomatonError
from automaton.core.home import Home, is_secret_variable
from automaton.core.settings import Settings
from automaton.core.text import LEAST_SECRET_CHARACTERS, mask_secrets
from automaton.runtime.hooks import SECRETS
from automaton.sandbox.vault import Vault

_LEAST_TOKEN_CHARACTERS = 16
_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,200}@")
_MASK = "[secret]"


def known_secrets(home: Home, settings: Settings) -> list[str]:
    """Collect every secret that the owner has given. A damaged file hides only its own."""
    found = {os.environ[name].strip() for name in os.environ if is_secret_variable(name)}
    with suppress(AutomatonError, OSError):
        found |= set(home.stored_secrets().values())
    with suppress(AutomatonError, OSError):
        found |= {secret.value for secret in Vault(home).read()}
    for stored_in in SECRETS:
        with suppress(AutomatonError, OSError):
            found |= set(stored_in(home))
    found |= {token for url in _private_urls(settings) for token in _tokens_in(url)}
    return [each for each in found if len(each) >= LEAST_SECRET_CHARACTERS]


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    text = mask_secrets(text, dict.fromkeys(secrets, _MASK), excerpts=True)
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
