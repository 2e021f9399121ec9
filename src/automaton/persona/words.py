"""Texts as sets of words, in any script."""

import re
import unicodedata

# Thai, Lao, Burmese, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)


def words_of(text: str) -> set[str]:
    """Where a script has no spaces, each pair of neighbouring letters counts as a word."""
    letters = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    spaced = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    parts = _UNSPACED.split(spaced)
    pairs = (run[at : at + 2] for run in parts[1::2] for at in range(max(len(run) - 1, 1)))
    return {*" ".join(parts[::2]).split(), *pairs}


def alignment(purpose: str, genesis: str) -> float:
    """The mean of the Jaccard index and of the share of the genesis that is recalled: 0 to 1."""
    said, given = words_of(purpose), words_of(genesis)
    if not (shared := len(said & given)):
        return 0
    return (shared / len(said | given) + shared / len(given)) / 2
