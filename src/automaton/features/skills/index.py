"""Helps the model find a skill: lists them in its instructions, and ranks them for a query."""

import math
import re
from collections import Counter
from functools import lru_cache

from automaton.agent.component import Component, Instructions
from automaton.core.base import Core
from automaton.core.text import excerpt
from automaton.features.persona.public import words_of
from automaton.features.skills.format import MOST_SKILLS
from automaton.features.skills.library import Skill, Skills
from automaton.screen import neutralize, screen

_BUDGET_TOKENS = 540
_DESCRIPTION_LENGTHS = (240, 80)
_STEM_LETTERS = 5
_STOP_WORDS = frozenset(
    ("a", "an", "and", "for", "how", "i", "in", "of", "or", "the", "to", "with")
)
_TOKEN = re.compile(r"[A-Za-z][a-z]{0,11}|[^ ]")


class SkillIndex(Component):
    def instruct(self, instructions: Instructions) -> None:
        instructions.after_genesis.append(skills_section(self.core))


def skills_section(core: Core) -> str:
    """List the skills within a budget: descriptions shrink, then go, and then names go."""
    skills = Skills(core).all()
    offered = [skill for skill in skills if skill.header.auto_activate and not skill.missing]
    built_in = [f"- {each.name}: {each.header.description}" for each in offered if not each.path]
    installed = [skill for skill in offered if skill.path]
    for length in _DESCRIPTION_LENGTHS:
        fitting = _fitting(installed, length)
        if len(fitting) == len(installed):
            shown = [skill for skill in fitting if not _is_flagged(_line(skill, length))]
            lines = [neutralize(_line(skill, length)) for skill in shown]
            break
    else:
        shown = [skill for skill in _fitting(installed, 0) if not _is_flagged(skill.name)]
        groups: dict[str, list[str]] = {}
        for skill in shown:
            groups.setdefault(skill.mark, []).append(skill.name)
        lines = [f"- Also{mark}: {', '.join(names)}" for mark, names in groups.items()]
    if rest := len(skills) - len(built_in) - len(shown):
        lines.append(f"- {rest} more. Search them all with list_skills(query).")
    return "\n".join(["# Skills\nWhen one fits, read it with use_skill(name).", *built_in, *lines])


def search(skills: list[Skill], query: str) -> list[Skill]:
    """Rank the skills that match, best first.

    Rare words count most, and a word of the name counts double.
    """
    wanted = _stems(query)
    hits = [
        (skill, _stems(skill.name) & wanted, _stems(skill.header.description) & wanted)
        for skill in skills
    ]
    frequency = Counter(stem for _, named, described in hits for stem in named | described)

    def weight(stems: frozenset[str]) -> float:
        return sum(math.log(1 + len(skills) / frequency[stem]) for stem in sorted(stems))

    scored = [(2 * weight(named) + weight(described), skill) for skill, named, described in hits]
    scored.sort(key=lambda pair: (pair[1].name != query.strip().lower(), -pair[0]))
    return [skill for score, skill in scored if score]


def _line(skill: Skill, length: int) -> str:
    return f"- {skill.name}{skill.mark}: {excerpt(skill.header.description, length)}"


def _fitting(skills: list[Skill], length: int) -> list[Skill]:
    spent = 0
    for index, skill in enumerate(skills):
        spent += _estimated_tokens(_line(skill, length) if length else f"{skill.name},")
        if spent > _BUDGET_TOKENS:
            return skills[:index]
    return skills


@lru_cache(maxsize=4 * MOST_SKILLS)
def _estimated_tokens(text: str) -> int:
    """Estimate on the high side, since every model splits text in its own way."""
    return sum(1 + len(p) // 3 if p.isascii() else len(p.encode()) for p in _TOKEN.findall(text))


@lru_cache(maxsize=4 * MOST_SKILLS)
def _is_flagged(text: str) -> bool:
    """Say whether the screen flags a line. Only a search then shows it, with a warning."""
    return bool(screen(text) or screen(text.replace("-", " ")))


@lru_cache(maxsize=4 * MOST_SKILLS)
def _stems(text: str) -> frozenset[str]:
    words = words_of(text.replace("_", " ")) - _STOP_WORDS
    return frozenset(w.removesuffix("s")[:_STEM_LETTERS] if w.isalpha() else w for w in words)
