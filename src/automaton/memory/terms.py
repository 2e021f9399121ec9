"""Turns text in any script into search terms. Only words count, so nothing is an operator."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

from automaton.memory.english import BASE_FORMS, MONTHS, STOP_WORDS, SYNONYMS

_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003134f"
# Thai, Lao, Tibetan, Burmese, Khmer, kana, and Hangul, which glues particles to its words.
_UNSPACED = f"{_HAN}\u0e01-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3\u3041-\u30ff\uac00-\ud7a3"
# `\w` leaves out the vowel signs of Indic scripts.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_WORD = rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC}])+|[{_EMOJI}])"
# Accents, Hebrew and Arabic points, and invisible joiners.
_OPTIONAL_MARKS = "[\u00ad\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u200c\u200d]"
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_ISO_DAY = r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)"
_CAMEL_CASE = r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})"
_LONGEST_WORD = 80


def terms(text: str) -> list[str]:
    """In the order written, with repeats."""
    text = re.sub(_ISO_DAY, lambda day: day_in_words(*map(int, day.groups())) + " ", text)
    found = _terms(text)
    joined = [word for word in re.findall(r"[A-Za-z]{5,}", text) if not word[1:].islower()]
    for word in joined:
        if len(parts := re.split(_CAMEL_CASE, word)) > 1:
            found += _terms(" ".join(parts))
    return found


def day_in_words(year: int, month: int, day: int) -> str:
    return f"{day} {MONTHS[month - 1]} {year}"


def synonyms(term: str) -> list[str]:
    return _synonyms().get(term, [])


def _terms(text: str) -> list[str]:
    text = text.replace("…", " ")  # Ends every excerpt, and should not cost it the fast path.
    if text.isascii():
        return [term for word in re.findall("[a-z0-9]+", text.lower()) if (term := _stem(word))]
    found: list[str] = []
    for unspaced, word in re.findall(_WORD, _fold(text)):
        if unspaced:
            found += _pairs(unspaced)
        elif term := _stem(word):
            found.append(term)
    return found


def _fold(text: str) -> str:
    bare = re.sub(_OPTIONAL_MARKS, "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def _pairs(run: str) -> list[str]:
    """With no spaces to go by, every two characters are a term, and so is each ideograph."""
    if len(run) == 1:
        return [run]
    return [run[at : at + 2] for at in range(len(run) - 1)] + re.findall(f"[{_HAN}]", run)


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    """Empty for a word that says nothing."""
    if word in STOP_WORDS:
        return ""
    if ordinal := re.fullmatch(r"(\d+)(?:st|nd|rd|th)", word):
        return ordinal[1]
    language = "russian" if "\u0400" <= word[0] <= "\u04ff" else "english"
    return _stemmer(language)(BASE_FORMS.get(word, word)[:_LONGEST_WORD])


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    from Stemmer import Stemmer

    stem: Callable[[str], str] = Stemmer(language, 0).stemWord
    return stem


@cache
def _synonyms() -> dict[str, list[str]]:
    related: dict[str, list[str]] = {}
    for group in map(_terms, SYNONYMS):
        for term in group:
            related.setdefault(term, []).extend(other for other in group if other != term)
    return related
