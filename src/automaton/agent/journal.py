"""Keeps wakes, turns and tool calls on disk. A wake that is cut off resumes from here."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import TYPE_CHECKING

from automaton.agent.pictures import Picture, from_column, to_column
from automaton.agent.policy import DISPATCHER
from automaton.core.clock import DAY, Clock, utc
from automaton.core.clock_jumps import safe_now
from automaton.core.database import NEWEST, Database, Row
from automaton.core.text import json_object
from automaton.core.usd import ZERO, Usd
from automaton.models.messages import Stop
from automaton.money.limits import Cause

if TYPE_CHECKING:
    from automaton.models.records import Reply

_MIGRATIONS = [
    """
    CREATE TABLE wakes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        cause TEXT NOT NULL,
        spent_micros INTEGER NOT NULL DEFAULT 0,
        counted_from INTEGER NOT NULL DEFAULT 0,
        exposure INTEGER NOT NULL DEFAULT 0,
        aside INTEGER NOT NULL DEFAULT 0,
        summary TEXT NOT NULL DEFAULT '',
        instructions TEXT,
        ending TEXT
    );
    CREATE INDEX wakes_open ON wakes (id) WHERE ending IS NULL;
    CREATE TABLE turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        wake INTEGER NOT NULL,
        at REAL NOT NULL,
        cause TEXT NOT NULL,
        model TEXT NOT NULL,
        tier TEXT NOT NULL,
        input_tokens INTEGER NOT NULL,
        cached_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cost_micros INTEGER NOT NULL,
        text TEXT NOT NULL
    );
    CREATE INDEX turns_by_wake ON turns (wake);
    CREATE INDEX turns_own ON turns (id) WHERE cause NOT IN ('order', 'delegate', 'summary');
    CREATE TABLE calls (
        id INTEGER PRIMARY KEY,
        turn INTEGER NOT NULL,
        call_id TEXT NOT NULL,
        name TEXT NOT NULL,
        arguments TEXT NOT NULL,
        started INTEGER NOT NULL DEFAULT 0,
        result TEXT,
        effect TEXT,
        fingerprint TEXT,
        progress INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX calls_by_turn ON calls (turn);
    CREATE TABLE exchanges (turn INTEGER PRIMARY KEY, wake INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE evidence (mark TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
    CREATE INDEX evidence_by_age ON evidence (at);
    """,
    """
    DROP INDEX turns_own;
    CREATE INDEX turns_own ON turns (id)
        WHERE cause NOT IN ('order', 'delegate', 'summary', 'stranger');
    """,
    # From here on a wake's exposure, summary and instructions are its conversation's.
    """
    ALTER TABLE wakes ADD COLUMN job INTEGER;
    ALTER TABLE wakes ADD COLUMN answering INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE wakes ADD COLUMN interrupted INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE wakes ADD COLUMN cancelled INTEGER NOT NULL DEFAULT 0;
    UPDATE wakes SET answering = cause = 'owner' WHERE ending IS NULL;
    ALTER TABLE turns ADD COLUMN job INTEGER;
    ALTER TABLE turns ADD COLUMN stop TEXT NOT NULL DEFAULT 'done';
    ALTER TABLE turns ADD COLUMN service_tier TEXT NOT NULL DEFAULT 'standard';
    CREATE INDEX turns_by_job ON turns (job) WHERE job IS NOT NULL;
    ALTER TABLE calls ADD COLUMN failed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE calls ADD COLUMN flagged INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE conversations (
        id INTEGER PRIMARY KEY,
        instructions TEXT NOT NULL,
        summary TEXT NOT NULL,
        exposure INTEGER NOT NULL,
        counted_tokens INTEGER
    );
    INSERT INTO conversations
        SELECT id, coalesce(instructions, ''), iif(instructions IS NULL, summary, ''), exposure,
            NULL
        FROM wakes WHERE ending IS NULL;
    ALTER TABLE exchanges RENAME TO whole_exchanges;
    CREATE TABLE exchanges (
        turn INTEGER PRIMARY KEY,
        conversation INTEGER NOT NULL,
        background TEXT NOT NULL DEFAULT '',
        news TEXT NOT NULL DEFAULT '',
        said TEXT NOT NULL,
        status TEXT NOT NULL DEFAULT '',
        flagged INTEGER NOT NULL DEFAULT 0,
        response BLOB NOT NULL,
        form INTEGER NOT NULL DEFAULT 0,
        told INTEGER NOT NULL DEFAULT 0
    );
    INSERT INTO exchanges (turn, conversation, said, response)
        SELECT turn, wake,
            iif(json_extract(text, '$[0].parts[#-1].part_kind') = 'user-prompt',
                json_extract(text, '$[0].parts[#-1].content'), ''),
            json_remove(text, '$[0]')
        FROM (SELECT turn, wake, CAST(body AS TEXT) AS text FROM whole_exchanges);
    DROP TABLE whole_exchanges;
    """,
    """
    ALTER TABLE calls ADD COLUMN pictures TEXT;
    ALTER TABLE exchanges ADD COLUMN pictures TEXT;
    """,
]
OWNERS_CONVERSATION = 0
"""Any other has the id of its wake, and ends with that."""
_SPEAKING_TOOL = "message_owner"
_EVIDENCE_KEPT_SECONDS = 30 * DAY


@dataclass
class Call:
    call_id: str
    name: str
    arguments: str
    id: int = 0
    started: bool = False
    result: str | None = None
    effect: str | None = None
    fingerprint: str | None = None
    progress: bool = False
    failed: bool = False
    flagged: bool = False
    """Whether the screen flagged its result."""
    pictures: tuple[Picture, ...] = ()

    @property
    def tool(self) -> str:
        """Give the tool's own name, also where it was called through the dispatcher."""
        return (
            str(json_object(self.arguments).get("name")) if self.name == DISPATCHER else self.name
        )

    @property
    def told_to_owner(self) -> str:
        if not self.started or self.failed or self.tool != _SPEAKING_TOOL:
            return ""
        given = json_object(self.arguments)
        inner = given.get("arguments", given)
        given |= inner if isinstance(inner, dict) else json_object(str(inner))
        return str(given.get("text", ""))


@dataclass
class Turn:
    wake: int
    at: datetime
    cause: str
    """What woke the agent, or `owner` once the owner has spoken in the wake."""
    model: str
    tier: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: Usd
    text: str
    calls: list[Call]
    id: int = 0
    job: int | None = None
    stop: Stop = Stop.DONE
    service_tier: str = "standard"

    @classmethod
    def of(cls, reply: "Reply", wake: "Wake", at: float, cause: str, tier: str) -> "Turn":
        response, text = reply.response, reply.response.text
        calls = [Call(c.call_id, c.name, c.arguments) for c in response.tool_calls]
        # The parts of a reply that was cut are joined as they came.
        in_parts = not calls and (reply.stop is Stop.CUT or wake.reply_so_far(only_cut=True))
        return cls(
            wake=wake.id,
            at=utc(at),
            cause=cause,
            model=reply.model,
            tier=tier,
            input_tokens=response.usage.input_tokens,
            cached_tokens=response.usage.cached_tokens,
            output_tokens=response.usage.output_tokens,
            cost=reply.cost,
            text=text if in_parts else text.strip(),
            calls=[] if reply.stop is Stop.REFUSED else calls,
            job=wake.job,
            stop=reply.stop,
            service_tier=reply.service_tier,
        )

    @property
    def is_reply(self) -> bool:
        return self.stop is Stop.DONE and not self.calls

    @property
    def is_cut_reply(self) -> bool:
        return self.stop is Stop.CUT and not self.calls


@dataclass
class Wake:
    id: int
    cause: Cause
    spent: Usd = ZERO
    counted_from: int = 0
    """The brakes count from this turn on: each message of the owner's starts them afresh."""
    job: int | None = None
    aside: bool = False
    """Whether it is a subconversation's, which is never resumed."""
    answering: bool = False
    """Whether it has read the genesis, the owner's words, or the outcome of a job's request."""
    interrupted: bool = False
    """Whether the owner wrote in the middle of its work, which a reply must then not end."""
    turns: list[Turn] = field(default_factory=list)

    @property
    def conversation(self) -> int:
        return self.id if self.aside or self.job is None else OWNERS_CONVERSATION

    def reply_so_far(self, *, only_cut: bool = False) -> str:
        """Join the last turn's text to the parts before it that were cut at the limit of length.

        With `only_cut`, give those parts that the next turn is to go on from.
        """
        turns = self.counted_turns
        last = [] if only_cut else turns[-1:]
        cut = takewhile(lambda turn: turn.is_cut_reply, reversed(turns[: len(turns) - len(last)]))
        return "".join(turn.text for turn in [*reversed(list(cut)), *last])

    @property
    def counted_turns(self) -> list[Turn]:
        return self.turns[self.counted_from :]

    @property
    def fruitful(self) -> bool:
        return any(call.progress for turn in self.turns for call in turn.calls)


class Journal:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("journal", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def begin_wake(self) -> Wake:
        return Wake(self._database.insert("wakes", cause=Cause.SELF), Cause.SELF)

    def begin_subconversation(self, job: int | None) -> Wake:
        number = self._database.insert("wakes", cause=Cause.SELF, aside=True, job=job)
        return Wake(number, Cause.SELF, job=job, aside=True)

    def end_interrupted_subconversations(self) -> None:
        for row in self._database.rows("SELECT id FROM wakes WHERE ending IS NULL AND aside"):
            self.end_wake(Wake(row["id"], Cause.SELF), "was interrupted")

    def open_wake(self) -> Wake | None:
        """Find the agent's own wake that has not ended."""
        row = self._database.row("SELECT * FROM wakes WHERE ending IS NULL AND NOT aside")
        if row is None:
            return None
        return Wake(
            id=row["id"],
            cause=Cause(row["cause"]),
            spent=Usd(row["spent_micros"]),
            counted_from=row["counted_from"],
            job=row["job"],
            answering=bool(row["answering"]),
            interrupted=bool(row["interrupted"]),
            turns=self.turns_of_wake(row["id"]),
        )

    def is_awake(self) -> bool:
        """Say whether any wake is open: its own, or one for an order or a stranger."""
        return bool(self._database.value("SELECT 1 FROM wakes WHERE ending IS NULL"))

    def job_of(self, wake_id: int | None) -> int | None:
        job: int | None = self._database.value("SELECT job FROM wakes WHERE id = ?", wake_id)
        return job

    def save_wake(self, wake: Wake) -> None:
        self._database.update(
            "wakes",
            wake.id,
            cause=wake.cause,
            spent_micros=wake.spent.micros,
            counted_from=wake.counted_from,
            job=wake.job,
            answering=wake.answering,
            interrupted=wake.interrupted,
        )

    def cancel(self, wake: Wake) -> None:
        self._database.update("wakes", wake.id, cancelled=True)

    def is_cancelled(self) -> bool:
        """Say whether the owner has cancelled the agent's open wake."""
        return bool(self._database.value("SELECT 1 FROM wakes WHERE ending IS NULL AND cancelled"))

    def end_wake(self, wake: Wake, ending: str) -> None:
        """Record its ending, and remove its conversation unless that is the owner's."""
        with self._database.transaction():
            self._database.update("wakes", wake.id, ending=ending)
            self._database.run("DELETE FROM exchanges WHERE conversation = ?", wake.id)
            self._database.run("DELETE FROM conversations WHERE id = ?", wake.id)
            forgotten_before = safe_now(self._database, self._clock) - _EVIDENCE_KEPT_SECONDS
            self._database.run("DELETE FROM evidence WHERE at < ?", forgotten_before)

    def ending_of(self, wake_id: int) -> str | None:
        ending: str | None = self._database.value("SELECT ending FROM wakes WHERE id = ?", wake_id)
        return ending

    def add_turn(self, wake: Wake, turn: Turn) -> None:
        turn.id = self._database.insert(
            "turns",
            wake=wake.id,
            at=turn.at.timestamp(),
            cause=turn.cause,
            model=turn.model,
            tier=turn.tier,
            input_tokens=turn.input_tokens,
            cached_tokens=turn.cached_tokens,
            output_tokens=turn.output_tokens,
            cost_micros=turn.cost.micros,
            text=turn.text,
            job=turn.job,
            stop=turn.stop,
            service_tier=turn.service_tier,
        )
        for call in turn.calls:
            call.id = self._database.insert(
                "calls",
                turn=turn.id,
                call_id=call.call_id,
                name=call.name,
                arguments=call.arguments,
            )
        wake.turns.append(turn)
        self.save_wake(wake)

    def save_call(self, call: Call) -> None:
        self._database.update(
            "calls",
            call.id,
            started=call.started,
            result=call.result,
            effect=call.effect,
            fingerprint=call.fingerprint,
            progress=call.progress,
            failed=call.failed,
            flagged=call.flagged,
            pictures=to_column(call.pictures),
        )

    def is_news(self, mark: str) -> bool:
        """Say whether this evidence is unseen in the past month, and count it as seen."""
        seen = self._database.value("SELECT 1 FROM evidence WHERE mark = ?", mark)
        self._database.run("INSERT OR REPLACE INTO evidence VALUES (?, ?)", mark, self._clock.now())
        return not seen

    def has_replied(self, wake_id: int) -> bool:
        """Say whether the wake has given a reply since the owner's latest message."""
        read_at = self._database.value("SELECT counted_from FROM wakes WHERE id = ?", wake_id)
        turns = self._turns("wake = ? ORDER BY id LIMIT -1 OFFSET ?", wake_id, read_at)
        return any(turn.is_reply for turn in turns)

    def turn_count(self) -> int:
        return self._database.value("SELECT max(id) FROM turns") or 0

    def effects_since(self, moment: float, most: int) -> list[str | None]:
        """List the effects of the calls made since then, or of the last `most` of them."""
        calls = self._database.run(
            "SELECT effect, (SELECT at FROM turns WHERE id = turn) AS at FROM calls "
            "ORDER BY id DESC LIMIT ?",
            most,
        )
        return [row["effect"] for row in takewhile(lambda row: row["at"] > moment, calls)]

    def latest_turns(self, most: int, *, before: int = NEWEST) -> list[Turn]:
        """List the latest turns, oldest first."""
        return self._turns("id < ? ORDER BY id DESC LIMIT ?", before, most)[::-1]

    def latest_own_turns(self, most: int) -> list[Turn]:
        """List the latest turns, oldest first, without those of subconversations."""
        own = "cause NOT IN ('order', 'delegate', 'summary', 'stranger')"
        return self._turns(f"{own} ORDER BY id DESC LIMIT ?", most)[::-1]

    def turns_in(self, conversation: int) -> list[Turn]:
        return self._turns(
            "id IN (SELECT turn FROM exchanges WHERE conversation = ?)", conversation
        )

    def turns_of(self, job: int, most: int = -1, *, before: int = NEWEST) -> list[Turn]:
        """List a job's latest turns, oldest first."""
        return self._turns("job = ? AND id < ? ORDER BY id DESC LIMIT ?", job, before, most)[::-1]

    def turns_of_wake(self, wake_id: int) -> list[Turn]:
        return self._turns("wake = ? ORDER BY id", wake_id)

    def count_turns_of(self, job: int) -> int:
        return int(self._database.value("SELECT count(*) FROM turns WHERE job = ?", job))

    def turns_after(self, turn_id: int) -> list[Turn]:
        return self._turns("id > ? ORDER BY id", turn_id)

    def _turns(self, condition: str, *values: int) -> list[Turn]:
        rows = self._database.rows(f"SELECT * FROM turns WHERE {condition}", *values)
        return [self._turn(row) for row in rows]

    def _turn(self, row: Row) -> Turn:
        columns = dict(row)
        columns.update(
            at=utc(row["at"]), cost=Usd(columns.pop("cost_micros")), stop=Stop(row["stop"])
        )
        calls = self._database.rows(
            "SELECT id, call_id, name, arguments, started, result, effect, fingerprint, progress, "
            "failed, flagged, pictures FROM calls WHERE turn = ? ORDER BY id",
            row["id"],
        )
        return Turn(**columns, calls=[_call(call) for call in calls])


def _call(row: Row) -> Call:
    columns = dict(row)
    return Call(pictures=from_column(columns.pop("pictures")), **columns)
