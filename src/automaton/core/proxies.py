"""Reads the owner's proxy from the environment, and says which requests go through it."""

import ipaddress
import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from automaton.core.address_guard import canonical_host
from automaton.core.errors import AutomatonError

# Whatever the spelling, a SOCKS proxy resolves names: this machine may be unable to.
_KINDS = {"http": "http", "https": "https"} | dict.fromkeys(
    ("socks", "socks5", "socks5h"), "socks5h"
)
_USUAL_PORTS = {"http": 80, "https": 443, "socks5h": 1080}
_LOOPBACK = ("localhost", "127.0.0.1", "127.0.0.0/8", "::1")
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class ProxySettingError(AutomatonError):
    def __init__(self, variable: str) -> None:
        # No part of the value is shown: in a malformed one, any part may be the password.
        super().__init__(
            f"{variable} is not a proxy's address. Write it as http://HOST:PORT or "
            "socks5://HOST:PORT, with USER:PASSWORD@ before the host if needed, or unset it."
        )


@dataclass(frozen=True)
class OwnersProxy:
    variable: str
    kind: str
    """`http`, `https` or `socks5h`."""
    host: str
    port: int
    login: tuple[str, str] | None = field(repr=False)

    @property
    def url(self) -> str:
        """Spell it as every library reads it, password included."""
        login = ":".join(quote(part, safe="") for part in self.login) + "@" if self.login else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.kind}://{login}{host}:{self.port}"


def proxy_for(scheme: str, host: str, port: int | None) -> OwnersProxy | None:
    """Return the proxy to use for a host, or None to connect directly."""
    from urllib.request import getproxies_environment  # Slow to load, and `status` needs none.

    host, port = canonical_host(host), port or _USUAL_PORTS.get(scheme)
    if is_loopback(host):
        return None
    values = {key: text.strip() for key, text in getproxies_environment().items()}
    key = next((key for key in (scheme, "all") if values.get(key)), None)
    if key is None or _is_exempt(host, port, values.get("no", "")):
        return None
    variable = f"{key}_proxy"
    return _parsed(variable if variable in os.environ else variable.upper(), values[key])


def variables_for_programs() -> dict[str, str]:
    """Spell the owner's proxies for git and requests, which would send them loopback too."""
    from urllib.request import getproxies_environment

    values, variables = getproxies_environment(), {}
    for key in values.keys() & {"http", "https", "all"}:
        # The program reports an unusable one, if it comes to need it.
        with suppress(ProxySettingError):
            variables[f"{key}_proxy"] = _parsed(key, values[key].strip()).url
    if values:
        exempt = dict.fromkeys([*_LOOPBACK, *_entries(values.get("no", ""))])
        variables["no_proxy"] = "*" if "*" in exempt else ",".join(filter(None, exempt))
    return variables


def _entries(no_proxy: str) -> list[str]:
    return re.split(r"[\s,;]+", no_proxy)


def _parsed(variable: str, text: str) -> OwnersProxy:
    # Split by hand, since people leave @, / and # in a password as they are.
    parts = re.fullmatch(r"(?:(\w+)://)?(?:(.*)@)?([\w.:\[\]-]+)/?", text, re.ASCII)
    if parts and text.isprintable() and (kind := _KINDS.get((parts[1] or "http").lower())):
        user, _, password = (parts[2] or "").partition(":")
        login = (unquote(user), unquote(password)) if user else None
        with suppress(ValueError):
            place = urlsplit(f"//{parts[3]}")
            if host := (place.hostname or "").encode("idna").decode():
                return OwnersProxy(variable, kind, host, place.port or _USUAL_PORTS[kind], login)
    raise ProxySettingError(variable)


def is_loopback(host: str) -> bool:
    if (address := _as_address(host)) is None:
        return f".{host}".endswith(".localhost")
    # Servers print 0.0.0.0 as their address, and it leads to this machine.
    return address.is_loopback or address.is_unspecified


def _is_exempt(host: str, port: int | None, no_proxy: str) -> bool:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    entries = _entries(no_proxy)
    if "*" in entries:
        return True
    if address := _as_address(host):
        for entry in entries:
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip("[]"), strict=False):
                    return True
    names = ",".join(entry.lstrip("*").rstrip(".") for entry in entries)
    named = f"[{host}]" if ":" in host else host
    return bool(proxy_bypass_environment(f"{named}:{port}", {"no": names}))


def _as_address(host: str) -> _Address | None:
    try:
        if ":" not in host:
            # It also reads short forms such as 127.1, as the resolver would.
            return ipaddress.IPv4Address(socket.inet_aton(host))
        address = ipaddress.IPv6Address(host)
    except (OSError, ValueError):
        return None
    return address.ipv4_mapped or address
