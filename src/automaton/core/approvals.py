"""Keeps the actions that wait for the owner. An approval covers one action, once, for a day."""

import json
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE, backoff, utc
from automaton.core.database import NEWEST, Row
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.text import Exposure, excerpt, storable

_MIGRATIONS = [
    """
    CREATE TABLE approvals (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        state TEXT NOT NULL,
        expires_at REAL NOT NULL,
        tool TEXT NOT NULL,
        arguments TEXT NOT NULL,
        terms TEXT NOT NULL,
        action TEXT NOT NULL,
        reason TEXT NOT NULL
    );
    CREATE INDEX approvals_by_state ON approvals (state, expires_at);
    """,
    """
    ALTER TABLE approvals ADD COLUMN descendant TEXT;
    ALTER TABLE approvals ADD COLUMN number_there INTEGER;
    CREATE INDEX approvals_by_descendant ON approvals (descendant, state);
    """,
    "ALTER TABLE approvals ADD COLUMN job INTEGER;",
    """
    ALTER TABLE approvals ADD COLUMN outages INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE approvals ADD COLUMN tried_at REAL;
    ALTER TABLE approvals ADD COLUMN waits_because TEXT;
    """,
    """
    ALTER TABLE approvals ADD COLUMN verdict TEXT;
    ALTER TABLE approvals ADD COLUMN moved_at REAL;
    ALTER TABLE approvals ADD COLUMN remark TEXT;
    """,
]
_MOST_PENDING = 20
_LONGEST_RETRY_SECONDS = 15 * MINUTE
_PAID_FOR_ANOTHER_PURPOSE = (
    "It is withdrawn, since you sent an equal transfer. If this is a separate one, make it again."
)


class ApprovalNeededError(AutomatonError):
    def __init__(self, action: str, reason: str, terms: dict[str, str]) -> None:
        """Describe the action. `terms` fix what its arguments leave open, such as a price."""
        super().__init__(f"This needs the owner's approval, because {reason}.")
        self.action = action
        self.reason = reason
        self.terms = terms


class ApprovalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    UNDER_WAY = "under way"
    DENIED = "denied"
    EXPIRED = "expired"
    DONE = "done"


_TO_CARRY_OUT = (ApprovalState.UNDER_WAY, ApprovalState.APPROVED)
_OPEN = (ApprovalState.PENDING, *_TO_CARRY_OUT)


@dataclass(frozen=True)
class Approval:
    id: int
    state: ApprovalState
    expires_at: datetime
    action: str
    reason: str
    tool: str
    arguments: dict[str, Any]
    terms: dict[str, str]
    descendant: str | None = None
    """Set on the root's copy of a descendant's request, which only that descendant carries out."""
    number_there: int | None = None
    job: int | None = None


@dataclass(frozen=True)
class ClosedRequest:
    id: int
    action: str
    outcome: str
    """`approved`, `denied`, `expired`, or `closed` where the owner's word was not recorded."""
    at: datetime | None
    remark: str | None
    """What the agent was told, such as the result."""


class Approvals:
    """Moves each request from pending to denied, expired or done, and tells the agent."""

    def __init__(self, core: Core) -> None:
        core.database.migrate("approvals", _MIGRATIONS)
        self._core = core
        self._database = core.database

    def ask(
        self,
        tool: str,
        arguments: dict[str, Any],
        need: ApprovalNeededError,
        job: int | None = None,
    ) -> Approval:
        """Ask the owner, unless the same request already waits or was just denied."""
        action = storable(excerpt(need.action, 600))
        with self._database.transaction():
            for earlier in self._own(*_OPEN, ApprovalState.DENIED):
                if (earlier.tool, earlier.terms) != (tool, need.terms):
                    continue
                # A denial stands whatever purpose is named next.
                if earlier.state is ApprovalState.DENIED:
                    raise AutomatonError(f"Your owner denied this (request {earlier.id}).")
                if earlier.action == action:
                    return earlier
            if len(self._own(ApprovalState.PENDING)) >= _MOST_PENDING:
                raise AutomatonError(f"{_MOST_PENDING} requests already wait for your owner.")
            return self._add(tool, arguments, need.terms, action, need.reason, job)

    def mirror(self, descendant: str, name: str, pending: list[Approval]) -> None:
        """Make the root's copies match what waits in a descendant, whose expiry counts."""
        states = (ApprovalState.PENDING, ApprovalState.APPROVED, ApprovalState.DENIED)
        copies = self._select("descendant = ? AND state IN (?, ?, ?)", descendant, *states)
        waiting = {(each.id, f"{name}: {each.action}"): each for each in pending}
        for copy in copies:
            if waiting.pop((copy.number_there or 0, copy.action), None) is None:
                self._move(copy, ApprovalState.DONE, None)
        for (number, action), each in waiting.items():
            copy = self._add(each.tool, each.arguments, each.terms, action, each.reason)
            self._database.update("approvals", copy.id, descendant=descendant, number_there=number)

    def decided_for(self, descendant: str) -> list[Approval]:
        decided = self.live(ApprovalState.APPROVED, ApprovalState.DENIED)
        return [each for each in decided if each.descendant == descendant]

    def live(self, *states: ApprovalState) -> list[Approval]:
        marks = ", ".join("?" * len(states))
        condition = f"state IN ({marks}) AND expires_at > ? ORDER BY id"
        return self._select(condition, *states, self._now())

    def closed(self, most: int, *, before: int = NEWEST) -> list[ClosedRequest]:
        """List the latest requests that no longer wait, oldest first."""
        outcome = "iif(state = 'done', coalesce(verdict, 'closed'), iif(state = ?1, ?1, 'expired'))"
        sql = (
            f"SELECT id, action, {outcome} AS outcome, moved_at AS at, remark FROM approvals "
            "WHERE id < ?2 AND (+state IN (?1, 'done', 'expired') OR +expires_at <= ?3) "
            "ORDER BY id DESC LIMIT ?4"
        )
        values = (ApprovalState.DENIED, before, self._now(), most)
        return self._database.records(ClosedRequest, sql, *values)[::-1]

    def decide(self, number: int, *, approve: bool) -> Approval:
        with self._database.transaction():
            states = [ApprovalState.PENDING]
            if not approve:  # Until it has run, the owner can still take an approval back.
                states.append(ApprovalState.APPROVED)
            approval = next((each for each in self.live(*states) if each.id == number), None)
            if approval is None:
                raise AutomatonError(
                    f"No request {number} waits: it is decided, under way or expired. "
                    "See `automaton approvals`."
                )
            verdict = ApprovalState.APPROVED if approve else ApprovalState.DENIED
            self._core.audit.record("owner", f"{verdict} request {number}: {approval.action}")
            self._database.update(
                "approvals", number, expires_at=self._now() + DAY, verdict=verdict
            )
            self._move(approval, verdict, None if approve else "Your owner denied it.")
            return approval

    def begin_next(self) -> Approval | None:
        """Take the next one that is due. From here on it cannot be denied."""
        with self._database.transaction():
            if approval := next(filter(self._is_due, self._own(*_TO_CARRY_OUT)), None):
                self._move(approval, ApprovalState.UNDER_WAY, None)
            return approval

    def postpone(self, approval: Approval, why: str) -> None:
        """Keep it for another try, since an outage is no answer. The owner is told once."""
        why = storable(excerpt(why, 400))
        sql = "UPDATE approvals SET outages = outages + 1, tried_at = ?, waits_because = ?"
        with self._database.transaction():
            self._database.run(f"{sql} WHERE id = ?", self._now(), why, approval.id)
            if approval.id in (each.id for each in self.postponed()):
                self._core.notices.tell(
                    NoticeKind.FAULT,
                    f"Request {approval.id} is approved, and is retried until it expires. {why}",
                    dedupe_key=f"postponed:{approval.id}",
                )

    def postponed(self) -> list[Approval]:
        return [each for each in self._own(*_TO_CARRY_OUT) if self.why_it_waits(each)]

    def why_it_waits(self, approval: Approval) -> str | None:
        sql = "SELECT waits_because FROM approvals WHERE id = ?"
        why: str | None = self._database.value(sql, approval.id)
        return why

    def allow_denial(self, approval: Approval) -> None:
        """Let the owner take back a postponed one, of which no payment is out."""
        sql = "UPDATE approvals SET state = ? WHERE id = ? AND state = ?"
        self._database.run(sql, ApprovalState.APPROVED, approval.id, ApprovalState.UNDER_WAY)

    def drop_requests_for(self, terms: dict[str, str], purpose: str) -> None:
        """Withdraw the requests for a payment that has now been made without them."""
        for approval in self._own(ApprovalState.PENDING, ApprovalState.APPROVED):
            if terms.items() <= approval.terms.items():
                news = None if approval.action.endswith(purpose) else _PAID_FOR_ANOTHER_PURPOSE
                self._move(approval, ApprovalState.DONE, news)

    def void_all(self, why: str) -> None:
        """Close every open request, descendants' too, and tell the waiting agent `why`."""
        self.expire()
        for approval in self.live(*_OPEN):
            self._move(approval, ApprovalState.DONE, why)

    def of_job(self, job: int) -> list[Approval]:
        """List the job's requests that wait for the owner, or to be carried out."""
        return [each for each in self._own(*_OPEN) if each.job == job]

    def withdraw(self, approval: Approval) -> None:
        self._move(approval, ApprovalState.DONE, None)

    def finish(self, approval: Approval, result: str, exposure: Exposure) -> None:
        """Close it, and give the agent the screened `result` with the `exposure` found in it."""
        news = f"Your owner approved it. The result:\n{result}"
        self._move(approval, ApprovalState.DONE, news, exposure)

    def expire(self) -> None:
        lapsed = "state IN ('pending', 'approved', 'under way') AND expires_at <= ?"
        for approval in self._select(lapsed, self._now()):
            with self._database.transaction():
                news = "It expired before it was carried out."
                if why := self.why_it_waits(approval):
                    news = f"It expired during an outage. The last try: {why}"
                self._move(approval, ApprovalState.EXPIRED, news)
                if approval.state in _TO_CARRY_OUT and not approval.descendant:
                    text = f"Request {approval.id} was approved. {news}"
                    self._core.notices.tell(NoticeKind.FAULT, text)

    def extend(self, seconds: float) -> None:
        """Give every open request more time, to make up for a pause."""
        sql = "UPDATE approvals SET expires_at = expires_at + ? WHERE state IN (?, ?, ?)"
        self._database.run(sql, seconds, *_OPEN)

    def _is_due(self, approval: Approval) -> bool:
        sql = "SELECT outages, tried_at FROM approvals WHERE id = ?"
        [(outages, tried_at)] = self._database.rows(sql, approval.id)
        wait = backoff(outages, first=MINUTE / 2, longest=_LONGEST_RETRY_SECONDS)
        return not outages or not 0 <= self._now() - tried_at < wait

    def _own(self, *states: ApprovalState) -> list[Approval]:
        return [approval for approval in self.live(*states) if not approval.descendant]

    def _add(
        self,
        tool: str,
        arguments: dict[str, Any],
        terms: dict[str, str],
        action: str,
        reason: str,
        job: int | None = None,
    ) -> Approval:
        number = self._database.insert(
            "approvals",
            state=ApprovalState.PENDING,
            expires_at=self._core.clock.now() + DAY,
            tool=tool,
            arguments=json.dumps(arguments),
            terms=json.dumps(terms),
            action=action,
            reason=reason,
            job=job,
        )
        self._core.notices.tell(
            NoticeKind.APPROVAL,
            f"`automaton approve {number}` or `automaton deny {number}`, asked because "
            f"{reason}. {action}",
            dedupe_key=f"approval:{number}",
        )
        return self._select("id = ?", number)[0]

    def _now(self) -> float:
        """Return the time, which stands still while the agent is paused or stopped."""
        return self._core.switch.inactive_since or self._core.clock.now()

    def _move(
        self,
        approval: Approval,
        state: ApprovalState,
        news: str | None,
        exposure: Exposure = Exposure.NONE,
    ) -> None:
        remark, now = news and storable(excerpt(news, 400)), self._core.clock.now()
        self._database.update("approvals", approval.id, state=state, moved_at=now, remark=remark)
        self._core.notices.clear(f"approval:{approval.id}")
        if state not in _TO_CARRY_OUT:
            self._core.notices.clear(f"postponed:{approval.id}")
        if news and not approval.descendant:
            job = self._core.jobs.get(approval.job)
            self._core.inbox.post(
                Reason.NEWS,
                f"Request {approval.id}: {approval.action}\n{news}",
                job=approval.job,
                # The action is in the model's words or a seller's, whatever it had read.
                exposure=max(exposure, Exposure.OUTSIDE),
                held=bool(job and job.halted),
            )

    def _select(self, condition: str, *values: object) -> list[Approval]:
        rows = self._database.rows(f"SELECT * FROM approvals WHERE {condition}", *values)
        return [_approval(row) for row in rows]


def _approval(row: Row) -> Approval:
    return Approval(
        id=row["id"],
        state=ApprovalState(row["state"]),
        expires_at=utc(row["expires_at"]),
        action=row["action"],
        reason=row["reason"],
        tool=row["tool"],
        arguments=json.loads(row["arguments"]),
        terms=json.loads(row["terms"]),
        descendant=row["descendant"],
        number_there=row["number_there"],
        job=row["job"],
    )
