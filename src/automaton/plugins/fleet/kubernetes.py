"""Reaches the agents of a namespace through the API server alone, and hosts children there.

A command runs in a pod as `kubectl exec` would run it. So no pod listens for orders, and the
cluster's own RBAC, encryption and audit log cover them. Only those who use this load it.
"""

import asyncio
import io
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any, TypeVar

import httpx2
from httpx2.websockets import HTTPXWSException, WebSocketUpgradeError

from automaton.core.base import Core
from automaton.core.clock import MINUTE, Clock
from automaton.core.errors import AutomatonError
from automaton.core.proxies import proxy_for
from automaton.core.switch import Control
from automaton.core.text import excerpt
from automaton.features.children.public import HOSTS, Halt, Host, RpcRequest, SyncRequest

try:
    import yaml
    from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig, codecs
    from lightkube.core.resource import NamespacedResource
    from lightkube.resources.apps_v1 import StatefulSet
    from lightkube.resources.core_v1 import ConfigMap, PersistentVolumeClaim
    from lightkube.types import PatchType
except ModuleNotFoundError:
    raise AutomatonError(
        "Kubernetes needs an extra. Install automaton again with it: "
        "`uv tool install '.[kubernetes]'`."
    ) from None

Reply = TypeVar("Reply")
_AGENTS = {"app.kubernetes.io/name": "automaton"}
_COMMAND_SECONDS = 120
_MOST_OUTPUT_BYTES = 4 * 2**20
# Both are set in deploy/chart.
_MANIFESTS = Path("/etc/automaton/child.json")
_PLACEHOLDER = "CHILD-ID"
_SCHEDULING_SECONDS = 2 * MINUTE
_LOOK_SECONDS = 2
_NOT_RUNNING = "Its pod is not running, or its node does not answer. See `kubectl describe pod`."
_EXEC_REFUSALS = {
    401: "Kubernetes does not accept the credentials.",
    403: "Kubernetes forbids it: `get` and `create` on pods/exec are needed.",
    404: "It has no pod. `kubectl describe statefulset` says why, such as a full quota.",
}


class ClusterError(AutomatonError):
    """Reports a request that may or may not have had its effect."""


class Namespace:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self.name: str = client.namespace

    @classmethod
    @asynccontextmanager
    async def opened(
        cls, name: str | None = None, context: str | None = None
    ) -> AsyncIterator["Namespace"]:
        """Connect as the pod's service account, else by KUBECONFIG or ~/.kube/config."""
        try:
            config = KubeConfig.from_env().get(context)
            server = httpx2.URL(config.cluster.server if config else "")
            proxy = proxy_for(server.scheme, server.host, server.port)
            # Left to the environment, httpx would send loopback to the proxy too.
            client = AsyncClient(
                config,
                name,
                field_manager="automaton",
                trust_env=proxy is not None,
                proxy=proxy.url if proxy else None,
            )
        except (
            ConfigError,
            OSError,
            httpx2.InvalidURL,
            yaml.YAMLError,
            KeyError,
            AttributeError,
            TypeError,
        ) as error:
            raise ClusterError(
                f"The Kubernetes configuration cannot be used: {excerpt(str(error), 200)}. "
                "Name one file in KUBECONFIG, and a context that it has."
            ) from None
        try:
            yield cls(client)
        finally:
            await client.close()

    async def agents(self) -> list[str]:
        """List them by their StatefulSets, so that one without a pod is not overlooked."""
        async with _explained():
            found = self._client.list(StatefulSet, labels=dict(_AGENTS), chunk_size=500)
            return [str(each.metadata.name) async for each in found if each.metadata]

    async def run(self, agent: str, *words: str, stdin: str = "") -> str:
        """Run `automaton WORDS` in the agent's pod, and return its output or raise its error."""
        out, err = _Output(), _Output()
        async with _explained():
            done = await self._client.exec(
                f"{agent}-0",
                container="agent",
                command=["automaton", *words],
                stdin=stdin,
                stdout=out,
                stderr=err,
            )
        if status := done.exit_code:
            raise AutomatonError(excerpt(err.text, 600) or f"It ended with status {status}.")
        return out.text

    async def deliver(
        self, agent: str, control: Control, attempt: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Make the `attempt` to move the agent's switch. If it fails, the order waits for the pod.

        Only then, since an order reaches a running pod up to a minute late, and would undo a
        `resume` that came in between.
        """
        if control is Control.ACTIVE:
            reply = await attempt()
            await self._write_orders(agent, {Control.PAUSED: None, Control.STOPPED: None})
            return reply
        try:
            return await attempt()
        except AutomatonError as error:
            await self._write_orders(agent, {control: token_hex(8)})
            raise ClusterError(
                f"{error} An order waits for it, so it will be {control} before it starts again."
            ) from None

    async def create(self, manifest: dict[str, Any]) -> None:
        """Create an object, unless it is already there."""
        async with _explained(harmless=409):
            await self._client.create(codecs.from_dict(manifest))

    async def remove(self, agent: str) -> None:
        """Delete an agent with its volume, and so with its key."""
        parts: list[tuple[type[NamespacedResource], str]] = [
            (StatefulSet, agent),
            (ConfigMap, agent),
            (PersistentVolumeClaim, f"data-{agent}-0"),
        ]
        for kind, name in parts:
            async with _explained(harmless=404):
                await self._client.delete(kind, name)

    async def _write_orders(self, agent: str, orders: Mapping[Control, str | None]) -> None:
        async with _explained():
            await self._client.patch(ConfigMap, agent, {"data": orders}, patch_type=PatchType.MERGE)


class _Output(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() > _MOST_OUTPUT_BYTES:
            raise ClusterError(f"The pod's answer is over {_MOST_OUTPUT_BYTES // 2**20} MB.")
        return super().write(data)

    @property
    def text(self) -> str:
        return self.getvalue().decode(errors="replace")


@asynccontextmanager
async def _explained(harmless: int = 0) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_COMMAND_SECONDS):
            yield
    except ApiError as error:
        if error.status.code != harmless:
            raise ClusterError(f"Kubernetes says: {excerpt(str(error), 400)}.") from None
    except WebSocketUpgradeError as error:
        code = error.response.status_code
        raise ClusterError(_EXEC_REFUSALS.get(code, _NOT_RUNNING)) from None
    except TimeoutError:
        raise ClusterError(f"Kubernetes did not answer in {_COMMAND_SECONDS} s.") from None
    except (httpx2.HTTPError, HTTPXWSException, ConfigError, OSError, ExceptionGroup) as error:
        raise ClusterError(f"No answer from Kubernetes: {excerpt(repr(error), 200)}.") from None


class KubernetesHost(Host):
    """Runs children as pods beside their root's, from the manifests that the chart rendered."""

    sync_seconds = 55  # Each sync starts a Python in the child's pod.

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
                    await namespace.run(child, "--version")
                    return
                except ClusterError:
                    if self._clock.now() > deadline:
                        raise
                await self._clock.sleep(_LOOK_SECONDS)

    async def call(self, child: str, request: str, /) -> str:
        async with Namespace.opened() as namespace:
            return await namespace.run(child, "kin", stdin=request)

    async def start(self, child: str) -> None:
        """Let its supervisor run it from now on, whenever its switch allows."""
        async with Namespace.opened() as namespace:
            await namespace.run(child, "supervise", "--start")

    async def remove(self, child: str) -> None:
        if _MANIFESTS.exists():
            async with Namespace.opened() as namespace:
                await namespace.remove(child)

    async def ask(self, child: str, request: RpcRequest, /) -> dict[str, Any]:
        """Send a request. One that moves the switch must also reach a pod that is not running."""
        attempt, ask = partial(super().ask, child, request), request.ask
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
