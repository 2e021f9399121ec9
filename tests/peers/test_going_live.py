"""`go-live` with a real agent process behind a real Caddy, and each step broken in turn."""

import hashlib
import os
import re
import ssl
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from automaton.core.serving import free_port
from automaton.features.shop.bodies import MOST_BODY_BYTES
from tests.support.going_live import Report
from tests.support.market import Buyer, answers, asked_in
from tests.support.owner import SharedClock, wait_until
from tests.support.practice import RunningNetwork

pytestmark = pytest.mark.peer
# So that Caddy opens one port, on loopback, and leaves the machine's trust store alone.
OPTIONS = """{
admin off
skip_install_trust
default_bind 127.0.0.1
auto_https disable_redirects
}
"""
DIGEST = ("--description", "Gives a SHA-256.", "--price", "0.02", "--command", "sha256sum")


class Caddy:
    def __init__(self, program, folder):
        self.program, self.folder, self.port = program, folder, free_port()
        self.url = f"https://localhost:{self.port}"
        self.root = folder / "caddy/pki/authorities/local/root.crt"

    @contextmanager
    def serving(self, printed, more=""):
        """Runs the printed Caddyfile under this machine's name, with its own certificate."""
        site = re.sub(r"^\S+ \{", f"localhost:{self.port} {{\ntls internal\n{more}", printed)
        (self.folder / "Caddyfile").write_text(OPTIONS + site)
        places = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(self.folder))
        command = [self.program, "run", "--config", "Caddyfile"]
        with subprocess.Popen(command, cwd=self.folder, env=places) as process:
            try:
                wait_until(lambda: answers(self.url))
                yield
            finally:
                process.kill()


def test_it_runs_to_the_end_behind_caddy_and_names_each_cause(
    owner, peer, tmp_path, monkeypatch, closing
):
    def go_live(*more):
        return Report(owner.attempt("go-live", "--json", *more))

    @contextmanager
    def setting(key, value):
        before = owner.do("config", "get", key).strip()
        owner.do("config", "set", key, value)
        yield
        owner.do("config", "set", key, before)

    caddy, nowhere = Caddy(peer("bin/caddy"), tmp_path), f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("PATH", f"{caddy.program.parent}:{os.environ['PATH']}")
    owner.use_real_time()
    chain = closing(RunningNetwork(SharedClock(owner), instant=True))
    owner.join(chain, "0")
    with setting("network", "none"):
        go_live().stops_at("network", "config set network practice")

    start = go_live()
    assert start.remaining == ["services", "address", "agent"]
    assert "caddy run --config Caddyfile" in start.says("address")
    printed = start.steps["address"]["files"]["Caddyfile"]
    owner.do("services", "publish", "digest", *DIGEST)
    (owner.workspace / "dot.gif").write_bytes(b"GIF89a\1\0\1\0\0\0\0;")
    as_a_file = ("--input-type", "image/*", "--example-file", owner.workspace / "dot.gif")
    owner.do("services", "publish", "echo", *DIGEST[:-1], "grep -a GIF89a", *as_a_file)
    as_json = ("--input-type", "application/json", "--example", '{"n": 1}')
    owner.do("services", "publish", "json", *DIGEST[:-1], "cat", *as_json)
    owner.set(shop__public_url=caddy.url)
    assert "does not answer" in go_live().says("reachability")
    with caddy.serving(printed):
        assert "certificate" in go_live().says("reachability")
        monkeypatch.setenv("SSL_CERT_FILE", str(caddy.root))
        go_live().stops_at("agent", "automaton run")
    owner.start("run", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: answers(f"http://127.0.0.1:{owner.json('config', 'get', 'shop.port')}"))

    with caddy.serving(re.sub(r"127\.0\.0\.1:\d+", nowhere, printed)):
        go_live("--yes").stops_at("reachability", "HTTP 502")
    with caddy.serving(printed, "respond /services/echo 403"):
        go_live("--yes").stops_at("validation", "echo (returns_402: Expected 402 to POST, got 403")

    with caddy.serving(printed):
        key = owner.home / "private/keys/practice.json"
        key.rename(tmp_path / "key")
        go_live("--yes").stops_at("backup", "key is missing")
        (tmp_path / "key").rename(key)
        for name, value, step, cause in (
            ("chain.rpc_url", nowhere, "node", "cannot be read from the node"),
            ("chain.facilitator_url", nowhere, "facilitator", "does not answer"),
            ("market.url", "https://facilitator.payai.network", "index", "only what its own"),
            ("market.url", nowhere, "validation", "The market cannot be read"),
        ):
            with setting(name, value):
                go_live("--yes").stops_at(step, cause)
        owner.do("pause")
        go_live("--yes").stops_at("agent", "automaton resume")
        owner.do("resume")
        go_live().stops_at("payment", "Pay $0.06 of play money")
        assert (owner.json("orders"), chain.bazaar.page()[1]) == ([], 0)

    with caddy.serving(printed, "@paid header Payment-Signature *\nrespond @paid 403"):
        terminal = owner.on_a_terminal("go-live")
        terminal.read_until("can be found by anyone? [y/N]")
        terminal.type("y")
        assert "digest answered the payment with HTTP 403" in terminal.read_until("Still to do")

    with caddy.serving(printed):
        chain.bazaar.indexing_seconds = 12
        go_live().stops_at("listing", "does not show digest, echo, json yet")
        wait_until(lambda: chain.bazaar.page()[1] == 3)
        assert "done   listing: The index shows digest, echo, json at" in owner.do("go-live")
        wait_until(lambda: [o["status"] for o in owner.json("orders")] == ["delivered"] * 3)
        assert (owner.json("report")["revenue"], str(chain.balance(owner.address))) == (
            "0.000000",
            "0.060000",
        )

        body, buyer = os.urandom(MOST_BODY_BYTES), Buyer(chain, SharedClock(owner))
        trusted = ssl.create_default_context(cafile=caddy.root)
        with httpx.Client(verify=trusted, trust_env=False, timeout=90) as http:
            url = f"{caddy.url}/services/digest"
            header = buyer.sign(asked_in(http.post(url, content=body)))
            reply = http.post(url, content=body, headers=header)
        assert reply.text.split()[0] == hashlib.sha256(body).hexdigest()
        wait_until(lambda: owner.json("report")["revenue"] == "0.020000")
