"""Patterns that cost nothing until they are used."""

import re
from functools import cache


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Unlike the cache of `re`, which every library shares, this one never forgets."""
    return re.compile(pattern)
