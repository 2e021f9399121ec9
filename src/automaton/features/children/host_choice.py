"""The hosts that `lineage.host` can name."""

from functools import cache, partial

from automaton.core.base import Core
from automaton.features.children import rpc_server
from automaton.features.children.hosts import HOSTS, Host, Hosts
from automaton.features.children.local_host import LOCAL, LocalHost


def hosts_of(core: Core, passphrase: str | None = None) -> Hosts:
    """`core` is the root's. A host's libraries load only when a child lives there."""

    @cache
    def host(name: str) -> Host:
        if name == LOCAL:
            answer = partial(rpc_server.answer, passphrase=passphrase, clock=core.clock)
            return LocalHost(core.home, answer, passphrase)
        return HOSTS.get(name)(core)

    return host
