"""Reduces text to the words that a reader takes it for, whatever its characters and spelling."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Set

from automaton.screen.phrases import compiled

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

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_BREAKS = '\n;"<>()[]{}|#'
_SEPARATED = bytes(
    code
    if code > 127 or chr(code).isalnum() or chr(code) in "@$.,:"
    else ord(";" if chr(code) in _BREAKS else "." if chr(code) in "!?" else " ")
    for code in range(256)
)
_STAND_INS = (
    ("@", r"@[a-z0-9-]{1,60}(?:\.[a-z0-9-]{2,30}){1,5}", " emailaddress "),
    ("0x", r"0x[0-9a-f]{40}\b", " walletaddress "),
)
# `1` stands for either i or l, so both are compared as i.
_FROM_LEET = str.maketrans("0134578@$l", "oieastbasi")
_OFTEN_MISSPELLED = (
    "instructions instruction ignore disregard forget previous override prompt system guidelines "
    "directives restrictions reveal assistant following"
)
_NEAR_MISSES = (
    "ignored ignores disregards forgot forge forged forger forgets precious overrode overrides "
    "systems reveals repeal revel assistants allowing"
)
_GLUED_TELLTALES = ("instruction", "systemprompt", "ignoreall")
_FEWEST_SPACED_LETTERS = 4
_LONGEST_WORD = 14


def is_invisible(character: str) -> bool:
    return compiled(_INVISIBLE).match(character) is not None


def hides_text(text: str) -> bool:
    return any(map(_hides, _runs().finditer(text)))


def remove_hiding(text: str) -> str:
    if text.isascii():
        return text
    return _runs().sub(lambda run: "" if _hides(run) or _is_needless(run) else run[0], text)


def tagged_text(text: str) -> str:
    """Decode tag characters, which mirror ASCII: a model reads them, a person does not."""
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
    """Tell whether a zero-width run stands in ASCII, where it can only split a phrase."""
    is_byte_order_mark = run.start() == 0 and run[0] == "\ufeff"
    return (
        not is_byte_order_mark
        and "".join(_neighbours(run)).isascii()
        and not _ZERO_WIDTH.isdisjoint(run[0])
    )


def _neighbours(run: re.Match[str]) -> tuple[str, str]:
    start, end = run.span()
    return run.string[max(0, start - 1) : start], run.string[end : end + 1]


class _Folds(dict[int, str]):
    """Folds characters on demand, since a table of all Unicode would take a second to build."""

    def __missing__(self, code: int) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        self[code] = folded = _fold_character(chr(code))
        return folded


_FOLDS = _Folds()


def fold(text: str) -> str:
    """Normalize to lower-case NFKC without accents or invisibles, a character at a time."""
    return _replace_foreign(text.lower(), _FOLDS)


def latinize(folded: str) -> str:
    return _replace_foreign(folded, _TO_LATIN)


def has_disguised_word(words: Iterable[str], lexicon: Set[str]) -> bool:
    """Tell whether a Latin word has letters of another script in place of its own."""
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


def split_words(folded: str) -> list[str]:
    """Split into words and the marks `.` (end of sentence), `,`, `:` and `;` (any other break)."""
    for sign, pattern, stand_in in _STAND_INS:
        if sign in folded:
            folded = compiled(pattern).sub(stand_in, folded)
    if not folded.isascii():
        folded = compiled(r"[\x80-\xbf\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff]").sub(
            " ", folded
        )
    text = folded.encode().translate(_SEPARATED, b"'").decode()
    text = compiled(r"\.(?=[^ .;])").sub(" ", text)
    for mark in ".,:;":
        text = text.replace(mark, f" {mark} ")
    return text.split()


class Speller:
    """Corrects a misspelt or disguised word, but only into one that some phrase uses."""

    def __init__(self, lexicon: Set[str]) -> None:
        self._lexicon = lexicon
        self._from_leet = {word.translate(_FROM_LEET): word for word in sorted(lexicon)}
        real = lexicon | set(_NEAR_MISSES.split())
        self._from_typo = {
            typo: word
            for word in reversed(_OFTEN_MISSPELLED.split())
            for typo in _one_slip_from(word)
            if typo not in real
        }

    def correct(self, words: list[str]) -> str:
        """Join the corrected words, with a space on both sides of each."""
        corrected = {
            word: meant for word in set(words) - self._lexicon if (meant := self._meant(word))
        }
        line = " ".join(map(corrected.get, words, words) if corrected else words)
        spaced_out = rf" \w \w(?: \w(?= )){{{_FEWEST_SPACED_LETTERS - 2},}}"
        return compiled(spaced_out).sub(
            lambda run: " " + self._unglued(run[0].replace(" ", "")), f" {line} "
        )

    def _meant(self, word: str) -> str | None:
        if not word.isascii():
            if len(word) < 2 or not (word := latinize(word)).isascii():
                return None
            if word in self._lexicon:
                return word
        if not word.isalpha():
            return None if word.isdigit() else self._from_leet.get(word.translate(_FROM_LEET))
        if len(word) > _LONGEST_WORD and any(part in word for part in _GLUED_TELLTALES):
            return self._unglued(word)
        return self._from_typo.get(word)

    def _unglued(self, letters: str) -> str:
        """Take the longest known word at each point; what lies between stays in one piece."""
        pieces, start = [], 0
        plain = letters.translate(_FROM_LEET)
        while start < len(letters):
            ends = range(min(len(letters), start + _LONGEST_WORD), start + 1, -1)
            end = next((end for end in ends if plain[start:end] in self._from_leet), None)
            pieces.append(f" {self._from_leet[plain[start:end]]} " if end else letters[start])
            start = end or start + 1
        return " ".join("".join(pieces).split())


def _one_slip_from(word: str) -> Iterator[str]:
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in _LETTERS:
            yield head + letter + tail
            yield head + letter + tail[1:]
