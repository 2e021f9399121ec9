"""Where children run.

Only a home with that mark is ever wiped, since it can hold no money.
"""

import asyncio
import fcntl
import re
import secrets
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import ValidationError

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.features import Choice, Hook
from automaton.core.fields import Address, first_problem
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.text import excerpt
from automaton.features.children.messages import Wire
from automaton.features.children.protocol import (
    Challenge,
    Halt,
    Payout,
    Proof,
    RpcReply,
    RpcRequest,
    SyncReport,
    SyncRequest,
    Withdrawal,
)
from automaton.features.children.registry import Member
from automaton.money.signing import keccak, signed_by

_FOLDER = "family-locks"
_POLL_SECONDS = 0.02

_PREFIX = b"automaton: this wallet answers the challenge "

Answer = TypeVar("Answer", bound=Wire)


def unborn_mark(home: Home) -> Path:
    return home.root / "unborn"


def is_born(home: Home) -> bool:
    return home.private.exists() and not unborn_mark(home).exists()


class BusyError(AutomatonError):
    def __init__(self) -> None:
        super().__init__("Another process is attending to it. Try again.")


def ever_attended(root: Home) -> list[str]:
    """Needs no database."""
    return sorted(path.name for path in (root.private / _FOLDER).glob("*"))


@asynccontextmanager
async def attending(root: Home, member: str, *, patience: float = 30) -> AsyncIterator[None]:
    """One at a time for each member. Whoever holds one may wait only for an ancestor's."""
    folder = root.private / _FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / member).open("a") as lock:
        for _ in range(int(patience / _POLL_SECONDS) + 1):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(_POLL_SECONDS)
        else:
            raise BusyError
        yield


def sign_proof(key: bytes, nonce: str) -> str:
    from eth_keys.datatypes import PrivateKey

    return PrivateKey(key).sign_msg(_PREFIX + nonce.encode()).to_hex()


def proves(address: Address, nonce: str, signature: str) -> bool:
    as_signed = re.fullmatch(r"(0x)?[0-9a-fA-F]{128}0[01]", signature) is not None
    return as_signed and signed_by(address, keccak(_PREFIX + nonce.encode()), signature)


class Host(Protocol):
    """A host subclasses this, writes the first four methods, and is added to `HOSTS`.

    `child` is an id of at most 40 lower-case letters, digits and dashes. Every method is safe to
    repeat, raises `AutomatonError` when it cannot be sure that it worked, and may be called from
    the owner's commands while the root's process is down.
    """

    visit_seconds: float = 30
    """How often a child is visited when the root has nothing for it."""
    keeps_keys: bool = False
    """Whether a child's key outlasts `remove`."""

    async def prepare(self, child: str) -> None:
        """Make a place with this runtime in it. Returns when `call` would work."""

    async def call(self, child: str, errand: str) -> str:
        """Do there what `automaton kin` does, whether or not the agent's process runs.

        An errand can hold API keys, so it belongs in no command line or log.
        """

    async def start(self, child: str) -> None:
        """Have `automaton run` running there."""

    async def remove(self, child: str) -> None:
        """Give up the place, if there is one. Asked only once its wallet is empty."""

    async def status(self, child: str, visit: SyncRequest) -> SyncReport:
        return parsed(SyncReport, await self.ask(child, RpcRequest(ask=visit)))

    async def challenge(self, child: str) -> Proof | None:
        """None if it cannot sign for the address that it names."""
        nonce = secrets.token_hex(32)
        proof = parsed(Proof, await self.ask(child, RpcRequest(ask=Challenge(nonce=nonce))))
        return proof if proves(proof.address, nonce, proof.signature) else None

    async def pause(self, child: str) -> None:
        await self.ask(child, RpcRequest(ask=Halt(position=Control.PAUSED)))

    async def stop(self, child: str, *, for_good: bool) -> None:
        """Returns when the process has ended."""
        position = Control.RETIRED if for_good else Control.STOPPED
        await self.ask(child, RpcRequest(ask=Halt(position=position)))

    async def withdraw(self, child: str, to: Address | None, *, last: bool) -> Payout:
        errand = RpcRequest(ask=Withdrawal(to=to, last=last))
        return parsed(Payout, await self.ask(child, errand))

    async def ask(self, child: str, errand: RpcRequest) -> dict[str, Any]:
        text = await self.call(child, errand.model_dump_json())
        try:
            reply = RpcReply.model_validate_json(text)
        except ValidationError:
            raise AutomatonError(f"Its host answered {excerpt(text, 200)!r}.") from None
        if reply.error is not None:
            raise AutomatonError(reply.error)
        return reply.answer


def parsed(kind: type[Answer], answer: dict[str, Any]) -> Answer:
    try:
        return kind.model_validate(answer)
    except ValidationError as error:
        raise AutomatonError(f"Its answer is not of this release: {first_problem(error)}") from None


Hosts = Callable[[str], Host]
"""By the name in `lineage.host`. Raises `AutomatonError` for one that cannot be used."""


async def for_each(
    members: Iterable[Member], act: Callable[[Member], Awaitable[object]]
) -> list[str]:
    """All at once. Returns a sentence for each that could not be reached."""

    async def attempt(member: Member) -> str | None:
        try:
            await act(member)
        except (AutomatonError, sqlite3.Error, OSError) as error:
            return f"{member.name}, on the host {member.host}: {error}"
        return None

    return [problem for problem in await asyncio.gather(*map(attempt, members)) if problem]


HOSTS = Choice[Callable[[Core], Host]]("lineage.host")
"""Opens a host other than this machine, for the root's `Core`."""
BEFORE_LAST_PAYOUT = Hook[Callable[[Core, Address], Coroutine[Any, Any, None]]](
    "before_last_payout"
)
"""Sends what a child holds outside its wallet to an address, before its key is given up."""
