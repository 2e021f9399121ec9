"""Confines a command in Linux namespaces, where what is not mounted does not exist."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from automaton.core.text import json_object
from automaton.sandbox.confinement import (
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


class _SocketMaker:
    """Talks to the program `socket_maker`, which it starts at first use and after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    async def socket_in(self, namespace: int) -> socket.socket:
        if self._process is None or self._process.poll() is not None:
            self._start()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._requests, [b"."], [namespace, theirs.fileno()])
            await _readable(ours)
            descriptors = socket.recv_fds(ours, 1, 1)[1]
        if not descriptors:
            raise OSError("the system does not let the runtime join the sandbox's network")
        made = socket.socket(fileno=descriptors[0])
        made.set_inheritable(False)
        made.setblocking(False)
        return made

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

    async def listen(self) -> socket.socket:
        """Listen inside the namespace. This overlaps with bubblewrap's mounting, to save time."""
        self._theirs.close()
        async with asyncio.timeout(_SETUP_SECONDS):
            self._namespace = await self._open_namespace()
            listener = self._opened.enter_context(await _maker.socket_in(self._namespace))
        # The sandbox's loopback may not be up yet.
        listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        listener.bind(("127.0.0.1", self.port))
        listener.listen()
        return listener

    async def connect_inside(self, port: int) -> socket.socket:
        if self._namespace is None or port == self.port:
            raise ConnectionRefusedError("No server of the command's is there.")
        connection = await _maker.socket_in(self._namespace)
        try:
            await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", port))
        except BaseException:
            connection.close()
            raise
        return connection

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
            "--",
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
