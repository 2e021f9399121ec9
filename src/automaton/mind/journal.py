"""Wakes, turns and tool calls on disk. A wake that is cut off resumes from here."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from automaton.core.clock import DAY, Clock, utc
from automaton.core.database import NEWEST, Database, Row
from automaton.core.money import ZERO, Usd
from automaton.core.origin import Exposure
from automaton.treasury.limits import Cause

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
]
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


@dataclass
class Wake:
    id: int
    cause: Cause
    spent: Usd = ZERO
    counted_from: int = 0
    """The brakes count from this turn on: each message of the owner's starts them afresh."""
    exposure: Exposure = Exposure.NONE
    summary: str = ""
    """Of the conversation before the present one."""
    instructions: str | None = None
    """Fixed while the conversation lasts. None before it starts."""
    turns: list[Turn] = field(default_factory=list)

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

    def begin_aside(self) -> Wake:
        return Wake(self._database.insert("wakes", cause=Cause.SELF, aside=True), Cause.SELF)

    def end_interrupted_asides(self) -> None:
        for row in self._database.rows("SELECT id FROM wakes WHERE ending IS NULL AND aside"):
            self.end_wake(Wake(row["id"], Cause.SELF), "was interrupted")

    def open_wake(self) -> Wake | None:
        """The agent's own."""
        row = self._database.row("SELECT * FROM wakes WHERE ending IS NULL AND NOT aside")
        if row is None:
            return None
        return Wake(
            row["id"],
            Cause(row["cause"]),
            Usd(row["spent_micros"]),
            row["counted_from"],
            Exposure(row["exposure"]),
            row["summary"],
            row["instructions"],
            self._turns("wake = ? ORDER BY id", row["id"]),
        )

    def save_wake(self, wake: Wake) -> None:
        self._database.update(
            "wakes",
            wake.id,
            cause=wake.cause,
            spent_micros=wake.spent.micros,
            counted_from=wake.counted_from,
            exposure=wake.exposure,
            summary=wake.summary,
            instructions=wake.instructions,
        )

    def end_wake(self, wake: Wake, ending: str) -> None:
        self.drop_conversation(wake)
        self._database.update("wakes", wake.id, ending=ending, summary="")
        forgotten_before = self._clock.now() - _EVIDENCE_KEPT_SECONDS
        self._database.run("DELETE FROM evidence WHERE at < ?", forgotten_before)

    def ending_of(self, wake_id: int) -> str | None:
        ending: str | None = self._database.value("SELECT ending FROM wakes WHERE id = ?", wake_id)
        return ending

    def exchanges(self, wake: Wake) -> list[bytes]:
        sql = "SELECT body FROM exchanges WHERE wake = ? ORDER BY turn"
        return [row["body"] for row in self._database.rows(sql, wake.id)]

    def drop_conversation(self, wake: Wake) -> None:
        with self._database.transaction():
            wake.instructions = None
            self.save_wake(wake)
            self._database.run("DELETE FROM exchanges WHERE wake = ?", wake.id)

    def add_turn(self, wake: Wake, turn: Turn, exchange: bytes) -> None:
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
        )
        for call in turn.calls:
            call.id = self._database.insert(
                "calls",
                turn=turn.id,
                call_id=call.call_id,
                name=call.name,
                arguments=call.arguments,
            )
        self._database.insert("exchanges", turn=turn.id, wake=wake.id, body=exchange)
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
        )

    def is_news(self, mark: str) -> bool:
        """Whether this evidence is unseen in the past month. It counts as seen from now on."""
        seen = self._database.value("SELECT 1 FROM evidence WHERE mark = ?", mark)
        self._database.run("INSERT OR REPLACE INTO evidence VALUES (?, ?)", mark, self._clock.now())
        return not seen

    def turn_count(self) -> int:
        return self._database.value("SELECT max(id) FROM turns") or 0

    def effects_since(self, moment: float, most: int) -> list[str | None]:
        """Of the calls made since then, or of the last `most` of them."""
        calls = self._database.run(
            "SELECT effect, (SELECT at FROM turns WHERE id = turn) AS at FROM calls "
            "ORDER BY id DESC LIMIT ?",
            most,
        )
        return [row["effect"] for row in takewhile(lambda row: row["at"] > moment, calls)]

    def latest_turns(self, most: int, *, before: int = NEWEST) -> list[Turn]:
        """Oldest first."""
        return self._turns("id < ? ORDER BY id DESC LIMIT ?", before, most)[::-1]

    def latest_own_turns(self, most: int) -> list[Turn]:
        """Oldest first, and without those of conversations aside."""
        own = "cause NOT IN ('order', 'delegate', 'summary', 'stranger')"
        return self._turns(f"{own} ORDER BY id DESC LIMIT ?", most)[::-1]

    def turns_after(self, turn_id: int) -> list[Turn]:
        return self._turns("id > ? ORDER BY id", turn_id)

    def _turns(self, condition: str, *values: int) -> list[Turn]:
        rows = self._database.rows(f"SELECT * FROM turns WHERE {condition}", *values)
        return [self._turn(row) for row in rows]

    def _turn(self, row: Row) -> Turn:
        columns = dict(row)
        columns.update(at=utc(row["at"]), cost=Usd(columns.pop("cost_micros")))
        calls = self._database.rows(
            "SELECT id, call_id, name, arguments, started, result, effect, fingerprint, progress "
            "FROM calls WHERE turn = ? ORDER BY id",
            row["id"],
        )
        return Turn(**columns, calls=[Call(**call) for call in calls])
