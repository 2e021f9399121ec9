"""Keeps addresses that a model or a stranger chose away from the owner's own networks."""

import ipaddress
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from automaton.core.errors import AutomatonError, OutageError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Some Python releases call these global. Clouds serve a machine's own credentials there.
_INTERNAL = (ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32"))
_ONLY_THE_PROXY_KNOWS = " If only the owner's proxy can, the owner must list it in sandbox.network."


class HostRefusedError(AutomatonError):
    """Says that the guard does not let a host be reached."""


class UnresolvedHostError(HostRefusedError, OutageError):
    """Says that a name has no address now, as when this machine is offline."""


def canonical_host(host: str) -> str:
    return host.strip().strip("[]").rstrip(".").lower()


def is_public(address: str) -> bool:
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return False  # Spellings such as 0x7f.1 mean different things to different programs.
    if isinstance(ip, ipaddress.IPv6Address):
        # These forms carry an IPv4 address, and end up there.
        inner = ipaddress.IPv4Address(int(ip) % 2**32) if ip in _NAT64 else ip.ipv4_mapped
        if inner := inner or ip.sixtofour:
            return is_public(str(inner))
        if ip.teredo or ip not in _GLOBAL_UNICAST:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in block for block in _INTERNAL)


@dataclass(frozen=True)
class SimulatedHosts:
    """Stands in for the public internet, with one server on this machine."""

    names: Collection[str]
    port: int
    """The only one at which they are reached."""
    closed_port: int
    """Where the simulation is controlled. No guarded request gets there, by any name."""


_simulations: list[SimulatedHosts] = []


@contextmanager
def simulating(hosts: SimulatedHosts) -> Iterator[None]:
    """Make every guard in this process follow `hosts` while the block runs."""
    _simulations.append(hosts)
    try:
        yield
    finally:
        _simulations.remove(hosts)


@dataclass(frozen=True)
class Guard:
    """Decides which hosts may be reached, and resolves their names to checked addresses."""

    listed: Collection[str]
    """Hosts that the owner named. Only these may be private or loopback ones."""
    public: bool
    """Whether any other public host may be reached."""
    only: Collection[str] | None = None
    """For a command that holds secrets: the hosts that they are for."""

    @classmethod
    def of(cls, reach: str | list[str]) -> "Guard":
        """Build the guard that a value of `sandbox.network` describes."""
        named = {reach} if isinstance(reach, str) else set(reach)
        return cls(named - {"public", "none"}, public="public" in named)

    def allowing(self, hosts: Collection[str]) -> "Guard":
        return replace(self, listed={*self.listed, *set(hosts) - {"public", "none"}})

    @property
    def closed(self) -> bool:
        return not self.public and not self.listed

    def narrowed_to(self, hosts: Collection[str]) -> "Guard":
        """Allow only these hosts, and none that this guard refuses."""
        return replace(self, only={h for h in hosts if self.only is None or h in self.only})

    async def resolve(self, host: str, port: int, *, proxied: bool = False) -> list[str]:
        """Return the addresses to connect to. Looking the name up again could give other ones.

        A listed host may have any address, so if the request is `proxied` its name is left to the
        proxy. No other name is, since the proxy's answer could be a private address that nobody
        checked.
        """
        import asyncio  # Settings import this module, and `status` has no time to spare.

        host = canonical_host(host)
        listed = host in self.listed
        simulated = next((each for each in _simulations if host in each.names), None)
        if (simulated and port != simulated.port) or any(
            port == each.closed_port for each in _simulations
        ):
            raise HostRefusedError(f"Port {port} of {host} is not among those the owner allows.")
        if not listed and not self.public and not simulated:
            raise HostRefusedError(f"{host} is not among the hosts that the owner allows.")
        if self.only is not None and host not in self.only:
            allowed = ", ".join(sorted(self.only)) or "no host"
            raise HostRefusedError(f"With these secrets a command may reach {allowed}, not {host}.")
        if simulated:
            return ["127.0.0.1"]
        if listed and proxied:
            return [host]
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )
        except (OSError, UnicodeError):
            advice = _ONLY_THE_PROXY_KNOWS if proxied else ""
            raise UnresolvedHostError(f"The name {host} cannot be resolved.{advice}") from None
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        if not listed and not all(map(is_public, addresses)):
            raise HostRefusedError(
                f"{host} is a private or loopback address, which the owner has not listed."
            )
        return addresses
