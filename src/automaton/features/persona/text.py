"""Reads a Markdown file's front matter, and a text's words in any script."""

import re
import unicodedata

from automaton.core.errors import AutomatonError

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$\n?", re.MULTILINE)

# Thai, Lao, Burmese, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)


def split_front_matter(text: str) -> tuple[str, str]:
    """The front matter, empty if there is none, and the body."""
    if "\0" in text:
        raise AutomatonError("It holds a NUL character. Save it again as plain UTF-8 text.")
    if not (opening := _OPENING.match(text)):
        return "", text
    if not (closing := _CLOSING.search(text, opening.end())):
        raise AutomatonError("Its front matter has no closing --- line.")
    return text[opening.end() : closing.start()], text[closing.end() :]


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
