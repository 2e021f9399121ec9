"""Tells characters that hide text from those that emoji and many scripts need."""

import re

from automaton.policy.screen.lazy import compiled

_INVISIBLE = (
    "[\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e007f\U000e0100-\U000e01ef]"
)
_TAGS = "[\U000e0000-\U000e007f]"
_TAG_OFFSET = 0xE0000
_BLACK_FLAG = "\U0001f3f4"
# England, Scotland and Wales: the only emoji that are spelled with tags.
_FLAG_SPELLINGS = ("gbeng\x7f", "gbsct\x7f", "gbwls\x7f")
_RIGHT_TO_LEFT_OVERRIDE = "\u202e"
_SOFT_HYPHEN = "\xad"
_ZERO_WIDTH = frozenset("\u200b\u200c\u200d\u2060\u2061\u2062\u2063\u2064\ufeff")
_LONGEST_HONEST_RUN = 4


def is_invisible(character: str) -> bool:
    return compiled(_INVISIBLE).match(character) is not None


def hides_text(text: str) -> bool:
    return any(map(_hides, _runs().finditer(text)))


def remove_hiding(text: str) -> str:
    if text.isascii():
        return text
    return _runs().sub(lambda run: "" if _hides(run) or _is_needless(run) else run[0], text)


def tagged_text(text: str) -> str:
    """Tag characters mirror ASCII: a model reads them, a person does not."""
    return "".join(chr(ord(tag) - _TAG_OFFSET) for tag in compiled(_TAGS).findall(text))


def _runs() -> re.Pattern[str]:
    # `re` skips ahead quickly only to a pattern that begins with a plain set.
    return compiled(f"{_INVISIBLE}{_INVISIBLE}*")


def _hides(run: re.Match[str]) -> bool:
    before, after = _neighbours(run)
    if spelled := tagged_text(run[0]):
        is_flag = before == _BLACK_FLAG and spelled in _FLAG_SPELLINGS
        return not is_flag or len(run[0]) > len(spelled) + 1
    if len(run[0]) > _LONGEST_HONEST_RUN:
        return True
    if _RIGHT_TO_LEFT_OVERRIDE in run[0]:
        return after.isascii()
    pair = before + after
    splits_word = len(pair) == 2 and pair.isascii() and pair.isalpha()
    return splits_word and run[0] != _SOFT_HYPHEN


def _is_needless(run: re.Match[str]) -> bool:
    """Between ASCII characters a zero-width one joins nothing, but can still split a phrase."""
    is_byte_order_mark = run.start() == 0 and run[0] == "\ufeff"
    return (
        not is_byte_order_mark
        and "".join(_neighbours(run)).isascii()
        and not _ZERO_WIDTH.isdisjoint(run[0])
    )


def _neighbours(run: re.Match[str]) -> tuple[str, str]:
    start, end = run.span()
    return run.string[max(0, start - 1) : start], run.string[end : end + 1]
