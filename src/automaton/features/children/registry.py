"""Records every descendant at the root, before anything of it is made."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.database import Row
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address
from automaton.core.switch import Control
from automaton.core.text import storable
from automaton.features.children import LINEAGE
from automaton.features.children.protocol import ROOT, ChildStage, Descendant, Figures
from automaton.runtime.hooks import AFTER_RESTORE

_MIGRATIONS = [
    """
    CREATE TABLE members (
        id TEXT PRIMARY KEY,
        parent TEXT NOT NULL,
        name TEXT NOT NULL,
        genesis TEXT NOT NULL,
        host TEXT NOT NULL,
        network TEXT NOT NULL,
        born_at REAL NOT NULL,
        stage TEXT NOT NULL,
        since REAL NOT NULL,
        address TEXT,
        constitution TEXT,
        held TEXT,
        payee TEXT,
        imposed TEXT NOT NULL DEFAULT 'active',
        failures INTEGER NOT NULL DEFAULT 0,
        retry_at REAL NOT NULL DEFAULT 0,
        problem TEXT,
        visited_at REAL NOT NULL DEFAULT 0,
        figures TEXT,
        settings TEXT,
        terms TEXT,
        notices_after INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE lifecycle (
        id INTEGER PRIMARY KEY,
        member TEXT NOT NULL,
        at REAL NOT NULL,
        stage TEXT NOT NULL,
        reason TEXT NOT NULL
    );
    CREATE INDEX lifecycle_by_member ON lifecycle (member, id);
    CREATE INDEX members_by_birth ON members (born_at);
    """,
    """
    ALTER TABLE members ADD COLUMN birth_in_doubt INTEGER NOT NULL DEFAULT 0;
    UPDATE members SET birth_in_doubt = true WHERE id IN (
        SELECT each.value FROM state, json_each(state.value) AS each
        WHERE state.key = 'births_in_doubt'
    );
    DELETE FROM state WHERE key = 'births_in_doubt';
    """,
    "ALTER TABLE members ADD COLUMN unreached TEXT;",
]
ADOPTED = "original"
"""The host of children that came with an imported agent. No command reaches them."""
_MOST_DEPARTED_LISTED = 20
# Of one member's transitions. The audit log has those between.
_FIRST_KEPT, _LATEST_KEPT = 20, 200


class StopReason(StrEnum):
    """Says why a member stays stopped although its ancestors run."""

    PARENT = "its parent stopped it"
    CONSTITUTION = "its constitution was changed"
    LEAVING = "it is being cleaned up"


@dataclass(frozen=True)
class Member:
    id: str
    parent: str
    name: str
    genesis: str
    host: str
    network: str
    born_at: float
    stage: ChildStage
    since: float
    address: Address | None
    constitution: str | None
    """The SHA-256 that it was given."""
    held: StopReason | None
    payee: Address | None
    """Where the owner wants its USDC when it is cleaned up, if not with its heir."""
    imposed: Control
    """The position that the root last put its switch in."""
    failures: int
    retry_at: float
    problem: str | None
    visited_at: float
    """The time of the last sync."""
    figures: Figures | None
    settings: str | None
    """What its children inherit, as JSON."""
    terms: str | None
    """A digest of what it last inherited."""
    notices_after: int
    birth_in_doubt: bool
    """It had no address in a backup that was restored, and may have been funded since."""
    unreached: str | None
    """Why the latest sync failed, if it did."""

    @property
    def leaving(self) -> bool:
        return self.held is StopReason.LEAVING

    @property
    def stopped_by_parent(self) -> bool:
        return self.held is StopReason.PARENT

    @property
    def as_descendant(self) -> Descendant:
        return Descendant(**{name: getattr(self, name) for name in Descendant.model_fields})


@dataclass(frozen=True)
class Transition:
    at: datetime
    stage: ChildStage
    reason: str


def new_id(name: str) -> str:
    """Make an id that is fit for a folder, a DNS label and a command line."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:24].strip("-")
    return f"{slug if slug[:1].isalpha() else 'child' + slug}-{secrets.token_hex(4)}"


def require_id(claimed: str) -> None:
    """Refuse any other id. A parent chooses it, and a host makes and deletes whatever has it."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,30}-[0-9a-f]{8}", claimed):
        raise AutomatonError("Its id is not one that this release makes.")


class FamilyRegistry:
    def __init__(self, core: Core) -> None:
        core.database.migrate("register", _MIGRATIONS)
        self._core = core
        self._database = core.database

    def add(self, member_id: str, parent: str, name: str, genesis: str) -> None:
        host = LINEAGE.of(self._core.settings).host
        self._insert(member_id, parent, name, genesis, host, ChildStage.REQUESTED)

    def adopt(
        self, *, name: str, address: str | None, genesis: str, status: str, born_at: float
    ) -> None:
        """List a child of the TypeScript original."""
        stage = ChildStage(status) if status in tuple(ChildStage) else ChildStage.UNHEALTHY
        member_id, problem = new_id(name), f"It runs the original, out of reach; it was {status}."
        self._insert(member_id, ROOT, name, genesis, ADOPTED, stage)
        self.update(member_id, address=address, born_at=born_at, problem=problem)

    def get(self, member_id: str) -> Member:
        return self._select("id = ?", member_id)[0]

    def living(self, below: str = ROOT) -> list[Member]:
        """List those that count against the limits, parents before their children."""
        members = self._select("stage != 'cleaned_up' AND host != ? ORDER BY rowid", ADOPTED)
        return _under(below, members)

    def listed(self, below: str = ROOT) -> list[Member]:
        """List the living, the adopted, and the latest to be cleaned up."""
        departed = "SELECT id FROM members WHERE stage = 'cleaned_up' ORDER BY since DESC LIMIT ?"
        condition = f"stage != 'cleaned_up' OR id IN ({departed}) ORDER BY rowid"
        return _under(below, self._select(condition, _MOST_DEPARTED_LISTED))

    def ancestors(self, member_id: str) -> list[Member]:
        """List them nearest first, without the root."""
        parent = ROOT if member_id == ROOT else self.get(member_id).parent
        return [] if parent == ROOT else [self.get(parent), *self.ancestors(parent)]

    def named(self, name: str, below: str) -> Member:
        """Find the one that the owner means by a name or an id, a living one if possible."""
        found = [m for m in self.listed(below) if name.strip().lower() in (m.id, m.name.lower())]
        found = [m for m in found if m.stage is not ChildStage.CLEANED_UP] or found[-1:]
        if len(found) > 1:
            raise InputError(
                f"Several are called {name}. Give one of: {', '.join(m.id for m in found)}."
            )
        if not found:
            raise InputError(f"There is no child {name!r}. See `automaton children`.")
        return found[0]

    def births_since(self, moment: float) -> int:
        sql = "SELECT count(*) FROM members WHERE born_at > ? AND host != ?"
        return int(self._database.value(sql, moment, ADOPTED))

    def move(self, member_id: str, stage: ChildStage, reason: str = "") -> None:
        with self._database.transaction():
            before = self.get(member_id).stage
            assert before.may_become(stage), f"{member_id} cannot go from {before} to {stage}"
            self.update(member_id, stage=stage, since=self._core.clock.now())
            self._record(member_id, stage, reason)

    def update(self, member_id: str, **columns: object) -> None:
        self._database.update("members", member_id, **columns)

    def history(self, member_id: str) -> list[Transition]:
        sql = "SELECT at, stage, reason FROM lifecycle WHERE member = ? ORDER BY id"
        return self._database.records(Transition, sql, member_id)

    def has_been(self, member_id: str, stage: ChildStage) -> bool:
        sql = "SELECT 1 FROM lifecycle WHERE member = ? AND stage = ? LIMIT 1"
        return bool(self._database.row(sql, member_id, stage))

    def _insert(
        self, member_id: str, parent: str, name: str, genesis: str, host: str, stage: ChildStage
    ) -> None:
        now = self._core.clock.now()
        with self._database.transaction():
            self._database.insert(
                "members",
                id=member_id,
                parent=parent,
                name=storable(name),
                genesis=storable(genesis),
                host=host,
                network=self._core.settings.network,
                born_at=now,
                stage=stage,
                since=now,
            )
            self._record(member_id, stage, f"by {parent}, on the host {host}")

    def _record(self, member_id: str, stage: ChildStage, reason: str) -> None:
        now, reason = self._core.clock.now(), storable(reason)
        self._database.insert("lifecycle", member=member_id, at=now, stage=stage, reason=reason)
        own = "SELECT id FROM lifecycle WHERE member = ?1 ORDER BY id"
        self._database.run(
            f"DELETE FROM lifecycle WHERE member = ?1 AND id NOT IN ({own} LIMIT {_FIRST_KEPT}) "
            f"AND id NOT IN ({own} DESC LIMIT {_LATEST_KEPT})",
            member_id,
        )
        self._core.audit.record("lineage", f"{member_id} is {stage}. {reason}".strip())

    def _select(self, condition: str, *values: object) -> list[Member]:
        rows = self._database.rows(f"SELECT * FROM members WHERE {condition}", *values)
        return [_member(row) for row in rows]


def _under(ancestor: str, members: list[Member]) -> list[Member]:
    """Pick the descendants of an ancestor, depth first."""
    children = (member for member in members if member.parent == ancestor)
    return [each for child in children for each in (child, *_under(child.id, members))]


def _member(row: Row) -> Member:
    columns = dict(row)
    columns |= {
        "stage": ChildStage(row["stage"]),
        "held": row["held"] and StopReason[row["held"]],
        "imposed": Control(row["imposed"]),
        "birth_in_doubt": bool(row["birth_in_doubt"]),
        "figures": row["figures"] and Figures.model_validate_json(row["figures"]),
    }
    return Member(**columns)


@AFTER_RESTORE
def doubt_births(core: Core) -> None:
    registry = FamilyRegistry(core)
    with core.database.transaction():
        for member in registry.living():
            registry.update(member.id, birth_in_doubt=not member.address)
