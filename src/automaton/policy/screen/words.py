"""Turns folded text into words, and undoes the misspellings that are meant to slip past."""

from collections.abc import Iterator, Set

from automaton.policy.screen.lazy import compiled
from automaton.policy.screen.letters import latinize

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


def split_words(folded: str) -> list[str]:
    """Words, and the marks `.` (end of sentence), `,`, `:` and `;` (any other break)."""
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
    """Mends a word only into one that some phrase uses."""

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

    def mend(self, words: list[str]) -> str:
        """The words, each with a space on both sides."""
        mended = {
            word: meant for word in set(words) - self._lexicon if (meant := self._meant(word))
        }
        line = " ".join(map(mended.get, words, words) if mended else words)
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
