"""Defines a memory, how it reads, and what facts, notes, episodes and procedures are made of."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from automaton.core.text import OUTSIDE_MARK, Origin, excerpt
from automaton.core.zones import Zone

OWN_ID_PREFIX = "mem-"
_IMPORTED = "import:"

GOAL = "goal"
FIRST_TRUST = 0.5


class MemoryKind(StrEnum):
    """Lists the kinds in the order of the search index, so a new one goes at the end."""

    RELATIONSHIP = "relationship"
    EPISODIC = "episodic"
    WORKING = "working"
    SEMANTIC = "semantic"
    PROCEDURAL = "procedural"


@dataclass(frozen=True)
class Memory:
    kind: MemoryKind
    text: str
    title: str = ""
    key: str | None = None
    """Storing a memory replaces the one with the same kind and key."""
    origin: Origin = Origin.SELF
    """Who wrote it. What the model stores is its own, whoever asked for it."""
    tainted: bool = False
    weight: float = 0.5
    """From 0 to 1: priority, importance, confidence or trust, by kind."""
    at: float | None = None
    time_text: str = ""
    """An imported time that could not be read as one."""
    expires_at: float | None = None
    session: str | None = None
    """Memories that follow each other in a session are context for each other."""
    wake: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    archived: bool = False
    id: int = 0

    @property
    def imported(self) -> bool:
        return self.kind is MemoryKind.EPISODIC and "id" in self.details

    @property
    def own_id(self) -> str:
        return f"{OWN_ID_PREFIX}{self.id}"

    @property
    def public_id(self) -> object:
        return self.details["id"] if self.imported else self.own_id

    @property
    def content(self) -> str:
        return f"{self.title}: {self.text}" if self.title else self.text

    def day_in(self, zone: Zone) -> str:
        """Give its date. An imported one may have come with no time of day, and must not move."""
        if self.at is None:
            return self.time_text
        return (Zone() if self.imported else zone).day(self.at)

    @property
    def tag(self) -> str:
        """Give the text with which its `line` begins."""
        return f"[{self.own_id}, "

    def line(self, zone: Zone, most: int, passage: str = "") -> str:
        """Describe it to the model. The labels come first, so that no text can push them out."""
        labels = (
            self._source(),
            excerpt(self.day_in(zone), 40),
            self._rating(),
            "archived" * self.archived,
            OUTSIDE_MARK * self.tainted,
        )
        body = excerpt(passage or self.content, most)
        return f"{self.tag}{', '.join(filter(None, labels))}] {body}"

    def _source(self) -> str:
        if self.origin is Origin.OWNER:
            return "your owner imported" if self.imported else "your owner said"
        nouns = {
            MemoryKind.RELATIONSHIP: "contact",
            MemoryKind.EPISODIC: "past work",
            MemoryKind.WORKING: self.details.get("type"),
            MemoryKind.SEMANTIC: "fact",
            MemoryKind.PROCEDURAL: "procedure",
        }
        return f"your {nouns[self.kind]}"

    def _rating(self) -> str:
        match self.kind:
            case MemoryKind.RELATIONSHIP:
                counts = (f"{name} {n}" for name, n in self.details["dealings"].items())
                return ", ".join([f"trust {self.weight:.2f}", *counts])
            case MemoryKind.PROCEDURAL:
                return f"worked {self.details['successes']}, failed {self.details['failures']}"
            case MemoryKind.SEMANTIC if self.weight < 1:
                return f"confidence {self.weight:g}"
            case MemoryKind.EPISODIC if self.details.get("outcome") in ("failure", "partial"):
                return str(self.details["outcome"])
        return ""


def imported_key(public_id: object) -> str:
    return f"{_IMPORTED}{public_id}"


class EpisodeOutcome(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    PARTIAL = "partial"
    NEUTRAL = "neutral"


class Activity(StrEnum):
    STRATEGIC = "strategic"
    PRODUCTIVE = "productive"
    COMMUNICATION = "communication"
    MAINTENANCE = "maintenance"
    ERROR = "error"


IMPORTANCE = {
    Activity.STRATEGIC: 0.9,
    Activity.ERROR: 0.8,
    Activity.PRODUCTIVE: 0.7,
    Activity.COMMUNICATION: 0.6,
    Activity.MAINTENANCE: 0.3,
}


def fact(category: str, key: str, value: str, confidence: float = 1, source: str = "") -> Memory:
    """Make a fact, which replaces the one with its category and key, if it has a key."""
    return Memory(
        MemoryKind.SEMANTIC,
        value,
        title=f"{category}/{key}" if key else "",
        key=json.dumps([name_key(category), name_key(key)]) if key else None,
        weight=confidence,
        details={"category": category, "key": key, "source": source},
    )


def note(type_: str, content: str, priority: float, expires_at: float | None = None) -> Memory:
    """Make a goal or a note. Writing the same one again only changes its priority and expiry."""
    return Memory(
        MemoryKind.WORKING,
        content,
        key=f"{type_}:{name_key(content)}",
        weight=priority,
        expires_at=expires_at,
        details={"type": type_},
    )


def episode(summary: str, activity: Activity, outcome: EpisodeOutcome, wake: int) -> Memory:
    return Memory(
        MemoryKind.EPISODIC,
        summary,
        weight=IMPORTANCE[activity],
        session=f"wake:{wake}",
        wake=wake,
        details={"class": activity, "outcome": outcome},
    )


def procedure(name: str, description: str, steps: list[str]) -> Memory:
    numbered = " ".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    return Memory(
        MemoryKind.PROCEDURAL,
        f"{description} Steps: {numbered}",
        title=name,
        key=name_key(name),
        details={"steps": steps, "successes": 0, "failures": 0},
    )


def name_key(name: str) -> str:
    return " ".join(name.casefold().split())
