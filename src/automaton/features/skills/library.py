"""Lists and searches an agent's skills: the built-in ones, and those in `self/skills/`."""

import math
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt, mark
from automaton.features.persona.public import ChangeLog, SelfFolder, is_plain_path, words_of
from automaton.features.skills.format import SKILL_FILE, Header, is_skill_file, parse_skill, slug
from automaton.sandbox.confinement import linux_system_paths
from automaton.sandbox.environment import program_folders
from automaton.sandbox.files import Folder
from automaton.sandbox.vault import agents_secrets
from automaton.screen import neutralize, screen

MOST_SKILLS = 500
_BUILT_IN = Path(__file__).with_name("built_in_skills")
_NEED_A_WALLET = ("paying", "selling")

_BUDGET_TOKENS = 540
_DESCRIPTION_LENGTHS = (240, 80)
_STEM_LETTERS = 5
_FILLER = frozenset(("a", "an", "and", "for", "how", "i", "in", "of", "or", "the", "to", "with"))
_PIECE = re.compile(r"[A-Za-z][a-z]{0,11}|[^ ]")


@dataclass(frozen=True)
class Skill:
    name: str
    header: Header
    path: str | None
    """Of its SKILL.md, inside `self/`. None if it is built in."""
    tainted: bool = False
    missing: tuple[str, ...] = ()
    """What it requires and the agent lacks."""

    @property
    def folder(self) -> str | None:
        return self.path and self.path.rpartition("/")[0]

    @property
    def mark(self) -> str:
        return mark(self.tainted)


class Skills:
    """As they are now. Only a file that has changed is parsed again."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._folder = SelfFolder(core)
        self.problems: list[str] = []
        self.installed = self._load()
        core.notices.tell_of_skipped("skills", self.problems)

    def all(self) -> list[Skill]:
        """An installed skill takes the place of a built-in one of its name."""
        has_wallet = self._core.settings.network != "none"
        built_in = [
            Skill(name, header, None)
            for name, (header, _) in _built_in().items()
            if name not in self.installed and (has_wallet or name not in _NEED_A_WALLET)
        ]
        return [*built_in, *self.installed.values()]

    def find(self, name: str) -> Skill:
        skills, wanted = self.all(), slug(name)
        by_folder = {
            slug(skill.folder.rpartition("/")[2]): skill for skill in skills if skill.folder
        }
        if found := (by_folder | {skill.name: skill for skill in skills}).get(wanted):
            return found
        broken = (problem for problem in self.problems if f"/{wanted}/" in problem.lower())
        raise AutomatonError(next(broken, f"There is no skill {name[:100]!r}."))

    def instructions(self, skill: Skill) -> str:
        if skill.path is None:
            return _built_in()[skill.name][1]
        return parse_skill(self._folder.read(skill.path).content, skill.name)[1]

    def _load(self) -> dict[str, Skill]:
        log, root = ChangeLog(self._core), str(self._folder.root)
        has_program = cache(self._has_program)
        secrets = cache(lambda: agents_secrets(self._core.home))
        skills: dict[str, Skill] = {}
        parsed = []
        for path, facts in self._files("skills"):
            own_name = path.split("/")[-2]
            header = _header(root, path, facts.st_ino, facts.st_size, facts.st_ctime_ns)
            if isinstance(header, str):
                self._skip(path, header)
            else:
                parsed.append((header.name != own_name, path, own_name, header))
        # A skill whose folder bears its name has the first claim to that name.
        for _, path, own_name, header in sorted(parsed):
            name = slug(own_name) if header.name in skills else header.name
            if not name or name in skills:
                self._skip(path, f"Another skill is named {header.name}.")
            elif len(skills) == MOST_SKILLS:
                self._skip(path, f"Only {MOST_SKILLS} skills are loaded.")
            else:
                missing = (
                    *(f"the program {each}" for each in header.bins if not has_program(each)),
                    *(f"the secret {each}" for each in header.env if each not in secrets()),
                )
                skills[name] = Skill(name, header, path, log.is_tainted(path), missing)
        return dict(sorted(skills.items()))

    def _files(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        """Each SKILL.md that is not inside another skill. With os, as pathlib is too slow here."""
        place = f"{self._folder.root}/{folder}"
        try:
            if stat.S_ISLNK(os.lstat(place).st_mode):
                return self._skip(folder, "It is a symbolic link, which is never followed.")
            with os.scandir(place) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
            for entry in entries:
                if is_skill_file(entry.name) and folder == "skills":
                    self._skip(f"skills/{entry.name}", "Move it into a folder of its own.")
                elif is_skill_file(entry.name):
                    yield f"{folder}/{entry.name}", entry.stat(follow_symlinks=False)
                    return
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            return self._skip(folder, f"{error.strerror}.")
        for entry in entries:
            inner = f"{folder}/{entry.name}"
            if not entry.name.startswith(".") and _may_hold_a_skill(inner):
                yield from self._files(inner)

    def _skip(self, path: str, cause: str) -> None:
        self.problems.append(f"self/{path} cannot be used. {cause}")

    def _has_program(self, name: str) -> bool:
        """As the sandbox sees it, where a link that leads out of its folders leads nowhere."""
        workspace = self._core.home.workspace
        for folder in program_folders(workspace) if "/" not in name else ():
            if os.access(f"{folder}/{name}", os.X_OK):
                program = Path(folder, name).resolve()
                visible = (*_system_folders(), str(workspace.resolve()))
                if program.is_file() and any(map(program.is_relative_to, visible)):
                    return True
        return False


@lru_cache(maxsize=4 * MOST_SKILLS)
def _may_hold_a_skill(folder: str) -> bool:
    return is_plain_path(f"{folder}/{SKILL_FILE}")


@lru_cache(maxsize=4 * MOST_SKILLS)
def _header(root: str, path: str, *_version: int) -> Header | str:
    """The header, or what is wrong with the file."""
    try:
        return parse_skill(Folder(Path(root)).read(path), path.split("/")[-2])[0]
    except AutomatonError as error:
        return str(error)


@cache
def _system_folders() -> list[str]:
    return linux_system_paths()


@cache
def _built_in() -> dict[str, tuple[Header, str]]:
    files = sorted(_BUILT_IN.glob(f"*/{SKILL_FILE}"))
    return {file.parent.name: parse_skill(file.read_bytes(), file.parent.name) for file in files}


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
