"""What facts, notes, episodes and procedures are made of."""

import json
from enum import StrEnum

from automaton.memory.entry import Kind, Memory

GOAL = "goal"


class Outcome(StrEnum):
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
    """With no key it replaces nothing."""
    return Memory(
        Kind.SEMANTIC,
        value,
        title=f"{category}/{key}" if key else "",
        key=json.dumps([name_key(category), name_key(key)]) if key else None,
        weight=confidence,
        details={"category": category, "key": key, "source": source},
    )


def note(type_: str, content: str, priority: float, expires_at: float | None = None) -> Memory:
    """Writing the same one again only changes its priority and expiry."""
    return Memory(
        Kind.WORKING,
        content,
        key=f"{type_}:{name_key(content)}",
        weight=priority,
        expires_at=expires_at,
        details={"type": type_},
    )


def episode(summary: str, activity: Activity, outcome: Outcome, wake: int) -> Memory:
    return Memory(
        Kind.EPISODIC,
        summary,
        weight=IMPORTANCE[activity],
        session=f"wake:{wake}",
        wake=wake,
        details={"class": activity, "outcome": outcome},
    )


def procedure(name: str, description: str, steps: list[str]) -> Memory:
    numbered = " ".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    return Memory(
        Kind.PROCEDURAL,
        f"{description} Steps: {numbered}",
        title=name,
        key=name_key(name),
        details={"steps": steps, "successes": 0, "failures": 0},
    )


def name_key(name: str) -> str:
    return " ".join(name.casefold().split())
