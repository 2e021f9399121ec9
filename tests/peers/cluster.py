"""A real control plane on loopback: etcd, the API server, and the controllers that make pods."""

import json
import secrets
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from automaton.core.serving import free_port
from tests.support.owner import wait_until

CHART = Path(__file__).parents[2] / "deploy/chart"
CONTROLLERS = "statefulset,garbagecollector,resourcequota,serviceaccount,pvc-protection"


class Cluster:
    def __init__(self, programs, folder):
        self._programs, self.folder = programs, folder
        self._processes = []
        self.port, self._token = free_port(), secrets.token_hex()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = folder / "tls.crt", folder / "tls.key"
        self.kubeconfig = self.kubeconfig_for("admin", self._token)

    def start(self):
        subprocess.run(
            [
                *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
                *("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"),
                *("-keyout", self.key, "-out", self.certificate),
            ],
            check=True,
            capture_output=True,
        )
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (self.folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        self._launch(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=store,
            advertise_client_urls=store,
            listen_peer_urls=peers,
            unsafe_no_fsync="true",
        )
        self._launch(
            "kube-apiserver",
            etcd_servers=store,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            endpoint_reconciler_type="none",
            tls_cert_file=self.certificate,
            tls_private_key_file=self.key,
            token_auth_file=self.folder / "tokens",
            authorization_mode="RBAC",
            service_account_issuer=self.url,
            service_account_key_file=self.key,
            service_account_signing_key_file=self.key,
            service_cluster_ip_range="10.0.0.0/24",
            # Passes a WebSocket on to the node as it is, and not as SPDY.
            feature_gates="TranslateStreamCloseWebsocketRequests=false",
        )
        self.api = httpx.Client(
            base_url=self.url,
            headers={"authorization": f"Bearer {self._token}"},
            verify=ssl.create_default_context(cafile=self.certificate),
            trust_env=False,
            timeout=60,
        )
        wait_until(self._ready, seconds=180)
        self._launch(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            controllers=CONTROLLERS,
            leader_elect="false",
            secure_port=0,
        )

    def kubeconfig_for(self, user, token):
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        file = self.folder / f"{user}.kubeconfig"
        file.touch(mode=0o600)
        file.write_text(json.dumps(config))
        return file

    def attempt(self, program, *words, stdin=""):
        """kubectl or helm, as the cluster's administrator."""
        return subprocess.run(
            [self._programs / program, *map(str, words)],
            env={"HOME": str(self.folder), "KUBECONFIG": str(self.kubeconfig)},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def do(self, program, *words, stdin=""):
        ran = self.attempt(program, *words, stdin=stdin)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _ready(self):
        assert all(each.poll() is None for each in self._processes), f"see {self.folder}/*.log"
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success

    def _launch(self, program, **options):
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        with (self.folder / f"{program}.log").open("w") as log:
            self._processes.append(
                subprocess.Popen([self._programs / program, *words], stdout=log, stderr=log, env={})
            )
