"""Reduces characters to the plain lower-case letters that a reader takes them for."""

import unicodedata
from collections.abc import Iterable, Mapping, Set

from automaton.policy.screen.invisible import is_invisible
from automaton.policy.screen.lazy import compiled

_MOST_REMEMBERED = 30_000
_ARABIC_TATWEEL = "\u0640"
_JAPANESE_VOICING = "\u3099\u309a"
_PUNCTUATION = dict(zip("‘’ʼ“”„«»–—−。،؟▁", '\'\'\'"""""---.,?_', strict=True))  # noqa: RUF001
# Twins look the same in any font. Cousins do only as capitals, or have honest uses beside Latin.
_TWINS = dict(zip("аеорсхуіѕјԁһԛԝο", "aeopcxyisjdhqwo", strict=True))  # noqa: RUF001
_COUSINS = dict(
    zip(
        "внкмтпгӏαβεηικνρτυχıɡɑᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ",
        "bhkmtnrlabenikvptuxigaabcdefghijklmnoprstuvwyz",
        strict=True,
    )
)
_TWINS_TO_LATIN = str.maketrans(_TWINS)
_TO_LATIN = str.maketrans(_TWINS | _COUSINS)


class _Folds(dict[int, str]):
    """Filled on demand: a table of all Unicode would take a second to build."""

    def __missing__(self, code: int) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        self[code] = folded = _fold_character(chr(code))
        return folded


_FOLDS = _Folds()


def fold(text: str) -> str:
    """NFKC in lower case, without accents and invisible characters, a character at a time."""
    return _replace_foreign(text.lower(), _FOLDS)


def latinize(folded: str) -> str:
    return _replace_foreign(folded, _TO_LATIN)


def has_disguised_word(words: Iterable[str], lexicon: Set[str]) -> bool:
    """Whether a Latin word has letters of another script in place of its own."""
    foreign = {word for word in words if not word.isascii()}
    mixed = [word for word in foreign if len(word) >= 4 and min(word) <= "z" and word.isalpha()]
    is_mostly_foreign = len(mixed) * 2 < len(foreign)
    for word in mixed:
        if latinize(word) in lexicon:
            return True
        # Russian gives Latin names its own endings, and its typists slip between keyboards.
        if is_mostly_foreign and (word[-1] > "z" or sum(c <= "z" for c in word) * 2 <= len(word)):
            continue
        if word.translate(_TWINS_TO_LATIN).isascii():
            return True
    return False


def _replace_foreign(text: str, table: Mapping[int, str] | Mapping[int, int]) -> str:
    if text.isascii():
        return text
    # One curly quote would put a whole English page on the slow path of `translate`.
    if len(text.encode("ascii", "ignore")) > len(text) * 0.9:
        return compiled(r"[^\0-\x7f][^\0-\x7f]*").sub(lambda run: run[0].translate(table), text)
    return text.translate(table)


def _fold_character(character: str) -> str:
    if is_invisible(character) or character == _ARABIC_TATWEEL:
        return ""
    if character in "\x85\u2028\u2029":
        return "\n"
    if unicodedata.category(character) == "Cs":
        return " "
    bare = "".join(
        _PUNCTUATION.get(part, part)
        for part in unicodedata.normalize("NFKD", character).casefold()
        if not unicodedata.combining(part) or part in _JAPANESE_VOICING
    )
    return unicodedata.normalize("NFC", bare)
