"""Asks a chain's nodes over JSON-RPC, each in turn, and waits out their rate limits."""

import asyncio
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from automaton.core.clock import MINUTE, Clock
from automaton.core.http import Http, HttpRequest, HttpResponse, NoReplyError
from automaton.core.text import excerpt
from automaton.money.networks import (
    ChainError,
    GarbledReplyError,
    Network,
    NodeRefusedError,
    RateLimitedError,
    RevertedError,
    WrongChainError,
)

_TIMEOUT_SECONDS = 10
_LAST_IN_LINE_SECONDS = 10 * MINUTE
# Rate limits are counted by the second.
_PAUSE_SECONDS, _MOST_PAUSES = 1, 8
_RATE_LIMIT = re.compile(
    r"-32016\b|rate.?limit|too many requests|request limit|per second", re.IGNORECASE
)
T = TypeVar("T")


@dataclass
class _Node:
    url: str
    verified: bool = False
    passed_over_at: float = -math.inf


class Nodes:
    def __init__(self, http: Http, urls: Sequence[str], network: Network, clock: Clock) -> None:
        self._http = http
        self._nodes = [_Node(url) for url in urls]
        self._network = network
        self._clock = clock
        self._pausing, self._pauses = asyncio.Lock(), 0
        self.confirmations = network.confirmations

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def url(self) -> str:
        """Of the node that is asked first."""
        return self._in_order()[0].url

    def pass_over(self) -> None:
        """Puts the node that is asked first at the end of the line, for a while."""
        first = self._in_order()[0]
        latest = max(node.passed_over_at for node in self._nodes)
        first.passed_over_at = max(self._clock.now(), math.nextafter(latest, math.inf))

    async def ask(self, read: Callable[[Any], T], method: str, *params: object) -> T:
        """Returns the first answer that `read` takes, pausing while every node is rate-limited."""
        for _ in range(_MOST_PAUSES):
            pauses = self._pauses
            try:
                return await self.ask_once(read, method, *params)
            except RateLimitedError:
                # One pause serves all the requests that were refused together.
                async with self._pausing:
                    if self._pauses == pauses:
                        await self._clock.sleep(_PAUSE_SECONDS)
                        self._pauses += 1
        return await self.ask_once(read, method, *params)

    async def ask_once(self, read: Callable[[Any], T], method: str, *params: object) -> T:
        """Tries each node once. If all fail, raises the error that the caller can best act on."""
        errors = []
        for node in self._in_order():
            try:
                await self._verify(node)
                return await self._post(node, read, method, *params)
            except RevertedError:
                raise
            except ChainError as error:
                errors.append(error)
        # A plain refusal may be of a range, which is no use waiting for.
        ranks: dict[type, int] = {
            NodeRefusedError: 0 if method == "eth_getLogs" else 2,
            RateLimitedError: 1,
        }
        raise min(errors, key=lambda error: ranks.get(type(error), 2))

    def _in_order(self) -> list[_Node]:
        forgiven = self._clock.now() - _LAST_IN_LINE_SECONDS
        return sorted(self._nodes, key=lambda node: max(node.passed_over_at, forgiven))

    async def _verify(self, node: _Node) -> None:
        if node.verified:
            return
        network = self._network
        if (chain_id := await self._post(node, quantity, "eth_chainId")) != network.chain_id:
            node.passed_over_at = self._clock.now()
            raise WrongChainError(chain_id, network)
        if network.is_local:
            try:
                self.confirmations = await self._post(node, quantity, "practice_confirmations")
            except (RateLimitedError, GarbledReplyError):
                raise
            except NodeRefusedError:
                self.confirmations = 0
        node.verified = True

    async def _post(self, node: _Node, read: Callable[[Any], T], method: str, *params: object) -> T:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        try:
            request = HttpRequest.posting(node.url, body, timeout_seconds=_TIMEOUT_SECONDS)
            reply = await self._http.send(request)
        except NoReplyError as error:
            node.verified, node.passed_over_at = False, self._clock.now()
            raise ChainError(f"The chain cannot be read. {error}") from None
        try:
            return read(reply.json_object()["result"])
        except (LookupError, TypeError, ValueError, AttributeError):
            said = f"({reply.status}): {excerpt(reply.text, 160)}"
            raise _kind_of(reply)(f"The chain's node failed {method} {said}") from None


def quantity(text: str) -> int:
    return int(text, 16)


def _kind_of(reply: HttpResponse) -> type[NodeRefusedError]:
    error = str(reply.json_object().get("error") or "")
    if "execution reverted" in error.lower():
        return RevertedError
    if reply.status == 429 or _RATE_LIMIT.search(error):
        return RateLimitedError
    return NodeRefusedError if error or reply.status == 413 else GarbledReplyError
