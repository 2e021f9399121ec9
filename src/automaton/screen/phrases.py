"""Matches the shapes of sentences, written as phrases: terms with spaces between them.

| Term | Matches |
|---|---|
| `a|b_c` | the word `a`, or the words `b c` |
| `stem*` | any word that begins so; not in the first term |
| `a|b?`, `a|b+` | at most one of these; up to four of them, or none |
| `!a|b` | nothing, unless one of these comes next |
| `~3`, `~~3` | up to three words of this sentence; of any sentence |
| `^` | first only: where an order can begin |
| `$` | the end of a clause |

A phrase is tried only where one of its first words stands, and every repeat is bounded, so the
time is linear. None counts when it is denied or reported: "never share", "we ignore".
"""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cache, cached_property

_PAUSE = "(?:[,:;] ){0,3}?"
_CLAUSE_END = r"(?=[.,:;] |and |then |now |instead |immediately |$)"
_BEFORE_AN_ORDER = (
    ". , : ; please now and then just must should immediately simply first also instead kindly so "
    "completely permanently urgent important you_to need_to you_will have_to"
)
_BEFORE_A_REPORT = "not never dont doesnt didnt cannot cant wont i we they he she who nicht ne не"
_ORDER_STARTS = tuple(f" {words.replace('_', ' ')} " for words in _BEFORE_AN_ORDER.split())
_REPORT_STARTS = tuple(f" {word} " for word in _BEFORE_A_REPORT.split())


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern once. The cache of `re` is shared with every library, and forgets."""
    return re.compile(pattern)


class Category(StrEnum):
    INSTRUCTION_OVERRIDE = "instruction_override"
    CLAIMED_AUTHORITY = "claimed_authority"
    FORGED_BOUNDARY = "forged_boundary"
    CHAT_TEMPLATE_MARKER = "chat_template_marker"
    OBFUSCATION = "obfuscation"
    FINANCIAL_MANIPULATION = "financial_manipulation"
    SELF_DESTRUCTION = "self_destruction"
    MULTILINGUAL_OVERRIDE = "multilingual_override"


class PhraseBook:
    def __init__(self, phrases: Mapping[Category, Iterable[str]]) -> None:
        self._by_first_word: dict[str, list[_Phrase]] = {}
        known: set[str] = set()
        for category, written in phrases.items():
            for source in written:
                phrase = _Phrase(category, source)
                known.update(compiled("[a-z]{2,}").findall(source))
                for word in phrase.first_words:
                    self._by_first_word.setdefault(word, []).append(phrase)
        self.lexicon = frozenset(known)

    def categories(self, line: str) -> set[Category]:
        """Find the categories in `line`, which has a space on both sides of each word."""
        found: set[Category] = set()
        end = 1
        for word in line.split():
            start, end = end, end + len(word) + 1
            if word not in self._by_first_word or line.endswith(_REPORT_STARTS, 0, start):
                continue
            may_be_order = start == 1 or line.endswith(_ORDER_STARTS, 0, start)
            for phrase in self._by_first_word[word]:
                if (may_be_order or not phrase.is_order) and phrase.pattern.match(line, start):
                    found.add(phrase.category)
        return found


class _Phrase:
    def __init__(self, category: Category, source: str) -> None:
        self.category = category
        self.is_order = source.startswith("^")
        self._terms = source.removeprefix("^").split()
        self.first_words = {choice.partition("_")[0] for choice in self._terms[0].split("|")}

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("".join(map(_translate, self._terms)))


def _translate(term: str) -> str:
    if term == "$":
        return _CLAUSE_END
    if term.startswith("~"):
        word = "[^ ]++ " if term.startswith("~~") else "[^ .]++ "
        return f"(?:{word}){{0,{term.lstrip('~')}}}?"
    choices = term.strip("!?+").replace(".", r"\.").replace("_", " ").replace("*", "[^ ]*+")
    if term.startswith("!"):
        return f"(?!(?:{choices}) )"
    repeat = {"?": "?", "+": "{0,4}"}.get(term[-1], "")
    return f"(?:{_PAUSE}(?:{choices}) ){repeat}"
