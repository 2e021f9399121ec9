"""A command's way out: HTTP and HTTPS through the proxy, the same on every back end."""

import asyncio
import socket
import ssl
import subprocess
import uuid
from base64 import b64encode
from pathlib import Path

import psutil
import pytest

from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.home import Home
from automaton.sandbox import bubblewrap, proxy
from automaton.sandbox.host_backends import HostLink
from automaton.sandbox.shell import Shell
from tests.sandbox.test_sandbox import needs, require_backend
from tests.support.sites import PUBLIC

pytestmark = [needs("curl"), needs("python3"), pytest.mark.usefixtures("names")]
on_every_backend = pytest.mark.parametrize("backend", ["bubblewrap", "sandlock"])


def shell_of(owner, backend, network):
    require_backend(backend)
    owner.init().set(sandbox__backend=backend, sandbox__network=network)
    return Shell(Core(Home.at(owner.home)))


def run(shell, command, **options):
    return asyncio.run(shell.run(command, 30, **options)).report


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


@on_every_backend
def test_the_setting_decides_what_the_next_command_reaches(owner, backend, site, sites, tmp_path):
    shell, outer = shell_of(owner, backend, "public"), sites(PUBLIC)
    both = f"curl -s outer.test:{outer.port} inner.test:{site.port}"
    private = "inner.test is a private or loopback address, which the owner has not listed."
    assert run(shell, both) == f"hello\n{private}\n\n[network: {private}]"
    assert private in run(shell, f"curl -s https://inner.test:{site.port}")
    run(shell, f"curl -sL outer.test:{outer.port}/redirect?http://inner.test:{site.port}/")
    assert site.requests == []

    owner.set(sandbox__network="inner.test")
    (tmp_path / "apart").mkdir()
    assert run(shell.apart(tmp_path / "apart"), both).startswith(
        "outer.test is not among the hosts that the owner allows.\nhello\n"
    )

    owner.set(sandbox__network="none")
    assert run(shell, f"env | grep -i _proxy; curl -s 127.0.0.1:{site.port}") == "[exit 7]\n"
    assert (len(outer.requests), len(site.requests)) == (2, 1)


@on_every_backend
def test_https_uploads_and_downloads_go_through(owner, backend, site, sites):
    shell = shell_of(owner, backend, "localhost")
    key, certificate = owner.home / "key.pem", owner.workspace / "site.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout"
    subprocess.run([*make.split(), key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = f"https://localhost:{sites(tls=tls).port}"
    script = f"""head -c 3000000 /dev/urandom >big
        for url in {secure} http://localhost:{site.port}; do
            curl -sS --cacert site.pem --data-binary @big $url/echo | cmp - big && echo same
        done
        curl -s {secure}; echo untrusted: $?
        SSL_CERT_FILE=site.pem python3 -c 'import urllib.request as web
print(web.urlopen("{secure}").read())'"""
    assert run(shell, script) == "same\nsame\nuntrusted: 60\nb'hello\\n'\n"
    assert [name for name in site.requests[0] if name.lower().startswith("proxy")] == []


@on_every_backend
@pytest.mark.skipif(not Path("/etc/ssl/certs").is_dir(), reason="no certificates here")
def test_the_systems_certificates_are_found(owner, backend):
    count = "import ssl; print(len(ssl.create_default_context().get_ca_certs()) > 0)"
    assert run(shell_of(owner, backend, "localhost"), f"python3 -c '{count}'") == "True\n"


AROUND_THE_PROXY = """python3 - <<'END'
import os, socket
open("port", "w").write(os.environ["http_proxy"].rpartition(":")[2] + "\\n")
while not os.path.exists("go"):
    os.system("sleep 0.02")
for target in (("127.0.0.1", {port}), ("127.0.0.2", int(open("port").read()))):
    for way in ("connect", "sendto", "sendmsg"):
        try:
            client = socket.socket()
            if way == "connect":
                client.connect(target)
            elif way == "sendto":
                client.sendto(b"x", socket.MSG_FASTOPEN, target)
            else:
                client.sendmsg([b"x"], [], socket.MSG_FASTOPEN, target)
            print("reached", target, way)
        except OSError:
            pass
print("tried")
END"""


@on_every_backend
def test_even_a_listed_host_is_reached_only_through_the_proxy(owner, backend, site, sites):
    shell, told = shell_of(owner, backend, "127.0.0.1"), owner.workspace / "port"

    async def scene():
        running = asyncio.create_task(shell.run(AROUND_THE_PROXY.format(port=site.port), 30))
        await until(lambda: told.exists() and told.read_text())
        # Landlock alone would allow the proxy's port number at any address.
        with socket.create_server((PUBLIC, int(told.read_text()))):
            (owner.workspace / "go").touch()
            return (await running).report

    assert asyncio.run(scene()) == "tried\n"


def test_under_sandlock_a_command_opens_no_port_of_the_hosts(owner):
    script = """python3 - <<'END'
import socket
for attempt in (lambda tcp: tcp.bind(("127.0.0.1", 0)), lambda tcp: tcp.listen()):
    try:
        attempt(socket.socket())
    except PermissionError:
        print("refused")
unix = socket.socket(socket.AF_UNIX)
unix.bind("own")
unix.listen()
END"""
    assert run(shell_of(owner, "sandlock", "localhost"), script) == "refused\nrefused\n"


@on_every_backend
def test_another_command_cannot_borrow_the_proxy(owner, backend, site, tmp_path):
    shell, told = shell_of(owner, backend, "inner.test"), owner.workspace / "proxy"
    (tmp_path / "apart").mkdir()
    wait = "echo $$ $http_proxy >proxy; until [ -e done ]; do sleep 0.02; done"

    async def scene():
        lender = asyncio.create_task(shell.run(wait, 30))
        await until(lambda: told.exists() and told.read_text())
        pid, url = told.read_text().split()
        owner.set(sandbox__network="other.test")
        borrow = f"""curl -sf -x {url} inner.test:{site.port} || echo no proxy
            grep -qsa "HOME={owner.workspace}" /proc/{pid}/environ || echo no environment"""
        borrowed = await shell.apart(tmp_path / "apart").run(borrow, 30)
        (owner.workspace / "done").touch()
        await lender
        return borrowed.text

    assert asyncio.run(scene()) == "no proxy\nno environment\n"
    assert site.requests == []


def test_under_bubblewrap_a_command_reaches_its_own_server_and_a_listed_one(owner, site):
    shell = shell_of(owner, "bubblewrap", "localhost")
    own = site.port ^ 1
    script = f"""echo own >index.html; python3 -m http.server -b 127.0.0.1 {own} 2>log >&2 &
        until curl -s 127.0.0.1:{own}; do sleep 0.05; done
        curl -s localhost:{own} localhost:{site.port} 127.0.0.1:{site.port}"""
    assert run(shell, script) == "[exit 7]\nown\nown\nhello\n"


def test_the_network_outlives_the_process_that_makes_its_sockets(owner, site):
    shell, fetch = shell_of(owner, "bubblewrap", "localhost"), f"curl -s localhost:{site.port}"
    assert run(shell, fetch) == "hello\n"
    bubblewrap._maker._process.kill()
    bubblewrap._maker._process.wait()
    assert run(shell, fetch) == "hello\n"


def with_proxy(scene, reach=("public", "inner.test")):
    """Runs `scene(send)`, where `send` opens a connection and sends a head, logged in."""

    async def main():
        link, writers = HostLink(), []

        async def send(line, *fields, password=link.password, then=b""):
            login = b64encode(f"sandbox:{password}".encode()).decode()
            reader, writer = await asyncio.open_connection("127.0.0.1", link.port)
            head = "\r\n".join([line, f"Proxy-Authorization: Basic {login}", *fields, "", ""])
            writer.write(head.encode() + then)
            writers.append(writer)
            return reader

        running = proxy.Proxy(Guard.of(list(reach)), link)
        await running.start()
        try:
            async with asyncio.timeout(20):
                return await scene(send)
        finally:
            await running.stop()
            link.close()
            for writer in writers:
                writer.close()

    return asyncio.run(main())


def reply_to(*head, **more):
    async def scene(send):
        return (await (await send(*head, **more)).read()).decode()

    return with_proxy(scene)


def test_the_proxy_serves_nobody_without_its_password(site):
    request = f"GET http://inner.test:{site.port}/ HTTP/1.1"
    assert reply_to(request, password="guess").startswith("HTTP/1.1 407")
    assert site.requests == []
    assert reply_to(request).endswith("Connection: close\r\n\r\nhello\n")


def test_the_proxy_refuses_what_is_not_http(site):
    place = f"inner.test:{site.port}"
    for line in (f"GET ftp://{place}/", "GET /", "GET http://inner.test:99999/", "GET http://[/"):
        assert reply_to(f"{line} HTTP/1.1").startswith("HTTP/1.1 400")
    assert reply_to(f"GET http://{place}/ HTTP/1.1", "A: b\nHost: c").startswith("HTTP/1.1 400")
    assert reply_to(f"GET http://{place}/ HTTP/1.1", "A: " + "b" * 2**16).startswith("HTTP/1.1 431")
    assert "Only HTTP and HTTPS" in reply_to(f"CONNECT {place} HTTP/1.1", then=b"SSH-2.0-x\r\n")
    assert site.requests == []


def test_the_proxy_goes_to_the_address_and_the_host_that_it_checked(site, sites, names):
    outer = sites(PUBLIC, site.port)
    names.answers["shifty.test"] = [[PUBLIC], ["127.0.0.1"]]
    reply_to(f"GET http://shifty.test:{site.port}/ HTTP/1.1", "Host: other.test")
    assert [each.get_all("host") for each in outer.requests] == [[f"shifty.test:{site.port}"]]
    assert site.requests == []


def test_connections_are_limited_and_idle_ones_are_closed(site, monkeypatch):
    monkeypatch.setattr(proxy, "MOST_CONNECTIONS", 2)
    tunnel = f"CONNECT inner.test:{site.port} HTTP/1.1"

    async def crowd(send):
        return [(await (await send(tunnel)).readline()).split()[1] for _ in range(3)]

    assert with_proxy(crowd) == [b"200", b"200", b"503"]
    monkeypatch.setattr(proxy, "IDLE_SECONDS", 0.05)
    assert reply_to(tunnel) == "HTTP/1.1 200 Connected\r\n\r\n"


def test_a_command_that_is_cancelled_as_it_starts_leaves_nothing_behind(owner):
    shell, mark = shell_of(owner, "bubblewrap", "localhost"), uuid.uuid4().hex

    async def scene():
        await shell.backend()
        for step in range(25):
            starting = asyncio.create_task(shell.run(f"exec -a {mark} sleep 60", 30))
            await asyncio.sleep(step / 2000)
            starting.cancel()
            await asyncio.wait([starting])
        await until(lambda: mark not in str([p.info for p in psutil.process_iter(["cmdline"])]))

    asyncio.run(scene())
