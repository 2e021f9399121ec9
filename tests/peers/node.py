"""Stands in for a scheduler and a node: it runs each pod's real command as a local process.

bubblewrap gives that process the pod's user, volumes and read-only root, and no user namespaces.
This checkout takes the image's place. Pods share the host's loopback, each with an address of its
own there. Resource limits and NetworkPolicies are not enforced.
"""

import base64
import json
import random
import re
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import psutil
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from automaton.core.home import write_atomically

PROJECT = Path(__file__).parents[2]
DOCKERFILE = (PROJECT / "Dockerfile").read_text()
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])
IMAGE_VARIABLES = dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE.split("FROM")[-1], re.MULTILINE))
STDIN, STDOUT, STDERR, RESULT, CLOSE = (bytes([number]) for number in (0, 1, 2, 3, 255))
MERGE = {"content-type": "application/merge-patch+json"}


class Container:
    def __init__(self, node, pod):
        self._node, self._pod = node, pod
        [self._spec] = pod["spec"]["containers"]
        self.folder = node.folder / pod["metadata"]["uid"]
        self.address = "127." + ".".join(str(random.randint(1, 254)) for _ in range(3))
        self.starts = 0
        self._volumes = {each["name"]: self._provide(each) for each in pod["spec"]["volumes"]}
        self.follow_config_maps()
        self._environment = self._variables()
        self.start()

    def start(self):
        expand = lambda word: re.sub(r"\$\((\w+)\)", lambda m: self._environment[m[1]], word)  # noqa: E731
        words = [*ENTRYPOINT[ENTRYPOINT.index("--") + 1 :], *map(expand, self._spec["args"])]
        with (self.folder / "log").open("a") as log:
            self.process = self.execute(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.starts += 1

    def execute(self, words, **streams):
        user = self._pod["spec"]["securityContext"]
        system = [Path(top) for top in ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys")]
        image = [PROJECT / "src", Path(sys.prefix), Path(sys.base_prefix)]
        walls = ["bwrap", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
        walls += ["--uid", str(user["runAsUser"]), "--gid", str(user["runAsGroup"])]
        walls += ["--dev", "/dev", "--bind", "/proc", "/proc"]
        for path in (*system, *Path("/etc").iterdir()):
            walls += ["--ro-bind-try", path, path]
        for mount in self._spec["volumeMounts"]:
            way = "--ro-bind" if mount.get("readOnly") else "--bind"
            walls += [way, self._volumes[mount["name"]], mount["mountPath"]]
        for path in image:
            walls += ["--ro-bind", path, path]
        walls += ["--remount-ro", "/", "--chdir", "/data", "--"]
        return subprocess.Popen([*walls, *words], env=self._environment, **streams)

    def passes(self, probe):
        where = self._spec[probe]["httpGet"]
        [port] = (p["containerPort"] for p in self._spec["ports"] if p["name"] == where["port"])
        with suppress(httpx.TransportError):
            return self._node.http.get(f"http://{self.address}:{port}{where['path']}").is_success
        return False

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def follow_config_maps(self):
        for volume in self._pod["spec"]["volumes"]:
            if "configMap" in volume:
                folder = self._volumes[volume["name"]]
                data = self._get("configmaps", volume["configMap"]["name"]).get("data")
                for name, text in (data or {}).items():
                    write_atomically(folder / name, text)
                for file in folder.iterdir():
                    if data and file.name not in data:
                        file.unlink()

    def end(self, *, gently):
        with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
            walls = psutil.Process(self.process.pid)
            inside = walls.children(recursive=True)
            if gently and inside:
                walls.children()[0].terminate()
                self.process.wait(30)
            for process in inside:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.kill()
        self.process.wait()

    def _provide(self, volume):
        claim = volume.get("persistentVolumeClaim")
        if claim:
            uid = self._get("persistentvolumeclaims", claim["claimName"])["metadata"]["uid"]
        folder = self._node.folder / "claims" / uid if claim else self.folder / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        if "projected" in volume:
            account = f"serviceaccounts/{self._pod['spec']['serviceAccountName']}/token"
            issued = self._node.api.post(f"{self._node.path}/{account}", json={"spec": {}}).json()
            (folder / "token").write_text(issued["status"]["token"])
            (folder / "namespace").write_text(self._pod["metadata"]["namespace"])
            shutil.copy(self._node.cluster.certificate, folder / "ca.crt")
        return folder

    def _variables(self):
        labels = self._pod["metadata"]["labels"]
        fields = {f"metadata.labels['{key}']": value for key, value in labels.items()}
        fields["status.podIP"] = self.address
        variables = IMAGE_VARIABLES | {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": "/data",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self._node.cluster.port),
        }
        for source in self._spec.get("envFrom", ()):
            variables |= self._secret(source["secretRef"]["name"])
        for each in self._spec["env"]:
            match each["valueFrom"]:
                case {"fieldRef": {"fieldPath": path}}:
                    variables[each["name"]] = fields[path]
                case {"secretKeyRef": {"name": name, "key": key}}:
                    variables[each["name"]] = self._secret(name)[key]
        return variables

    def _secret(self, name):
        data = self._get("secrets", name).get("data", {})
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def _get(self, kind, name):
        return self._node.api.get(f"{self._node.path}/{kind}/{name}").json()


class Node:
    """Runs the pods of one namespace. While it is `full`, new ones stay Pending."""

    def __init__(self, cluster, namespace, folder):
        self.cluster, self.api, self.folder = cluster, cluster.api, folder
        self._name, self.path = namespace, f"/api/v1/namespaces/{namespace}"
        self.http = httpx.Client(trust_env=False, verify=False, timeout=10)
        self.full = False
        self.containers = {}
        """By the name of their pod."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cluster.certificate, cluster.key)
        self._kubelet = serve(
            self._exec, "127.0.0.1", 0, ssl=tls, subprotocols=["v5.channel.k8s.io"]
        )
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._kubelet.socket.getsockname()[1]}},
        }
        node = {"metadata": {"name": self._name}, "status": status}
        self.api.post("/api/v1/nodes", json=node).raise_for_status()
        self._closing = threading.Event()
        self._keeper = threading.Thread(target=self._keep_pods, daemon=True)
        self._keeper.start()
        threading.Thread(target=self._kubelet.serve_forever, daemon=True).start()

    def close(self):
        self._closing.set()
        self._keeper.join()
        self._kubelet.shutdown()
        for name, container in self.containers.items():
            print(f"--- {name}\n{container.log}")
            container.end(gently=False)

    def _keep_pods(self):
        while not self._closing.wait(0.3):
            for pod in self.api.get(f"{self.path}/pods").json()["items"]:
                self._keep(pod, pod["metadata"]["name"])

    def _keep(self, pod, name):
        url, container = f"{self.path}/pods/{name}", self.containers.get(name)
        if "deletionTimestamp" in pod["metadata"]:
            if container:
                self.containers.pop(name).end(gently=True)
            self.api.delete(url, params={"gracePeriodSeconds": 0})
        elif "nodeName" not in pod["spec"]:
            if not self.full:
                binding = {"metadata": {"name": name}, "target": {"name": self._name}}
                self.api.post(f"{url}/binding", json=binding)
        elif container is None:
            self.containers[name] = Container(self, pod)
        else:
            container.follow_config_maps()
            if container.process.poll() is not None:
                container.start()
            ready = {"type": "Ready", "status": str(container.passes("readinessProbe"))}
            status = {"phase": "Running", "conditions": [ready]}
            self.api.patch(f"{url}/status", json={"status": status}, headers=MERGE)

    def _exec(self, connection):
        """The kubelet's side of `kubectl exec`."""
        url = urlsplit(connection.request.path)
        query, container = parse_qs(url.query), self.containers.get(url.path.split("/")[3])
        if container is None:
            failure = {"status": "Failure", "message": "container not found"}
            return connection.send(RESULT + json.dumps(failure).encode())
        given = b""
        while "input" in query and (message := connection.recv()) != CLOSE + STDIN:
            given += message[1:]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = container.execute(query["command"], **pipes)
        out, err = process.communicate(given)
        causes = [{"reason": "ExitCode", "message": str(process.returncode)}]
        failure = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}
        result = json.dumps(failure if process.returncode else {"status": "Success"}).encode()
        with suppress(ConnectionClosed):
            for message in (STDOUT + out, STDERR + err, RESULT + result):
                connection.send(message)
