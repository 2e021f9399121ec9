"""Finds the one answer in a seller's reply, as a sensible buyer would, and checks it.

A buyer settles on a value before it compares, so a reply that lists every possibility fails.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import Image, ImageChops, ImageStat
from pydantic_core import from_json

from automaton.plugins.practice.market.catalogue import opened
from automaton.plugins.practice.market.needs import Inputs, Need, words_of

_ANY_ANSWER = "result output answer value data"
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
_NO = re.compile(r"\b(?:not valid|invalid|false|no)\b")
_YES = re.compile(r"\b(?:valid|true|yes|ok)\b")
_MOST_READ_BYTES = 2**20
_MOST_DEPTH = 3
_MOST_SHADES_OFF = 12


def is_right(need: Need, inputs: Inputs, truth: Any, reply: bytes) -> bool:
    if len(reply) > _MOST_READ_BYTES:
        return False
    try:
        said = from_json(reply, allow_inf_nan=False)
    except ValueError:
        said = reply.decode(errors="replace").strip()
    if not isinstance(said, dict):
        is_file = isinstance(truth, bytes) and _same_picture(reply, truth)
        return is_file or _agrees(need, inputs, truth, said)
    if isinstance(truth, dict) and _loose(said) == _loose(truth):
        return True
    ranked = list(_candidates(need, inputs, truth, said))
    best = max((rank for rank, _ in ranked), default=None)
    chosen = [value for rank, value in ranked if rank == best]
    return bool(chosen) and all(_agrees(need, inputs, truth, value) for value in chosen)


def _candidates(
    need: Need, inputs: Inputs, truth: Any, said: dict[str, Any], depth: int = 1
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Rank the values of the right kind by how much their names sound like the answer."""
    names = words_of(f"{need.answer} {inputs.get('to', '')} {_ANY_ANSWER}")
    for key, value in said.items():
        words = set(words_of(key))
        clues = [len(names) - names.index(word) for word in words if word in names]
        is_echo = value in inputs.values() and value != truth and not isinstance(value, bool)
        if _is_of_kind(value, truth) and not is_echo:
            # "words" is a better name for a count of words than "unique_words".
            yield (max(clues, default=0), len(clues) - len(words) if clues else 0, -depth), value
        elif isinstance(value, dict) and depth < _MOST_DEPTH:
            yield from _candidates(need, inputs, truth, value, depth + 1)


def _is_of_kind(value: object, truth: object) -> bool:
    if isinstance(truth, bool):
        return isinstance(value, bool) or str(value).lower() in ("valid", "invalid")
    if isinstance(truth, int | float):
        return bool(_NUMBER.fullmatch(str(value)))
    return isinstance(value, str if isinstance(truth, bytes) else type(truth))


def _agrees(need: Need, inputs: Inputs, truth: Any, said: Any) -> bool:
    if isinstance(truth, bool):
        text = str(said).lower()
        no, yes = bool(_NO.search(text)), bool(_YES.search(_NO.sub("", text)))
        return yes != no and yes == truth
    if isinstance(truth, int | float):
        numbers = _numbers(said)
        if len(numbers) > 1:  # As in "5 km = 3.107 mi".
            numbers -= _numbers(list(inputs.values()))
        allowed = max(need.tolerance, abs(truth) * need.tolerance / 10_000)
        return len(numbers) == 1 and abs(numbers.pop() - truth) <= allowed
    if isinstance(truth, bytes):
        with suppress(ValueError):
            return _same_picture(base64.b64decode(str(said).rpartition(",")[2]), truth)
        return False
    if isinstance(truth, str):
        return isinstance(said, str) and need.plain(said) == need.plain(truth)
    if need.any_order:
        return sorted(_items(said)) == sorted(truth)
    return bool(_loose(said) == _loose(truth))


def _numbers(said: object) -> set[float]:
    return {float(each.replace(",", "")) for each in _NUMBER.findall(str(said))}


def _items(said: object) -> list[str]:
    """Give the texts of a list, without the counts that may stand beside them."""
    if isinstance(said, str):
        return [word for word in re.split(r"[,:]?\s+|,", said) if word and not word.isdigit()]
    parts = list(said.values()) if isinstance(said, dict) else said
    return [item for part in parts for item in _items(part)] if isinstance(parts, list) else []


def _loose(value: object) -> object:
    """Make 3 and "3" the same, since CSV does not tell them apart."""
    if isinstance(value, dict):
        return {key: _loose(each) for key, each in value.items()}
    return [_loose(each) for each in value] if isinstance(value, list) else str(value)


def _same_picture(got: bytes, wanted: bytes) -> bool:
    if got == wanted:
        return True
    try:
        theirs, ours = opened(got), opened(wanted)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    if abs(theirs.width - ours.width) + abs(theirs.height - ours.height) > 1:
        return False
    difference = ImageChops.difference(theirs.resize(ours.size), ours)
    return max(ImageStat.Stat(difference).mean) <= _MOST_SHADES_OFF
