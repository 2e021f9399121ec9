"""The hosts that `lineage.host` can name."""

from functools import cache, partial

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.lineage.hosts import Host, Hosts
from automaton.lineage.local import LOCAL, LocalHost
from automaton.owner import steward


def hosts_of(core: Core, passphrase: str | None = None) -> Hosts:
    """`core` is the root's. A host's libraries load only when a child lives there."""

    @cache
    def host(name: str) -> Host:
        if name == LOCAL:
            answer = partial(steward.answer, passphrase=passphrase, clock=core.clock)
            return LocalHost(core.home, answer, passphrase)
        if name == "kubernetes":
            from automaton.kubernetes.host import KubernetesHost

            return KubernetesHost(core.clock)
        if name == "conway":
            from automaton.conway.host import ConwayHost
            from automaton.owner.conway import open_conway

            return ConwayHost(open_conway(core))
        raise AutomatonError(f"This installation cannot reach the host {name}.")

    return host
