"""Reads values as people and models type them, for settings and tool arguments."""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, NewType
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from automaton.core.address_guard import canonical_host
from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.errors import InputError
from automaton.core.usd import Usd

Address = NewType("Address", str)
"""In the mixed-case form of EIP-55, so that equal addresses are equal strings."""

_SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in (
        (1, "s sec secs second seconds"),
        (MINUTE, "m min mins minute minutes"),
        (HOUR, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w week weeks"),
    )
    for spelling in spellings.split()
}
_IDENTIFIER = r"^[\w-]{1,64}$"
_AS_TEXT = WithJsonSchema({"type": "string"})


def parse_address(typed: str) -> Address:
    text = typed.strip()
    shown = repr(text[:60])
    if not re.fullmatch(r"0[xX][0-9a-fA-F]*", text):
        raise InputError(f"{shown} is not an address. Give 0x and 40 hexadecimal digits.")
    digits = text[2:]
    if len(digits) != 40:
        raise InputError(
            f"{shown} has {len(digits)} digits after 0x, but an address has 40. Copy it again."
        )
    checksummed = _with_checksum(digits.lower())
    # An address in one case carries no checksum.
    if digits not in (checksummed, digits.lower(), digits.upper()):
        raise InputError(f"{shown} fails its checksum, so it may hold a typo. Copy it again.")
    return Address(f"0x{checksummed}")


@lru_cache(maxsize=1024)
def _with_checksum(digits: str) -> str:
    from eth_hash.auto import keccak

    marks = keccak(digits.encode()).hex()
    return "".join(d.upper() if mark >= "8" else d for d, mark in zip(digits, marks, strict=False))


def _typed_amount(value: object) -> str:
    if isinstance(value, Usd):
        return value.decimal
    if isinstance(value, float | Decimal) and abs(Decimal(str(value)).adjusted()) < 20:
        return f"{Decimal(str(value)):f}"
    return str(value)


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def model_name(typed: str) -> str:
    match = re.fullmatch(r"([A-Za-z][\w-]*): *(\S+)", typed.strip(), re.ASCII)
    if not match or not match[2].isprintable():
        raise InputError(f"{typed!r} is not a model. Write provider:name, as in openai:gpt-5.2.")
    return f"{match[1].lower()}:{match[2]}"


def _identifier(typed: str) -> str:
    # pydantic's matcher for this pattern takes 6 MB, so only text that is not plain builds it.
    if not re.fullmatch(_IDENTIFIER, typed, re.ASCII):
        with checking_input():
            TypeAdapter(Annotated[str, Field(pattern=_IDENTIFIER)]).validate_python(typed)
    return typed


def _fetched_url(typed: str) -> str:
    parts = urlsplit(typed.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise InputError(f"{typed!r} is not a URL. Start it with http:// or https://.")
    if " " in parts.netloc or not parts.geturl().isprintable():
        raise InputError(f"{typed!r} holds a space or a hidden character. Copy the URL again.")
    if parts.username or parts.password:
        raise InputError("Leave the name and password out of the URL.")
    return parts._replace(fragment="").geturl()


def _url(typed: str) -> str:
    return _fetched_url(typed).rstrip("/")


def _urls(value: object) -> str | list[str]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        raise InputError("Separate several URLs by commas, with no brackets or quotes.")
    # A comma may also be part of a URL.
    listed = re.split(r"[,\s]+(?=\w+://)", value.strip()) if isinstance(value, str) else value
    if not isinstance(listed, list) or not listed:
        raise InputError("Give a URL, or a list of them.")
    urls = [_url(str(each)) for each in listed]
    return urls[0] if len(urls) == 1 else urls


def _url_or_none(typed: str) -> str:
    return "none" if typed.strip().lower() == "none" else _url(typed)


def _address(value: object) -> Address:
    if isinstance(value, int):
        raise InputError("Put the address in quotes, or it is read as a number.")
    return parse_address(str(value))


def _host(typed: str) -> str:
    host = canonical_host(typed)
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    with suppress(UnicodeError):
        # Other scripts have dots of their own, which may end a name too.
        ascii_name = host.encode("idna").decode().removesuffix(".")
        if re.fullmatch(r"(?=.{1,253}$)[a-z0-9_-]+(\.[a-z0-9_-]+)*", ascii_name):
            return ascii_name
    raise InputError(
        f"{typed!r} is not a host. Give the exact name alone, as in api.example.com, "
        "with no scheme, port, path or wildcard."
    )


def _reach(value: object) -> str | list[str]:
    listed = value.split(",") if isinstance(value, str) else value
    if not isinstance(listed, list):
        raise InputError("Give public, none, or a list of hosts.")
    hosts = [_host(str(host)) for host in listed if str(host).strip()]
    return hosts[0] if hosts in (["public"], ["none"]) else hosts


def in_own_unit(name: str, typed: str) -> str:
    """Convert a duration to the unit in a setting's name: `2h` is 7200 for `rest_seconds`."""
    unit = name.rpartition("_")[2]
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *([a-z]+)", typed.lower())
    if unit not in ("seconds", "days") or not found:
        return typed
    # No finer unit, or `6m` of days would be minutes where months were meant.
    if _SECONDS_IN.get(found[2], 0) < _SECONDS_IN[unit]:
        raise InputError(f"{typed!r} is unclear. Give a number of {unit}.")
    return f"{Decimal(found[1]) * _SECONDS_IN[found[2]] / _SECONDS_IN[unit]:f}"


def is_local(url: str) -> bool:
    """Tell, without a look-up, whether the URL names this machine or a private network."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))


Dollars = Annotated[Usd, PlainValidator(lambda value: Usd.parse(_typed_amount(value))), _AS_TEXT]
AnyCase = BeforeValidator(_lowered)
Identifier = Annotated[str, AfterValidator(_identifier)]
ModelName = Annotated[str, AfterValidator(model_name)]
Url = Annotated[str, AfterValidator(_url)]
Urls = Annotated[str | list[str], PlainValidator(_urls)]
FetchedUrl = Annotated[str, Field(max_length=8000), AfterValidator(_fetched_url)]
UrlOrNone = Annotated[str, AfterValidator(_url_or_none)]
PositiveDollars = Annotated[
    Usd, PlainValidator(lambda value: Usd.parse_positive(_typed_amount(value))), _AS_TEXT
]
EthereumAddress = Annotated[Address, PlainValidator(_address), _AS_TEXT]
Host = Annotated[str, AfterValidator(_host)]
Reach = Annotated[str | list[str], PlainValidator(_reach)]


@contextmanager
def checking_input() -> Iterator[None]:
    """Raise a validation error in the block as an InputError that words its first problem."""
    try:
        yield
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


def first_problem(error: ValidationError) -> str:
    """Word a validation error as `field: what is wrong.`"""
    problems = error.errors()
    # A misspelt name also shows up as a missing one; the misspelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    field = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    message = {"extra_forbidden": "unknown name", "missing": "missing"}.get(
        problem["type"], problem["msg"].removeprefix("Value error, ")
    )
    return f"{field + ': ' if field else ''}{message.rstrip('.')}."
