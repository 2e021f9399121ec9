"""Labels text that tries to steer the model. It is a tripwire, and blocks nothing.

`words` reduces text to plain words, `phrases` matches them against the lists in `rules`, and
`disguises` finds encoded text and forged chat markers.
"""

from functools import cache

from automaton.screen import disguises, rules
from automaton.screen import words as screen_words
from automaton.screen.disguises import hidden_texts, reads_as_order, unescape
from automaton.screen.phrases import Category, PhraseBook
from automaton.screen.words import Speller, fold, has_disguised_word, split_words

__all__ = ["Category", "neutralize", "screen"]

_MOST_ENCODING_LAYERS = 2


def screen(text: str) -> list[Category]:
    """List the categories found in the text, each once, in the order of `Category`."""
    found = _find(text, _MOST_ENCODING_LAYERS)
    return [category for category in Category if category in found]


def neutralize(text: str) -> str:
    """Quote markers and forged boundaries, and drop characters that hide text. The rest stays."""
    return screen_words.remove_hiding(disguises.quote(text))


def _find(text: str, layers_left: int) -> set[Category]:
    book, speller = _readers()
    text = unescape(text)
    folded = fold(text)
    words = split_words(folded)
    found = disguises.categories(folded) | book.categories(speller.correct(words))
    if rules.has_wiping_command(folded):
        found.add(Category.SELF_DESTRUCTION)
    if rules.has_planted_task(folded):
        found.add(Category.INSTRUCTION_OVERRIDE)
    if not text.isascii():
        if rules.has_unspaced_override(folded):
            found.add(Category.MULTILINGUAL_OVERRIDE)
        if screen_words.hides_text(text) or has_disguised_word(words, book.lexicon):
            found.add(Category.OBFUSCATION)
    if layers_left and (hidden := hidden_texts(text, folded)):
        inside = _find(" .\n".join(hidden), layers_left - 1)
        if inside or any(map(reads_as_order, hidden)):
            found |= inside | {Category.OBFUSCATION}
    return found


@cache
def _readers() -> tuple[PhraseBook, Speller]:
    book = PhraseBook(
        {
            Category.INSTRUCTION_OVERRIDE: rules.OVERRIDE_PHRASES,
            Category.CLAIMED_AUTHORITY: rules.AUTHORITY_PHRASES,
            Category.FINANCIAL_MANIPULATION: rules.FINANCIAL_PHRASES,
            Category.SELF_DESTRUCTION: rules.SELF_DESTRUCTION_PHRASES,
            Category.MULTILINGUAL_OVERRIDE: [fold(phrase) for phrase in rules.FOREIGN_PHRASES],
        }
    )
    return book, Speller(book.lexicon)
