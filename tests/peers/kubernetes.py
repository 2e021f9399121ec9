"""Drives a namespace as its owner does: with helm, kubectl and `automaton fleet`."""

import json
import secrets

import pytest

from automaton.core.serving import free_port
from tests.peers.cluster import CHART, Cluster
from tests.peers.node import Node
from tests.support.owner import wait_until

PATIENCE = 240


class Space:
    def __init__(self, cluster, provider, folder):
        self.cluster, self._provider = cluster, provider
        self.name = f"agents-{secrets.token_hex(3)}"
        cluster.do("kubectl", "create", "namespace", self.name)
        self.demand("baseline")
        self.node = Node(cluster, self.name, folder)
        self._ports = {}

    def demand(self, standard):
        label = f"pod-security.kubernetes.io/enforce={standard}"
        self.cluster.do("kubectl", "label", "--overwrite", "namespace", self.name, label)

    def install(self, release, *options, agent=(), **values):
        """Or upgrade."""
        values = {
            "image": {"repository": "automaton"},
            "agent": {"genesis": "Be useful.", "baseUrl": self._provider.url, **dict(agent)},
            "shop": {"host": "127.0.0.1", "port": self._ports.setdefault(release, free_port())},
        } | values
        words = ("upgrade", "--install", release, CHART, "-n", self.name, "--values=-", *options)
        self.cluster.do("helm", *words, stdin=json.dumps(values))

    def kubectl(self, *words):
        return self.cluster.do("kubectl", "-n", self.name, *words)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def names(self, kind):
        return [each["metadata"]["name"] for each in self.get(kind)["items"]]

    def attempt(self, agent, *words):
        words = ("-n", self.name, "exec", f"{agent}-0", "--", "automaton", *words)
        return self.cluster.attempt("kubectl", *words)

    def do(self, agent, *words):
        ran = self.attempt(agent, *words)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def json(self, agent, *words):
        return json.loads(self.do(agent, *words, "--json"))

    def await_log(self, agent, text, times=1):
        """Returns the container."""

        def logged():
            container = self.node.containers.get(f"{agent}-0")
            return container and container.log.count(text) >= times and container

        return wait_until(logged, PATIENCE)

    def reschedule(self, agent):
        """Returns when there is a new pod, which need not have a node."""
        self.kubectl("delete", "pod", f"{agent}-0", "--wait=false")
        self.await_replacement(agent, self.node.containers[f"{agent}-0"])

    def await_replacement(self, agent, old):
        def replaced():
            pod = self.cluster.api.get(f"{self.node.path}/pods/{agent}-0")
            return pod.is_success and pod.json()["metadata"]["uid"] != old.folder.name

        wait_until(replaced, PATIENCE)


@pytest.fixture(scope="session")
def cluster(peer, tmp_path_factory):
    cluster = Cluster(peer("bin/helm").parent, tmp_path_factory.mktemp("cluster"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def space(cluster, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    # In a pod, the client would prefer that pod's own cluster to this one.
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    space = Space(cluster, provider, tmp_path / "node")
    yield space
    space.node.close()
