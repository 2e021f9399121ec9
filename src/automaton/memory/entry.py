"""One memory of any kind, and how it reads."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from automaton.core.clock import utc
from automaton.core.origin import OUTSIDE_MARK, Origin
from automaton.core.text import excerpt

OWN_ID_PREFIX = "mem-"
_IMPORTED = "import:"


class Kind(StrEnum):
    """The search index is laid out in this order, so a new kind goes at the end."""

    RELATIONSHIP = "relationship"
    EPISODIC = "episodic"
    WORKING = "working"
    SEMANTIC = "semantic"
    PROCEDURAL = "procedural"


@dataclass(frozen=True)
class Memory:
    kind: Kind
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
        return self.kind is Kind.EPISODIC and "id" in self.details

    @property
    def public_id(self) -> object:
        return self.details["id"] if self.imported else f"{OWN_ID_PREFIX}{self.id}"

    @property
    def content(self) -> str:
        return f"{self.title}: {self.text}" if self.title else self.text

    @property
    def when(self) -> str:
        return self.time_text if self.at is None else f"{utc(self.at):%Y-%m-%d}"

    @property
    def tag(self) -> str:
        """How a line about it begins."""
        return f"[{OWN_ID_PREFIX}{self.id}, "

    def line(self, most: int, passage: str = "") -> str:
        """For the model. The labels come first, so that no text can push them out."""
        labels = (
            self._source(),
            excerpt(self.when, 40),
            self._standing(),
            "archived" * self.archived,
            OUTSIDE_MARK * self.tainted,
        )
        body = excerpt(passage or self.content, most)
        return f"{self.tag}{', '.join(filter(None, labels))}] {body}"

    def _source(self) -> str:
        if self.origin is Origin.OWNER:
            return "your owner imported" if self.imported else "your owner said"
        nouns = {
            Kind.RELATIONSHIP: "contact",
            Kind.EPISODIC: "past work",
            Kind.WORKING: self.details.get("type"),
            Kind.SEMANTIC: "fact",
            Kind.PROCEDURAL: "procedure",
        }
        return f"your {nouns[self.kind]}"

    def _standing(self) -> str:
        match self.kind:
            case Kind.RELATIONSHIP:
                counts = (f"{name} {n}" for name, n in self.details["dealings"].items())
                return ", ".join([f"trust {self.weight:.2f}", *counts])
            case Kind.PROCEDURAL:
                return f"worked {self.details['successes']}, failed {self.details['failures']}"
            case Kind.SEMANTIC if self.weight < 1:
                return f"confidence {self.weight:g}"
            case Kind.EPISODIC if self.details.get("outcome") in ("failure", "partial"):
                return str(self.details["outcome"])
        return ""


def imported_key(public_id: object) -> str:
    return f"{_IMPORTED}{public_id}"
