"""Reads a time as programs and people write it, and never guesses."""

import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache

_LONGEST = 100
_FILLERS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))


@lru_cache(maxsize=1000)
def parse_time(text: str) -> float | None:
    """None unless it names exactly one day. With no zone it is UTC."""
    if unix := re.fullmatch(r"([0-9]{9,10})(?:[0-9]{3}|\.[0-9]+)?", text):
        return float(unix[1])
    try:
        moment = _iso(text) or _written(text[:_LONGEST])
        if moment is None:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, ArithmeticError, Warning):
        return None


def _iso(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _written(text: str) -> datetime | None:
    """Readings differ if a part is missing, or if day and month could be swapped."""
    from dateutil.parser import parse

    year_first = bool(re.match(r"\d{4}\D", text))
    dotted = bool(re.match(r"\d\d?\.\d\d?\.", text))  # Those who write dots put the day first.
    with warnings.catch_warnings(action="error"):  # An unknown zone is only a warning.
        one = parse(text, default=_FILLERS[0], dayfirst=dotted)
        other = parse(text, default=_FILLERS[1], dayfirst=not year_first)
    return one if one == other else None
