"""Children as pods beside their root's, made from the manifests that the owner's chart rendered."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import MINUTE, Clock
from automaton.core.errors import AutomatonError
from automaton.core.switch import Control
from automaton.features.children.public import HOSTS, Halt, Host, RpcRequest, SyncRequest
from automaton.plugins.fleet.kubernetes.namespace import ClusterError, Namespace

# Both are set in deploy/chart.
_MANIFESTS = Path("/etc/automaton/child.json")
_PLACEHOLDER = "CHILD-ID"
_SCHEDULING_SECONDS = 2 * MINUTE
_LOOK_SECONDS = 2


class KubernetesHost(Host):
    visit_seconds = 55  # Each visit starts a Python in the child's pod.

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    async def prepare(self, child: str) -> None:
        manifests = _manifests_for(child)
        deadline = self._clock.now() + _SCHEDULING_SECONDS
        async with Namespace.opened() as namespace:
            for manifest in manifests:
                await namespace.create(manifest)
            while True:
                try:
                    (await namespace.run(child, "--version")).checked()
                    return
                except ClusterError:
                    if self._clock.now() > deadline:
                        raise
                await self._clock.sleep(_LOOK_SECONDS)

    async def call(self, child: str, errand: str) -> str:
        async with Namespace.opened() as namespace:
            return (await namespace.run(child, "kin", given=errand)).checked()

    async def start(self, child: str) -> None:
        """From then on its supervisor runs it whenever its switch allows."""
        async with Namespace.opened() as namespace:
            (await namespace.run(child, "supervise", "--start")).checked()

    async def remove(self, child: str) -> None:
        if _MANIFESTS.exists():
            async with Namespace.opened() as namespace:
                await namespace.remove(child)

    async def ask(self, child: str, errand: RpcRequest) -> dict[str, Any]:
        """An errand that moves the switch must also reach a pod that is not running."""
        attempt, ask = partial(super().ask, child, errand), errand.ask
        if not isinstance(ask, Halt | SyncRequest):
            return await attempt()
        if isinstance(ask, SyncRequest) and ask.position is Control.ACTIVE and not ask.release:
            return await attempt()
        async with Namespace.opened() as namespace:
            return await namespace.deliver(child, ask.position, attempt)


def _manifests_for(child: str) -> list[dict[str, Any]]:
    if not _MANIFESTS.exists():
        raise AutomatonError(
            "Only an agent that the Helm chart installed with children.enabled can have children "
            "in Kubernetes. Set that value, or set `lineage.host` to local."
        )
    return list(json.loads(_MANIFESTS.read_text().replace(_PLACEHOLDER, child)))


@HOSTS
def open_host(core: Core) -> KubernetesHost:
    return KubernetesHost(core.clock)
