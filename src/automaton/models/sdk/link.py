"""Lets two processes of ours call each other's coroutines over a socket."""

import asyncio
import pickle
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, NamedTuple

_LENGTH_BYTES = 8
_GONE = "its process ended"


class LinkError(Exception):
    """Says that the process at the other end has gone, or failed to answer a call."""


class _Question(NamedTuple):
    number: int
    arguments: tuple[Any, ...]


class _Answer(NamedTuple):
    number: int
    result: Any = None
    error: Exception | None = None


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
        self._awaited: dict[int, asyncio.Future[_Answer]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    async def call(self, *arguments: Any) -> Any:
        if self._writer.is_closing():
            raise LinkError(_GONE)
        number = next(self._numbers)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            self._write(_Question(number, arguments))
            answer = await self._awaited[number]
        finally:
            del self._awaited[number]
        if answer.error:
            raise answer.error
        return answer.result

    async def serve(self) -> None:
        """Pass on calls and answers until the other end has gone."""
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
                self._receive(pickle.loads(await self._reader.readexactly(size)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            self._writer.close()
            for task in self._answering:
                task.cancel()
            for number in self._awaited:
                self._receive(_Answer(number, error=LinkError(_GONE)))

    def _receive(self, message: _Question | _Answer) -> None:
        if isinstance(message, _Question):
            task = asyncio.create_task(self._reply(message))
            self._answering.add(task)
            task.add_done_callback(self._answering.remove)
        elif (awaited := self._awaited.get(message.number)) and not awaited.done():
            awaited.set_result(message)

    async def _reply(self, question: _Question) -> None:
        try:
            self._write(_Answer(question.number, await self._answer(*question.arguments)))
        except Exception as error:
            self._write(_Answer(question.number, error=_portable(error)))

    def _write(self, message: _Question | _Answer) -> None:
        data = pickle.dumps(message)
        if not self._writer.is_closing():
            self._writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)


def _portable(error: Exception) -> Exception:
    """Keep an error's nearest class of httpx's. Any other would load its library at the far end."""
    for kind in type(error).__mro__:
        if issubclass(kind, Exception) and kind.__module__.partition(".")[0] == "httpx2":
            return kind(str(error))
    return LinkError(f"{type(error).__name__}: {error}")
