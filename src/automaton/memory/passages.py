"""The part of a long memory that is worth its tokens."""

import textwrap

from automaton.memory.terms import terms

_MOST_QUERY_CHARACTERS = 1000


def best_passage(text: str, query: str, most: int) -> str:
    """At most `most` characters, where the most of the query's terms meet."""
    if len(text) <= most:
        return text
    wanted = set(terms(query[-_MOST_QUERY_CHARACTERS:]))
    thirds = textwrap.wrap(text, most // 3 - 2, break_on_hyphens=False) or [""]
    held = [wanted.intersection(terms(third)) for third in thirds]

    def merit(start: int) -> tuple[int, int]:
        # Among equals, the one with the match in its middle keeps both of its sides.
        window = held[start : start + 3]
        return len(set().union(*window)), len(window[len(window) // 2])

    start = max(range(max(1, len(thirds) - 2)), key=merit)
    return "…" * (start > 0) + " ".join(thirds[start : start + 3]) + "…" * (start + 3 < len(thirds))
