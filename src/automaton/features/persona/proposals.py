"""Keeps what the agent may suggest but never do: patch its runtime, or change its genesis."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.text import Exposure, excerpt, mark, printable

_MIGRATIONS = [
    """
    CREATE TABLE proposals (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        kind TEXT NOT NULL,
        state TEXT NOT NULL,
        reason TEXT NOT NULL,
        text TEXT NOT NULL,
        tainted INTEGER NOT NULL
    );
    """
]
_MOST_OPEN = 10


class ProposalKind(StrEnum):
    PATCH = "patch"
    GENESIS = "genesis"


class ProposalState(StrEnum):
    OPEN = "open"
    APPLIED = "applied"
    DISMISSED = "dismissed"


@dataclass(frozen=True)
class Proposal:
    id: int
    at: datetime
    kind: ProposalKind
    state: ProposalState
    reason: str
    text: str
    tainted: bool


class Proposals:
    def __init__(self, core: Core) -> None:
        core.database.migrate("proposals", _MIGRATIONS)
        self._core = core
        self._database = core.database

    def add(self, kind: ProposalKind, reason: str, text: str, *, tainted: bool) -> Proposal:
        # What the owner reads on a terminal must be exactly what they would apply.
        if printable(text) != text:
            raise AutomatonError("It holds control characters. Send plain text with \\n line ends.")
        reason = " ".join(reason.split())
        with self._database.transaction():
            if same := self._select("kind = ? AND text = ? AND state != 'applied'", kind, text):
                raise AutomatonError(f"That is proposal {same[0].id}, which is {same[0].state}.")
            if len(self.open()) >= _MOST_OPEN:
                raise AutomatonError(f"{_MOST_OPEN} proposals already wait for your owner.")
            number = self._database.insert(
                "proposals",
                at=self._core.clock.now(),
                kind=kind,
                state=ProposalState.OPEN,
                reason=reason,
                text=text,
                tainted=tainted,
            )
            what = "a new genesis" if kind is ProposalKind.GENESIS else "a patch to its runtime"
            self._core.audit.record("self", f"proposal {number}, {what}: {reason}")
            self._core.notices.tell(
                NoticeKind.APPROVAL,
                f"`automaton proposals {number}` shows {what} that the agent proposes"
                f"{mark(tainted)}. Its reason: {excerpt(reason, 200)}",
                dedupe_key=f"proposal:{number}",
            )
        return self.get(number)

    def open(self) -> list[Proposal]:
        return self._select("state = ? ORDER BY id", ProposalState.OPEN)

    def get(self, number: int) -> Proposal:
        if 0 < number < 2**63 and (found := self._select("id = ?", number)):
            return found[0]
        raise AutomatonError(f"There is no proposal {number}. See `automaton proposals`.")

    def undecided(self, number: int) -> Proposal:
        if (proposal := self.get(number)).state is not ProposalState.OPEN:
            raise AutomatonError(f"Proposal {number} was already {proposal.state}.")
        return proposal

    def close(self, number: int, state: ProposalState) -> None:
        with self._database.transaction():
            proposal = self.undecided(number)
            decision = f"{state} {proposal.kind} proposal {number}"
            self._database.update("proposals", number, state=state)
            self._core.audit.record("owner", decision)
            self._core.notices.clear(f"proposal:{number}")
            self._core.inbox.post(Reason.NEWS, f"Your owner {decision}.", exposure=Exposure.NONE)

    def _select(self, condition: str, *values: object) -> list[Proposal]:
        sql = f"SELECT * FROM proposals WHERE {condition}"
        return self._database.records(Proposal, sql, *values)
