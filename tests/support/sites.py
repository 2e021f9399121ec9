"""Small web servers on loopback, and names that lead only to them."""

import ipaddress
import os
import socket
import subprocess
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from automaton.core import address_guard

PUBLIC = "127.0.0.2"
"""Stands in for a public address while the `names` fixture is in use."""


class Site(ThreadingHTTPServer):
    def __init__(self, address="127.0.0.1", port=0, tls=None):
        super().__init__((address, port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.files, self.requests = {"/": b"hello\n"}, []
        self.repositories = self.token = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        site = self.server
        site.requests.append(self.headers)
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        login = b64encode(f"x-access-token:{site.token}".encode()).decode()
        if site.token and self.headers.get("authorization") != f"Basic {login}":
            self._reply(401, b"", {"WWW-Authenticate": 'Basic realm="site"'})
        elif site.repositories:
            self._git(path, query, body)
        elif path == "/redirect":
            self._reply(302, b"", {"Location": query})
        elif path == "/echo":
            self._reply(200, body)
        else:
            status = 200 if path in site.files else 404
            self._reply(status, site.files.get(path, b""), {"Content-Type": "text/html"})

    do_POST = do_HEAD = do_GET

    def _git(self, path, query, body):
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ada",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
        }
        ran = subprocess.run(
            ["git", "http-backend"], input=body, env=environment, capture_output=True
        )
        head, _, content = ran.stdout.partition(b"\r\n\r\n")
        self._reply(200, content, dict(line.split(": ") for line in head.decode().splitlines()))

    def _reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def sites():
    started = []

    def start(*where, **options):
        started.append(Site(*where, **options))
        return started[-1]

    yield start
    for site in started:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(sites):
    return sites()


class Names:
    def __init__(self):
        self.asked = []
        self.answers = {
            **{name: [["127.0.0.1"]] for name in ("localhost", "inner.test", "sub.inner.test")},
            **{name: [[PUBLIC]] for name in ("outer.test", "other.test")},
        }
        """For each name its answers in turn. The last one repeats."""

    def look_up(self, host, port, *_, **__):
        host = host.decode() if isinstance(host, bytes) else host
        self.asked.append(host)
        if turns := self.answers.get(host):
            addresses = turns.pop(0) if len(turns) > 1 else turns[0]
        else:
            # Raises OSError for all but a number, and asks nobody.
            addresses = [socket.inet_ntoa(socket.inet_aton(host))]
        assert all(ipaddress.ip_address(address).is_loopback for address in addresses)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port)) for each in addresses]


@pytest.fixture
def names(offline, monkeypatch):
    names, is_public = Names(), address_guard.is_public
    monkeypatch.setattr(socket, "getaddrinfo", names.look_up)
    monkeypatch.setattr(address_guard, "is_public", lambda ip: ip == PUBLIC or is_public(ip))
    return names
