"""An owner's proxy on loopback, which speaks HTTP and SOCKS5 and reaches only loopback."""

import ipaddress
import select
import socket
import socketserver
import threading
from base64 import b64encode
from urllib.parse import urlsplit

ONLY_THE_PROXY_KNOWS = "far.test"


class UpstreamProxy(socketserver.ThreadingTCPServer):
    """Notes each host that it is asked for. `mishap` is `hang up`, `stall` or `refuse`."""

    daemon_threads = True

    def __init__(self, login=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.place = f"127.0.0.1:{self.server_address[1]}"
        self.login, self.mishap, self.asked = login, None, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        pass

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        first = self.rfile.read(1)
        if self.server.mishap == "stall":
            self.rfile.read()
        elif self.server.mishap != "hang up" and (
            far := self._socks() if first == b"\x05" else self._http(first)
        ):
            with far:
                self._relay(far)

    def _socks(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        counted()
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self.rfile.read(1)
            right = b":".join([counted(), counted()]).decode() == self.server.login
            self.wfile.write(b"\x01\x00" if right else b"\x01\x01")
            if not right:
                return None
        by_name = self.rfile.read(4)[3] == 3
        host = counted().decode() if by_name else socket.inet_ntoa(self.rfile.read(4))
        far = self._connect(host, int.from_bytes(self.rfile.read(2)))
        self.wfile.write(bytes([5, 0 if far else 2, 0, 1]) + bytes(6))
        return far

    def _http(self, first):
        method, target, _ = (first + self.rfile.readline()).decode().split()
        fields = list(iter(lambda: self.rfile.readline().strip(), b""))
        login = self.server.login
        if login and b"Proxy-Authorization: Basic " + b64encode(login.encode()) not in fields:
            return self._answer("407 Who Are You")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if not (far := self._connect(url.hostname, url.port)):
            return self._answer("403 Forbidden")
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            kept = [f for f in fields if not f.lower().startswith((b"proxy-", b"connection"))]
            line = f"{method} {url.path} HTTP/1.1".encode()
            far.sendall(b"\r\n".join([line, *kept, b"Connection: close", b"", b""]))
            # So that the client does not send its next request down this connection.
            self._closing = True
        return far

    _closing = False

    def _answer(self, status):
        self.wfile.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode())

    def _connect(self, host, port):
        self.server.asked.append(host)
        address = "127.0.0.1" if host == ONLY_THE_PROXY_KNOWS else host
        assert ipaddress.ip_address(address).is_loopback
        far = socket.socket()
        if self.server.mishap == "refuse" or far.connect_ex((address, port)):
            return far.close()
        return far

    def _relay(self, far):
        other = {self.request: far, far: self.request}
        while True:
            for source in select.select(other, [], [])[0]:
                if not (chunk := source.recv(2**16)):
                    return
                if source is far and self._closing:
                    chunk = chunk.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
                    self._closing = False
                other[source].sendall(chunk)
