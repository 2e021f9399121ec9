"""Reads JSON Lines as people and their tools save them."""

import sys
from dataclasses import dataclass
from pathlib import Path

from automaton.core.errors import AutomatonError
from automaton.core.text import saved_text

MOST_BYTES = 50_000_000


@dataclass(frozen=True)
class JsonLine:
    place: str
    """For messages: `Line 3 of notes.jsonl`."""
    fields: dict[str, object]

    def get(self, key: str) -> object:
        """Return the value of `key`, or of the one key that differs only in case, or None."""
        if key in self.fields:
            return self.fields[key]
        alike = [name for name in self.fields if name.strip().casefold() == key.casefold()]
        if len(alike) > 1:
            raise AutomatonError(f'{self.place} has "{alike[0]}" and "{alike[1]}". Keep one.')
        return self.fields[alike[0]] if alike else None

    def text(self, key: str) -> str:
        value = self.get(key)
        if value is None:
            raise AutomatonError(f'{self.place} has no "{key}" value. Give every record one.')
        if not isinstance(value, str):
            raise AutomatonError(f'{self.place} has a "{key}" that is not a string. Quote it.')
        return value


def read_json_lines(path: Path | None, most_bytes: int = MOST_BYTES) -> list[JsonLine]:
    """Parse an object from each line that is not blank. With no path, read standard input."""
    return [
        _parse(line, f"Line {number} of {_name(path)}")
        for number, line in enumerate(read_lines(path, most_bytes), 1)
        if line.strip()
    ]


def read_lines(path: Path | None, most_bytes: int = MOST_BYTES) -> list[str]:
    """Read all lines, blank ones too, so that each keeps its number."""
    text = _read(path, _name(path), most_bytes)
    # Not splitlines(): a JSON string may hold U+2028 as it is.
    return text.removesuffix("\n").split("\n") if text else []


def _name(path: Path | None) -> str:
    return str(path) if path else "standard input"


def _read(path: Path | None, name: str, most_bytes: int) -> str:
    if path:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    else:
        data = sys.stdin.buffer.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise AutomatonError(f"The limit is {most_bytes:,} bytes, and {name} has more. Split it.")
    try:
        return saved_text(data)
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise AutomatonError(
            f"Line {number} of {name} is not UTF-8 text. Save it again as UTF-8."
        ) from None


def _parse(line: str, place: str) -> JsonLine:
    from pydantic_core import from_json

    try:
        value = from_json(line)
    except ValueError as error:
        cause = str(error).replace("at line 1 column", "at column")
        raise AutomatonError(f"{place} is not JSON: {cause}. Write one object a line.") from None
    if not isinstance(value, dict):
        raise AutomatonError(f"{place} is not a JSON object. Write one object a line.")
    return JsonLine(place, value)
