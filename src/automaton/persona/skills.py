"""The skills that an agent has: the built-in ones, and those under `self/skills/`."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.persona.change_log import ChangeLog, mark
from automaton.persona.folder import SelfFolder, is_plain_path
from automaton.persona.skill_format import SKILL_FILE, Header, is_skill_file, parse_skill, slug
from automaton.sandbox.confinement import linux_system_paths
from automaton.sandbox.environment import program_folders
from automaton.sandbox.files import Folder
from automaton.sandbox.vault import agents_secrets

MOST_SKILLS = 500
_BUILT_IN = Path(__file__).with_name("built_in_skills")
_NEED_A_WALLET = ("paying", "selling")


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
        self._folder.report_skipped("skills", self.problems)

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
