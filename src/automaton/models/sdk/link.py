"""Lets two processes of ours call each other's coroutines over a socket."""

import asyncio
import pickle
import socket
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

_LENGTH_BYTES = 8
_GONE = "its process ended"


class LinkError(Exception):
    """Says that the process at the other end has gone, or failed to answer a call."""


class SocketLink:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        answer: Callable[..., Awaitable[Any]],
    ) -> None:
        """Answer each of the other end's calls with `answer`, once `serve` runs."""
        self._reader = reader
        self._writer = writer
        self._answer = answer
        self._numbers = count()
        self._awaited: dict[int, asyncio.Future[tuple[Any, Exception | None]]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    async def call(self, *arguments: Any) -> Any:
        if self._writer.is_closing():
            raise LinkError(_GONE)
        number = next(self._numbers)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            self._write(True, number, arguments)
            result, error = await self._awaited[number]
        finally:
            del self._awaited[number]
        if error:
            raise error
        return result

    async def serve(self) -> None:
        """Pass on calls and answers until the other end has gone."""
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
                self._receive(*pickle.loads(await self._reader.readexactly(size)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            self._writer.close()
            for task in self._answering:
                task.cancel()
            for number in self._awaited:
                self._receive(False, number, (None, LinkError(_GONE)))

    def _receive(self, is_call: bool, number: int, content: Any) -> None:
        if is_call:
            task = asyncio.create_task(self._reply(number, content))
            self._answering.add(task)
            task.add_done_callback(self._answering.remove)
        elif (awaited := self._awaited.get(number)) and not awaited.done():
            awaited.set_result(content)

    async def _reply(self, number: int, arguments: tuple[Any, ...]) -> None:
        try:
            self._write(False, number, (await self._answer(*arguments), None))
        except Exception as error:
            self._write(False, number, (None, _portable(error)))

    def _write(self, *message: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(_framed(message))


def call_blocking(connection: socket.socket, *arguments: Any) -> Any:
    """Call the link at the other end of a socket that nothing else uses, and wait for it."""
    connection.sendall(_framed((True, 0, arguments)))
    with connection.makefile("rb") as stream:
        data = stream.read(int.from_bytes(stream.read(_LENGTH_BYTES)))
    if not data:
        raise LinkError(_GONE)
    _, _, (result, error) = pickle.loads(data)
    if error:
        raise error
    return result


def _framed(message: tuple[Any, ...]) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def _portable(error: Exception) -> Exception:
    """Keep the class of httpx's errors. Any other would load its library at the other end."""
    if type(error).__module__.partition(".")[0] == "httpx2":
        return type(error)(str(error))
    return LinkError(f"{type(error).__name__}: {error}")
