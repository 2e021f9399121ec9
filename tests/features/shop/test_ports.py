"""The agent's own servers: approved, kept alive, and reached only through the front door."""

import asyncio
import socket
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager

import psutil
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.core.http import Http, HttpRequest
from automaton.core.serving import free_port, listen, serving, url_of
from automaton.features.shop import ports, reverse_proxy
from automaton.features.shop.ports import ExposedPorts, Servers
from automaton.features.shop.reverse_proxy import ReverseProxy
from automaton.runtime.scheduler import Scheduler
from automaton.sandbox.output_log import MOST_LOG_BYTES
from automaton.sandbox.shell import Shell
from tests.sandbox.test_network import shell_of, until
from tests.sandbox.test_sandbox import needs
from tests.support.owner import wait_until

pytestmark = needs("python3")
SERVER = """
import os, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/crash":
            os._exit(1)
        time.sleep(60 if self.path == "/slow" else 0)
        self.send_response(201)
        self.send_header("Set-Cookie", "planted=1")
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['cookie']} ".encode() + body)
        self.wfile.write(b"x" * 9_000_000 if self.path == "/huge" else b"")

    do_CONNECT = do_POST

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def ada(owner, monkeypatch):
    monkeypatch.setattr(ports, "TEND_SECONDS", 0.02)
    monkeypatch.setattr(ports, "RESTART_SECONDS", (0.01, 0.02))
    shell_of(owner, "bubblewrap", "inner.test")
    (owner.workspace / "server.py").write_text(SERVER)
    owner.mark = uuid.uuid4().hex
    owner.settle()
    return owner


def expose(ada, port, command=None):
    ada.use("expose_port", port=port, command=command or f"python3 server.py {port} {ada.mark}")
    [request] = ada.json("approvals")
    ada.do("approve", request["id"])
    ada.settle()


def core_of(ada):
    return Core(Home.at(ada.home))


def alive(ada):
    every = psutil.process_iter(["cmdline"])
    return {each.pid for each in every if ada.mark in (each.info["cmdline"] or [])}


@asynccontextmanager
async def front_door(ada):
    """Yields a function that posts to a path under /ports."""
    core, listener, http = core_of(ada), listen(0), Http()
    servers, url = Servers(core, Shell(core)), url_of(listener)

    def post(path, body=b"", method="POST"):
        return http.send(HttpRequest(method, f"{url}/ports/{path}", body, {"cookie": "owner=1"}))

    tending = asyncio.create_task(servers.poll())
    try:
        async with serving(Starlette(routes=[Mount("/ports", ReverseProxy(servers))]), listener):
            yield post
    finally:
        tending.cancel()
        await asyncio.wait([tending])


async def until_up(post, port):
    async with asyncio.timeout(30):
        while (await post(f"{port}/")).status != 201:
            await asyncio.sleep(0.05)


def test_a_port_needs_approval_of_its_exact_command_and_three_is_the_most(ada):
    exposures = ExposedPorts(core_of(ada))
    assert "needs the owner's approval" in ada.use("expose_port", port=8000, command="serve")
    [request] = ada.json("approvals")
    assert request["terms"] == {"port": "8000", "command": "serve"}
    ada.do("deny", request["id"])
    ada.settle()
    assert exposures.all() == []

    for port in (8001, 8002, 8003):
        expose(ada, port, "serve")
    assert "At most 3" in ada.use("expose_port", port=8004, command="serve")
    assert "approval" in ada.use("expose_port", port=8001, command="another")
    assert "one line" in ada.use("expose_port", port=8001, command="serve #\nanother")
    assert "sandbox's own" in ada.use("expose_port", port=61080, command="serve")
    assert ada.use("remove_port", port=8002) == "Port 8002 is closed."
    assert "Exposed: 8001, 8003" in ada.use("remove_port", port=8002)
    assert [each.command for each in exposures.all()] == ["serve", "serve"]

    ada.set(sandbox__network="none")
    assert "sandbox.network is none" in ada.use("expose_port", port=8002, command="serve")


def test_sandlock_refuses_and_names_bubblewrap(owner):
    shell_of(owner, "sandlock", "inner.test")
    assert "needs bubblewrap" in owner.use("expose_port", port=8000, command="serve")
    assert owner.json("approvals") == []


def test_the_door_leads_to_the_server_within_bounds_and_nowhere_else(ada, sites, monkeypatch):
    shadowed, unexposed = sites(), sites()
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        expose(ada, port)
        expose(ada, shadowed.port, "sleep 60")

        async def scene():
            async with front_door(ada) as post:
                await until_up(post, port)
                reply = await post(f"{port}/a%2Fb?c=d", b"body")
                assert reply.text == "/a%2Fb?c=d None body" and "set-cookie" not in reply.headers
                assert reply.headers["content-security-policy"].startswith("sandbox")
                with pytest.raises(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", port))
                assert (await post(f"{shadowed.port}/")).status == 502
                assert (await post(f"{unexposed.port}/")).status == 404
                assert (await post("x/")).status == 404
                assert (await post(f"{port}/", b"x" * (2**20 + 1))).status == 413
                assert (await post(f"{port}/huge")).status == 502
                monkeypatch.setattr(reverse_proxy, "MOST_SECONDS", 5)
                assert (await post(f"{port}/", method="CONNECT")).status == 502
                monkeypatch.setattr(reverse_proxy, "MOST_SECONDS", 0.1)
                assert (await post(f"{port}/slow")).status == 504
                monkeypatch.setattr(reverse_proxy, "MOST_AT_ONCE", 0)
                assert (await post(f"{port}/")).status == 503

        asyncio.run(scene())
    assert shadowed.requests == unexposed.requests == []
    wait_until(lambda: not alive(ada))


def test_a_server_comes_back_until_it_is_paused_or_removed(ada):
    expose(ada, 8000)

    async def scene():
        async with front_door(ada) as post:
            await until_up(post, 8000)
            assert (await post("8000/crash")).status == 502
            await until_up(post, 8000)

            ada.do("pause")
            assert (await post("8000/")).status == 404
            await until(lambda: not alive(ada))
            ada.do("resume")
            await until_up(post, 8000)

            before = alive(ada)
            ada.set(sandbox__network="other.test")
            await until(lambda: not before & alive(ada))
            await until_up(post, 8000)

            ExposedPorts(core_of(ada)).remove(8000)
            assert (await post("8000/")).status == 404
            await until(lambda: not alive(ada))

    asyncio.run(scene())


def test_a_sleeping_agent_starts_a_server_when_it_is_approved(ada):
    ada.set(shop__port=free_port())
    ada.use("expose_port", port=8000, command=f"python3 server.py 8000 {ada.mark}")
    core = core_of(ada)

    async def scene(wake_pipe):
        agent = Scheduler(core)
        living = asyncio.create_task(agent.obey(agent.live(), wake_pipe))
        await asyncio.sleep(0.1)
        ada.do("approve", ada.json("approvals")[0]["id"])
        await until(lambda: alive(ada))
        living.cancel()
        await asyncio.wait([living])

    with core.process.claim() as wake_pipe:
        asyncio.run(scene(wake_pipe))


def test_a_failing_server_is_given_up_with_a_bounded_log(ada):
    expose(ada, 8000, "echo >>starts; seq 20000; exit 3")
    database = core_of(ada).database

    async def scene():
        async with front_door(ada):
            await until(lambda: database.row("SELECT 1 FROM inbox WHERE text LIKE '%keeps end%'"))

    asyncio.run(scene())
    log = (ada.workspace / ".ports/8000.log").read_text()
    assert log.endswith("20000\n[ended: exit 3]\n") and len(log) == MOST_LOG_BYTES
    assert (ada.workspace / "starts").read_text() == "\n" * 3


RUNTIME = """
import asyncio, pathlib, sys
from automaton.core.base import Core, Home
from automaton.features.shop.ports import Servers, Shell
core = Core(Home.at(pathlib.Path(sys.argv[1])))
asyncio.run(Servers(core, Shell(core)).poll())
"""


def test_a_stored_server_starts_with_the_runtime_and_dies_with_it(ada, tmp_path):
    expose(ada, 8000)
    # Killed, it cannot remove the server's scratch folder.
    command, environment = [sys.executable, "-c", RUNTIME, ada.home], {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment) as runtime:
        try:
            wait_until(lambda: alive(ada))
            family = psutil.Process(runtime.pid).children(recursive=True)
        finally:
            runtime.kill()
    wait_until(lambda: not alive(ada))
    wait_until(lambda: not any(map(is_working, family)))


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
