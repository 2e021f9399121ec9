"""How the model learns which skills there are: a short list in the prompt, and a search."""

import math
import re
from collections import Counter
from functools import lru_cache

from automaton.core.base import Core
from automaton.core.text import excerpt
from automaton.persona.skills import MOST_SKILLS, Skill, Skills
from automaton.persona.words import words_of
from automaton.policy.screen import neutralize, screen

_BUDGET_TOKENS = 540
_DESCRIPTION_LENGTHS = (240, 80)
_STEM_LETTERS = 5
_FILLER = frozenset(("a", "an", "and", "for", "how", "i", "in", "of", "or", "the", "to", "with"))
_PIECE = re.compile(r"[A-Za-z][a-z]{0,11}|[^ ]")


def skills_section(core: Core) -> str:
    """Descriptions shrink, then go, then names go, until the list fits its budget."""
    skills = Skills(core).all()
    offered = [skill for skill in skills if skill.header.auto_activate and not skill.missing]
    built_in = [f"- {each.name}: {each.header.description}" for each in offered if not each.path]
    installed = [skill for skill in offered if skill.path]
    for length in _DESCRIPTION_LENGTHS:
        fitting = _fitting(installed, length)
        if len(fitting) == len(installed):
            shown = [skill for skill in fitting if not _steers(_line(skill, length))]
            lines = [neutralize(_line(skill, length)) for skill in shown]
            break
    else:
        shown = [skill for skill in _fitting(installed, 0) if not _steers(skill.name)]
        groups: dict[str, list[str]] = {}
        for skill in shown:
            groups.setdefault(skill.mark, []).append(skill.name)
        lines = [f"- Also{mark}: {', '.join(names)}" for mark, names in groups.items()]
    if rest := len(skills) - len(built_in) - len(shown):
        lines.append(f"- {rest} more. Search them all with list_skills(query).")
    return "\n".join(["# Skills\nWhen one fits, read it with use_skill(name).", *built_in, *lines])


def matching(skills: list[Skill], query: str) -> list[Skill]:
    """Best first. Rare words count most, and a word of the name counts double."""
    wanted = _stems(query)
    hits = [
        (skill, _stems(skill.name) & wanted, _stems(skill.header.description) & wanted)
        for skill in skills
    ]
    spread = Counter(stem for _, named, described in hits for stem in named | described)

    def weight(stems: frozenset[str]) -> float:
        return sum(math.log(1 + len(skills) / spread[stem]) for stem in sorted(stems))

    scored = [(2 * weight(named) + weight(described), skill) for skill, named, described in hits]
    scored.sort(key=lambda pair: (pair[1].name != query.strip().lower(), -pair[0]))
    return [skill for score, skill in scored if score]


def _line(skill: Skill, length: int) -> str:
    return f"- {skill.name}{skill.mark}: {excerpt(skill.header.description, length)}"


def _fitting(skills: list[Skill], length: int) -> list[Skill]:
    spent = 0
    for index, skill in enumerate(skills):
        spent += _tokens(_line(skill, length) if length else f"{skill.name},")
        if spent > _BUDGET_TOKENS:
            return skills[:index]
    return skills


@lru_cache(maxsize=4 * MOST_SKILLS)
def _tokens(text: str) -> int:
    """A high guess, since every model splits text in its own way."""
    return sum(1 + len(p) // 3 if p.isascii() else len(p.encode()) for p in _PIECE.findall(text))


@lru_cache(maxsize=4 * MOST_SKILLS)
def _steers(text: str) -> bool:
    """Such a line stays out of the standing instructions. A search shows it, with a warning."""
    return bool(screen(text) or screen(text.replace("-", " ")))


@lru_cache(maxsize=4 * MOST_SKILLS)
def _stems(text: str) -> frozenset[str]:
    words = words_of(text.replace("_", " ")) - _FILLER
    return frozenset(w.removesuffix("s")[:_STEM_LETTERS] if w.isalpha() else w for w in words)
