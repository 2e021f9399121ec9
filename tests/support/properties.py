"""Strategies for the property tests. `--hypothesis-profile thorough` runs many more examples."""

import copy
from contextlib import contextmanager, suppress

from hypothesis import settings
from hypothesis import strategies as st

from automaton.core.errors import AutomatonError
from automaton.core.fields import parse_address

_THOROUGH = settings.default is settings.get_profile("thorough")
few = settings() if _THOROUGH else settings(max_examples=20)
addresses = st.binary(min_size=20, max_size=20).map(lambda raw: parse_address(f"0x{raw.hex()}"))
_ODD = (
    "",
    " ",
    "\0",
    "\r",
    "\n",
    "\t",
    "\x85",
    "\xa0",
    "\u2028",
    "\ufeff",
    "\u00b2",
    "\u0663",
    "é",
)
_ODD_VALUES = (None, True, -1, 0, 1.5, 1e400, 10**30, "", "0" * 5000 + "1", [], [[]], {}, {"a": {}})
json_values = st.sampled_from(_ODD_VALUES) | st.text(max_size=5) | st.integers()


def made_of(*pieces, most=12):
    """Text from a format's own pieces, which reaches deeper than random letters do."""
    piece = st.sampled_from(pieces) | st.sampled_from(_ODD) | st.characters(codec="utf-8")
    return st.lists(piece, max_size=most).map("".join)


@st.composite
def damaged(draw, sound):
    """Text or bytes with a few short stretches replaced."""
    patches = (
        st.binary(max_size=3) if isinstance(sound, bytes) else made_of(*"[]{}\"':,#=.-9", most=2)
    )
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(sound)))
        patch = draw(patches)
        sound = sound[:at] + patch + sound[at + draw(st.sampled_from([len(patch), 0, 1, 9])) :]
    return sound


@st.composite
def altered(draw, sound):
    """A JSON document with one value, at any depth, replaced or left out."""
    document = copy.deepcopy(sound)
    holder, key = draw(st.sampled_from(list(_places(document))))
    if draw(st.integers(0, 4)):
        holder[key] = draw(json_values)
    else:
        del holder[key]
    return document


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)


def value_or_refusal(read, *arguments):
    """None for an error of our own, which must be fit to show. Any other error fails the test."""
    try:
        return read(*arguments)
    except AutomatonError as error:
        assert str(error).strip()
        return None


class _Undone(Exception):
    pass


@contextmanager
def undone(database):
    """Lets the examples of one test share a home."""
    with suppress(_Undone), database.transaction():
        yield
        raise _Undone
