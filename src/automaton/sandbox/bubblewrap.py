"""Confines a command in Linux namespaces, where what is not mounted does not exist."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from automaton.core.text import json_object
from automaton.sandbox.confinement import (
    LEFT_RUNNING_GRACE_SECONDS,
    LEFT_RUNNING_MARK,
    Confinement,
    HostCommand,
    Link,
    SandboxError,
    linux_system_paths,
)

# Above the ports that the kernel hands out, and none that a server would choose.
PROXY_PORT = 61080
_IP_FREEBIND = 15
_SETUP_SECONDS = 10
_IDLE_SECONDS = 60
_LISTENING = "0A"
# Runs the program, and then asks with signal 0 whether any other process is left in the namespace.
# It prints nothing of its own, and outlasts a `pkill -f` that matches the command's words.
_MARK_WHAT_IS_LEFT = f"""
trap : HUP INT TERM; exec 3>&2 2>/dev/null
(exec "$@" 2>&3 3>&-); status=$?
kill -0 -1 && sleep {LEFT_RUNNING_GRACE_SECONDS} && kill -0 -1 && mkdir /tmp/{LEFT_RUNNING_MARK}
exit $status"""


class _SocketMaker:
    """Talks to the program `socket_maker`, which it starts when needed and ends when idle."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._uses = 0

    async def socket_in(self, namespace: int, family: int) -> socket.socket:
        if self._process is None or self._process.poll() is not None:
            self._start()
        self._uses += 1
        asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._end_unless_used, self._uses)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._requests, [bytes([family])], [namespace, theirs.fileno()])
            await _readable(ours)
            descriptors = socket.recv_fds(ours, 1, 1)[1]
        if not descriptors:
            raise OSError("the system does not let the runtime join the sandbox's network")
        made = socket.socket(fileno=descriptors[0])
        made.set_inheritable(False)
        made.setblocking(False)
        return made

    def _end_unless_used(self, uses: int) -> None:
        if self._process and uses == self._uses:
            self._requests.close()
            self._process.kill()
            self._process.wait()

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._requests.setblocking(False)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("socket_maker.py")],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )


_maker = _SocketMaker()


class NamespaceLink:
    """Links a command to its proxy through sockets made inside its network namespace."""

    port = PROXY_PORT
    password = None
    own_loopback = True

    def __init__(self) -> None:
        self._opened = ExitStack()
        # On this pair bubblewrap reports which namespace it made.
        self._ours, self._theirs = map(self._opened.enter_context, socket.socketpair())
        self._ours.setblocking(False)
        self.descriptors = (self._theirs.fileno(),)
        self._namespace: int | None = None
        self._first_process: int | None = None

    async def enter(self) -> None:
        """Find the namespace. This overlaps with bubblewrap's mounting, to save time."""
        if self._namespace is None:
            self._theirs.close()
            async with asyncio.timeout(_SETUP_SECONDS):
                self._namespace = await self._open_namespace()

    async def listen(self) -> socket.socket:
        await self.enter()
        return self._opened.enter_context(await self.listen_on(self.port))

    async def listen_on(self, port: int) -> socket.socket:
        """Listen inside the namespace. The caller closes the socket."""
        with ExitStack() as on_failure:
            listener = on_failure.enter_context(await self._socket(socket.AF_INET))
            # The sandbox's loopback may not be up yet.
            listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
            listener.listen()
            on_failure.pop_all()
        return listener

    def listening_ports(self) -> set[int]:
        """List the TCP ports that are open inside, other than the proxy's."""
        ports = set()
        for table in ("tcp", "tcp6"):
            with suppress(OSError), Path(f"/proc/{self._first_process}/net/{table}").open() as rows:
                # After the heading, the kernel lists the listeners first.
                for _, local, _, state, *_ in map(str.split, islice(rows, 1, None)):
                    if state != _LISTENING:
                        break
                    ports.add(int(local.rpartition(":")[2], 16))
        return ports - {self.port}

    async def connect_inside(self, port: int) -> socket.socket:
        if port == self.port:
            raise ConnectionRefusedError("No server of the command's is there.")
        try:
            return await self._connect(socket.AF_INET, "127.0.0.1", port)
        except ConnectionRefusedError:
            # A server that is told to listen on `localhost` may take only this one.
            return await self._connect(socket.AF_INET6, "::1", port)

    async def _connect(self, family: int, address: str, port: int) -> socket.socket:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(await self._socket(family))
            await asyncio.get_running_loop().sock_connect(connection, (address, port))
            on_failure.pop_all()
        return connection

    async def _socket(self, family: int) -> socket.socket:
        if self._namespace is None:
            raise ConnectionRefusedError("The command is not running.")
        async with asyncio.timeout(_SETUP_SECONDS):
            return await _maker.socket_in(self._namespace, family)

    def close(self) -> None:
        self._namespace = None
        self._opened.close()

    async def _open_namespace(self) -> int:
        loop, text = asyncio.get_running_loop(), b""
        while not (child := json_object(text)):
            if not (more := await loop.sock_recv(self._ours, 4096)):
                raise OSError("the sandbox did not start")
            text += more
        namespace = os.open(f"/proc/{child['child-pid']}/ns/net", os.O_RDONLY)
        self._opened.callback(os.close, namespace)
        # Had the child died, its number could be a process of the host's by now.
        if os.fstat(namespace).st_ino != child.get("net-namespace"):
            raise OSError("the sandbox ended early")
        self._first_process = child["child-pid"]
        return namespace


async def _readable(end: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(end, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(end)


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise SandboxError("it is not installed")
        system = [Path(path) for path in linux_system_paths()]
        # A small file is copied in far sooner than it is mounted.
        self._copied = [path for path in system if path.is_file()]
        self._common = [
            program,
            *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session", "--hostname", "sandbox"),
            *(word for path in system if not path.is_file() for word in _system_mount(path)),
            # Read-only, since root needs no capability to write to the kernel's settings there.
            *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
        ]

    def link(self) -> Link:
        return NamespaceLink()

    def wrap(
        self, program: list[str], confinement: Confinement, scratch: Path, link: Link | None
    ) -> HostCommand:
        workspace = str(confinement.workspace)
        in_memory = ("--size", str(confinement.memory_mb * 2**20 // 4), "--tmpfs", "/dev/shm")
        covers = _covers_in_tmp((confinement.workspace, *confinement.read_only))
        files = _open_all(self._copied)
        argv = [
            *self._common,
            *(word for file, path in files.items() for word in _copy(file, path)),
            *(("--info-fd", str(link.descriptors[0])) if link else ()),
            *in_memory,
            *("--bind", str(scratch), "/tmp", "--setenv", "TMPDIR", "/tmp"),
            *(word for folder in covers for word in ("--tmpfs", folder)),
            *(word for path in confinement.read_only for word in ("--ro-bind", *[str(path)] * 2)),
            *("--bind", workspace, workspace, "--chdir", workspace),
            *(word for folder in (*covers, "/dev", "/") for word in ("--remount-ro", folder)),
            *("--", "/bin/sh", "-c", _MARK_WHAT_IS_LEFT, "sh"),
            *program,
        ]
        return HostCommand(argv, tuple(files))


def _open_all(paths: list[Path]) -> dict[int, Path]:
    opened = {}
    for path in paths:
        with suppress(OSError):
            opened[os.open(path, os.O_RDONLY)] = path
    return opened


def _copy(file: int, path: Path) -> tuple[str, ...]:
    return ("--perms", "0644", "--file", str(file), str(path))


def _covers_in_tmp(paths: tuple[Path, ...]) -> set[str]:
    """List the folders to cover for a home under /tmp.

    Writes beside the workspace would otherwise seem to work, and be lost.
    """
    above = {folder for path in paths for folder in path.parents} - set(paths)
    return {str(folder) for folder in above if folder.parent == Path("/tmp")}


def _system_mount(path: Path) -> tuple[str, ...]:
    if path.is_symlink() and path.parent == Path("/"):
        return ("--symlink", str(path.readlink()), str(path))
    return ("--ro-bind", str(path), str(path))
