"""Defines a host, which carries the root's requests to a child, and finds the family on disk."""

import asyncio
import fcntl
import re
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path
from threading import Thread, current_thread
from typing import Any, Protocol, TypeVar

from pydantic import ValidationError

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.features import Choice, Hook, added_options
from automaton.core.fields import Address, first_problem
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.text import excerpt
from automaton.features.children.protocol import (
    ROOT,
    Challenge,
    Halt,
    Payout,
    Proof,
    RpcReply,
    RpcRequest,
    SyncReport,
    SyncRequest,
    Wire,
    Withdrawal,
)
from automaton.money.signing import keccak, signed_by

LOCAL = "local"
_LOCKS_FOLDER = "family-locks"
_POLL_SECONDS = 0.02

Answer = TypeVar("Answer", bound=Wire)


class Host(Protocol):
    """Runs children somewhere. Subclass it, write the first four methods, and add it to `HOSTS`.

    `child` is an id of at most 40 lower-case letters, digits and dashes. Every method is safe to
    repeat, raises `AutomatonError` when it cannot be sure that it worked, and may be called from
    the owner's commands while the root's process is down.
    """

    sync_seconds: float = 30
    """How often the root syncs with a child for which it has nothing."""
    keeps_keys: bool = False
    """Whether a child's key outlasts `remove`."""

    async def prepare(self, child: str) -> None:
        """Make a place with this runtime in it, and return when `call` would work."""

    async def call(self, child: str, request: str, /) -> str:
        """Do there what `automaton kin` does, whether or not the agent's process runs.

        A request can hold API keys, so it belongs in no command line or log.
        """

    async def start(self, child: str) -> None:
        """Have `automaton run` running there."""

    async def remove(self, child: str) -> None:
        """Give up the place, if there is one. It is asked only once the wallet is empty."""

    async def ask(self, child: str, request: RpcRequest, /) -> dict[str, Any]:
        """Send any request, and return its answer or raise its error."""
        text = await self.call(child, request.model_dump_json())
        try:
            reply = RpcReply.model_validate_json(text)
        except ValidationError:
            raise AutomatonError(f"Its host answered {excerpt(text, 200)!r}.") from None
        if reply.error is not None:
            raise AutomatonError(reply.error)
        return reply.answer

    async def challenge(self, child: str) -> Proof | None:
        """Have it sign a nonce. Return None if it cannot for the address that it names."""
        challenge = Challenge(nonce=secrets.token_hex(32))
        proof = _parsed(Proof, await self.ask(child, RpcRequest(ask=challenge)))
        if not re.fullmatch(r"(0x)?[0-9a-fA-F]{128}0[01]", proof.signature):
            return None
        genuine = signed_by(proof.address, keccak(challenge.to_sign), proof.signature)
        return proof if genuine else None

    async def sync(self, child: str, request: SyncRequest) -> SyncReport:
        return _parsed(SyncReport, await self.ask(child, RpcRequest(ask=request)))

    async def halt(self, child: str, position: Control) -> None:
        """Move its switch. If that ends its process, return when it has ended."""
        await self.ask(child, RpcRequest(ask=Halt(position=position)))

    async def withdraw(self, child: str, to: Address | None, *, last: bool) -> Payout:
        request = RpcRequest(ask=Withdrawal(to=to, last=last))
        return _parsed(Payout, await self.ask(child, request))


def _parsed(kind: type[Answer], answer: dict[str, Any]) -> Answer:
    try:
        return kind.model_validate(answer)
    except ValidationError as error:
        raise AutomatonError(f"Its answer is not of this release: {first_problem(error)}") from None


Hosts = Callable[[str], Host]
"""Gives a host by its name in `lineage.host`, or raises `AutomatonError` if it cannot be used."""

HOSTS = Choice[Callable[[Core], Host]]("lineage.host")
"""Opens a host other than this machine, for the root's `Core`."""
HOST_COSTS = Choice[str]("lineage.host_cost")
"""Says what a place on a host costs, as a clause of the request to approve a birth."""
BEFORE_LAST_PAYOUT = Hook[Callable[[Core, Address], Coroutine[Any, Any, None]]](
    "before_last_payout"
)
"""Sends what a child holds outside its wallet to an address, before its key is given up."""


def cost_of_host(name: str) -> str | None:
    return HOST_COSTS.get(name) if name in added_options(HOST_COSTS.name) else None


# None of the rest needs a database, so that the owner reaches the family when that is damaged.


def home_of(root: Home, child: str) -> Home:
    return Home(root.family_folder / child)


def root_of(home: Home) -> Home | None:
    """Find the root's home, if this one is a local descendant's."""
    root = Home(home.root.parent.parent.parent)
    return root if home == home_of(root, home.root.name) else None


def locate(home: Home) -> tuple[Home, str]:
    """Give the home with the registry, and this agent's id there. A remote child stands alone."""
    root = root_of(home)
    return (root, home.root.name) if root else (home, ROOT)


def error_log_of(root: Home, child: str) -> Path:
    return home_of(root, child).private / "errors.log"


def local_children(root: Home) -> list[str]:
    return sorted(path.name for path in root.family_folder.glob("*/"))


def remote_children(root: Home) -> list[str]:
    """List the ids that have ever had a lock, and have no home here."""
    locked = {path.name for path in (root.private / _LOCKS_FOLDER).glob("*")}
    return sorted(locked.difference(local_children(root)))


def unborn_mark(home: Home) -> Path:
    """Give the file that marks a half-made home. Only that is ever wiped: it holds no money."""
    return home.root / "unborn"


def is_born(home: Home) -> bool:
    return home.private.exists() and not unborn_mark(home).exists()


class BusyError(AutomatonError):
    pass


blocked_caller: ContextVar[Thread | None] = ContextVar("blocked_caller", default=None)
"""The thread that stands still until this work ends, and so cannot release a lock."""
_holders: dict[Path, Thread] = {}


@asynccontextmanager
async def member_lock(root: Home, member: str, *, seconds: float = 30) -> AsyncIterator[None]:
    """Let one process at a time act on a member. A holder may wait only for an ancestor's lock."""
    folder = root.private / _LOCKS_FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    path = (folder / member).resolve()
    if (holder := _holders.get(path)) and holder is blocked_caller.get():
        raise BusyError(
            "The agent is attending to it, on the event loop that this call holds up. "
            "Call again through `asyncio.to_thread`."
        )
    with path.open("a") as lock:
        for _ in range(int(seconds / _POLL_SECONDS) + 1):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(_POLL_SECONDS)
        else:
            raise BusyError("Another process is attending to it. Try again.")
        _holders[path] = current_thread()
        try:
            yield
        finally:
            del _holders[path]
