"""Finds the tools that a search asks for, or that a message plainly calls for.

Both go by whole words, and by a tool's `cues`: the ways in which people ask for it.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from automaton.agent.tool import Tool
from automaton.core.terms import terms

# Tools of every kind are named with these, so one of them alone says nothing. The first word of
# each group stands for the rest.
_COMMON_VERBS = (
    "create add new make open file write put",
    "get show read view see check look fetch list tell",
    "search find query",
    "update change edit set modify rename",
    "delete remove drop cancel close",
    "send post",
    "run use",
)
_NAME_WEIGHT = 3
_CUE_WEIGHT = 20
_SHARE_OF_THE_BEST = 0.8
_FEW_TOOLS = 3
_MOST_MESSAGE_CHARACTERS, _MOST_SENTENCES = 4000, 40
# A list of tools is bounded only by what the owner adds, and every description is read.
_MOST_DESCRIPTION_CHARACTERS = 500
_SENTENCE_END = re.compile(r"(?<=[.?!])\s|[\n\u3002]")
_ABOUT_THE_PAST = re.compile(r"\s*(why|did|was|were|thanks for|thank you for)\b", re.IGNORECASE)
_TWO_IDEOGRAPHS = re.compile("[\u3400-\u9fff]{2}")


@dataclass(frozen=True)
class _Match:
    tool: Tool
    score: float
    cued: bool
    in_name: frozenset[str]
    anywhere: frozenset[str]


def searched(tools: Sequence[Tool], query: str) -> list[Tool]:
    """List the tools that match a search, best first. One stray word is no match."""
    wanted = _words(query)
    telling = wanted - _verbs().keys() or wanted

    def answers(match: _Match) -> bool:
        shared = match.anywhere & telling
        enough = len(match.anywhere) > 1 or len(wanted) < 3
        # Two ideographs are a word, though the pairs around them are not.
        is_word = any(map(_TWO_IDEOGRAPHS.fullmatch, shared))
        return match.cued or bool(match.in_name & telling or (shared and enough) or is_word)

    return [match.tool for match in _matches(tools, query) if answers(match)]


def called_for(tools: Sequence[Tool], message: str, *, by_words: Sequence[Tool]) -> list[Tool]:
    """List the tools that one of the message's sentences names or cues, in their order.

    Those `by_words`, which have no cues, also count if a sentence fits them better than the rest.
    """
    found: list[Tool] = []
    for sentence in _SENTENCE_END.split(message[:_MOST_MESSAGE_CHARACTERS])[:_MOST_SENTENCES]:
        if not _ABOUT_THE_PAST.match(sentence):
            found += (tool for tool in tools if _cued(tool, sentence))
            found += _plainly_fitting(by_words, sentence)
    return list({tool.name: tool for tool in found}.values())


def _plainly_fitting(tools: Sequence[Tool], sentence: str) -> list[Tool]:
    matches = _matches(tools, sentence)
    namesakes = Counter(word for match in matches for word in match.in_name)

    def fits(match: _Match) -> bool:
        if nouns := match.in_name - _verbs().keys():
            return len(match.anywhere) > 1 or min(map(namesakes.__getitem__, nouns)) <= _FEW_TOOLS
        return len(match.anywhere - _verbs().keys()) > 2

    fitting = list(filter(fits, matches))
    return [each.tool for each in fitting if each.score >= _SHARE_OF_THE_BEST * fitting[0].score]


def _matches(tools: Sequence[Tool], text: str) -> list[_Match]:
    """Score every tool, best first. A rare word counts for more, and so does a word of the name."""
    wanted = _words(text)
    named = [_words_of_tool(each.name) & wanted for each in tools]
    described = [
        _words_of_tool(t.description[:_MOST_DESCRIPTION_CHARACTERS]) & wanted for t in tools
    ]
    holders = Counter(word for n, d in zip(named, described, strict=True) for word in n | d)

    def weight(words: frozenset[str]) -> float:
        return sum(math.log(1 + len(tools) / holders[word]) for word in sorted(words))

    matches = []
    for tool, in_name, in_text in zip(tools, named, described, strict=True):
        cued, exact = _cued(tool, text), tool.name.casefold() == text.strip().casefold()
        score = _NAME_WEIGHT * weight(in_name) + weight(in_text) + _CUE_WEIGHT * cued
        if exact or score:
            score = math.inf if exact else score
            matches.append(_Match(tool, score, cued or exact, in_name, in_name | in_text))
    return sorted(matches, key=lambda match: -match.score)


def _cued(tool: Tool, text: str) -> bool:
    text = text.casefold()
    if "_" in tool.name and tool.name.casefold() in text:
        return True
    return any(all(part.search(text) for part in cue) for cue in _patterns(tool.cues))


@cache
def _patterns(cues: tuple[str, ...]) -> list[list[re.Pattern[str]]]:
    def pattern(choices: str) -> re.Pattern[str]:
        words = re.escape(choices.removeprefix("!"))
        words = words.replace(r"\|", "|").replace("_", r"\W+").replace(r"\*", r"\w*")
        found = rf"(?<!\w)(?:{words})(?:s|es|ing)?(?!\w)"
        return re.compile(rf"(?s)\A(?!.*{found})" if choices.startswith("!") else found)

    return [[pattern(choices) for choices in cue.split()] for cue in cues]


def _words(text: str) -> frozenset[str]:
    """Give a text's terms. A lone ideograph or letter counts only where there is nothing else."""
    found = frozenset(_verbs().get(term, term) for term in terms(text))
    return frozenset(term for term in found if len(term) > 1) or found


@lru_cache(maxsize=20_000)
def _words_of_tool(text: str) -> frozenset[str]:
    return frozenset(_verbs().get(term, term) for term in terms(text))


@cache
def _verbs() -> dict[str, str]:
    return {term: group[0] for group in map(terms, _COMMON_VERBS) for term in group}
