"""Imports the owner's episodes from JSON Lines, and reads the times that they name."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.json_lines import JsonLine
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.core.text import Origin, count, excerpt
from automaton.features.memory.entry import Memory, MemoryKind, imported_key
from automaton.features.memory.store import Memories

# The running agent waits for each batch, and must not wait long.
_BATCH = 2000
_LONGEST_LABEL = 2000
_LONGEST_TIME = 100
_FILLERS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))


@dataclass(frozen=True)
class ImportedMemories:
    added: int
    replaced: int
    unchanged: int
    times_kept_as_text: int


def import_episodes(core: Core, records: Sequence[JsonLine]) -> ImportedMemories:
    """Store the records as episodes, or none unless all are sound. A known id is replaced."""
    episodes, memories = _episodes(records), Memories(core)
    changed, replaced = [], 0
    for key, episode in episodes.items():
        earlier = memories.by_key(MemoryKind.EPISODIC, key)
        if earlier is None or replace(earlier, id=0) != episode:
            changed.append(episode)
            replaced += earlier is not None
    for start in range(0, len(changed), _BATCH):
        memories.keep_all(changed[start : start + _BATCH])
    if changed:
        core.audit.record("owner", f"imported {count(len(changed), 'episode')}")
    as_text = sum(bool(episode.time_text) for episode in episodes.values())
    return ImportedMemories(
        len(changed) - replaced, replaced, len(episodes) - len(changed), as_text
    )


def _episodes(records: Sequence[JsonLine]) -> dict[str, Memory]:
    episodes: dict[str, Memory] = {}
    for record in records:
        episode, key = _episode(record), imported_key(record.get("id"))
        if episodes.setdefault(key, episode) != episode:
            raise AutomatonError(
                f"{record.place} repeats the id {excerpt(str(episode.public_id), 60)!r} for "
                "another episode. Give each its own."
            )
    return episodes


def _episode(record: JsonLine) -> Memory:
    text, session, time = record.text("text"), _label(record, "session"), _label(record, "time")
    if not _label(record, "id"):
        raise AutomatonError(f'{record.place} has no "id" value. Give every record one.')
    if len(text) > MOST_MESSAGE_CHARACTERS:
        raise AutomatonError(
            f"{record.place} has a text of over {MOST_MESSAGE_CHARACTERS:,} characters. Split it."
        )
    at = parse_time(time) if time else None
    return Memory(
        MemoryKind.EPISODIC,
        text,
        key=imported_key(record.get("id")),
        origin=Origin.OWNER,
        at=at,
        time_text=time if at is None else "",
        session=imported_key(session) if session else None,
        details={"id": record.get("id"), "session": session or None},
    )


def _label(record: JsonLine, name: str) -> str:
    """Give a string or a number as text, which is empty if the value is absent."""
    value = record.get(name)
    endless = isinstance(value, float) and not math.isfinite(value)
    if isinstance(value, bool | list | dict) or endless:
        raise AutomatonError(f'{record.place} has an unusable "{name}". Write a string or number.')
    if len(text := "" if value is None else str(value).strip()) > _LONGEST_LABEL:
        raise AutomatonError(
            f'{record.place} has over {_LONGEST_LABEL:,} characters in "{name}". Shorten it.'
        )
    return text


@lru_cache(maxsize=1000)
def parse_time(text: str) -> float | None:
    """Read a time, or give None unless it names exactly one day. With no zone it is UTC."""
    if unix := re.fullmatch(r"([0-9]{9,10})(?:[0-9]{3}|\.[0-9]+)?", text):
        return float(unix[1])
    try:
        moment = _parse_iso(text) or _parse_written(text[:_LONGEST_TIME])
        if moment is None:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, ArithmeticError, Warning):
        return None


def _parse_iso(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _parse_written(text: str) -> datetime | None:
    """Read it in two ways, which differ if a part is missing or day and month could be swapped."""
    from dateutil.parser import parse

    year_first = bool(re.match(r"\d{4}\D", text))
    dotted = bool(re.match(r"\d\d?\.\d\d?\.", text))  # Those who write dots put the day first.
    with warnings.catch_warnings(action="error"):  # An unknown zone is only a warning.
        one = parse(text, default=_FILLERS[0], dayfirst=dotted)
        other = parse(text, default=_FILLERS[1], dayfirst=not year_first)
    return one if one == other else None
