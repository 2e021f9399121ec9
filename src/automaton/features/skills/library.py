"""Loads, writes and removes an agent's skills: those in `self/skills/`, and the built-in ones."""

import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import count, json_object, mark, storable
from automaton.features.persona.public import (
    Author,
    Change,
    ChangeLog,
    Changes,
    File,
    SelfFolder,
    is_plain_path,
)
from automaton.features.skills.bundle import Bundle, digest
from automaton.features.skills.format import (
    MOST_SKILLS,
    SKILL_FILE,
    SkillHeader,
    is_skill_file,
    parse_skill,
    skill_text,
    slug,
)
from automaton.sandbox.confinement import linux_system_paths
from automaton.sandbox.environment import program_folders
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import is_remote
from automaton.sandbox.vault import agents_secrets

_BUILT_IN = Path(__file__).with_name("built_in_skills")
_NEED_A_WALLET = ("paying", "selling")

# Hidden, so that neither a source nor a tool can supply one.
_PIN = ".pin.json"


@dataclass(frozen=True)
class Skill:
    name: str
    header: SkillHeader
    path: str | None
    """Where its SKILL.md is inside `self/`. None if it is built in."""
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
    """Holds the skills as they were when it was built. Only a changed file is parsed again."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._folder = SelfFolder(core)
        self.problems: list[str] = []
        self._has_program = cache(self._sandbox_has)
        self._secrets = cache(lambda: agents_secrets(core.home))
        self.installed = self._load()
        core.notices.tell_of_skipped("skills", self.problems)

    def all(self) -> list[Skill]:
        """List every skill. An installed one takes the place of a built-in one of its name."""
        has_wallet = self._core.settings.network != "none"
        built_in = [
            Skill(name, header, None, missing=self._missing(header))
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

    def paths(self, skill: Skill) -> Iterator[str]:
        """List its files inside `self/`."""
        return self._folder.paths(skill.folder) if skill.folder else iter(())

    def pin_of(self, skill: Skill) -> dict[str, str]:
        """Give `source`, `sha256` and perhaps `commit`, or nothing if it was not installed."""
        with suppress(AutomatonError):
            if skill.folder:
                return json_object(self._folder.text(f"{skill.folder}/{_PIN}") or "")
        return {}

    def require_room(self, names: Iterable[str]) -> None:
        if len(self.installed.keys() | names) > MOST_SKILLS:
            raise AutomatonError(f"That would make over {MOST_SKILLS} skills. Remove some first.")

    def write(
        self, changes: Changes, name: str, description: str, instructions: str
    ) -> Change | None:
        """Write a SKILL.md. The other files of a skill of that name stay, but its pin goes."""
        self.require_room([name])
        old = self.installed.get(name)
        path = (old and old.path) or f"{self._vacant_folder(name)}/{SKILL_FILE}"
        pin = f"{path.rpartition('/')[0]}/{_PIN}"
        texts = {path: skill_text(name, description, instructions), pin: None}
        return changes.write(f"Write the skill {name}", texts)

    def install(self, author: Author, bundle: Bundle) -> Change | None:
        """Install a bundle over skills of the same names, as outside text whoever asks for it."""
        self.require_room(bundle.skills)
        wanted: dict[str, File | None] = {}
        for name, files in bundle.skills.items():
            old = self.installed.get(name)
            folder = (old and old.folder) or self._vacant_folder(name)
            wanted |= dict.fromkeys(self._folder.paths(folder))
            wanted |= {f"{folder}/{path}": file for path, file in files.items()}
            wanted[f"{folder}/{_PIN}"] = _pin(bundle, files)
        names = list(bundle.skills)
        what = f"the skill {names[0]}" if len(names) == 1 else count(len(names), "skill")
        summary = storable(f"Install {what} from {bundle.source}")
        return Changes(self._core, author, tainted=True).put(summary, wanted)

    def remove(self, changes: Changes, name: str) -> Change | None:
        """Delete a skill and its files. A broken one goes by the name of its folder."""
        try:
            folder = self.find(name).folder
        except AutomatonError:
            if name not in self._folder.names_in("skills"):
                raise
            folder = f"skills/{name}"
        if folder is None:
            raise AutomatonError(
                f"{slug(name)} is built in. A skill of that name would replace it."
            )
        removed = dict.fromkeys(self._folder.paths(folder))
        return changes.write(f"Remove the skill {slug(name)}", removed)

    def _vacant_folder(self, name: str) -> str:
        folder = f"skills/{name}"
        for other in self.installed.values():
            if f"{other.folder}/".lower().startswith(f"{folder}/"):
                raise AutomatonError(
                    f"self/{folder} holds the skill {other.name}. Remove that first."
                )
        return folder

    def _load(self) -> dict[str, Skill]:
        log, root = ChangeLog(self._core), str(self._folder.root)
        skills: dict[str, Skill] = {}
        parsed = []
        for path, status in self._files("skills"):
            folder_name = path.split("/")[-2]
            header = _header(root, path, status.st_ino, status.st_size, status.st_ctime_ns)
            if isinstance(header, str):
                self._skip(path, header)
            else:
                parsed.append((header.name != folder_name, path, folder_name, header))
        # A skill whose folder bears its name has the first claim to that name.
        for _, path, folder_name, header in sorted(parsed):
            name = slug(folder_name) if header.name in skills else header.name
            if not name or name in skills:
                self._skip(path, f"Another skill is named {header.name}.")
            elif len(skills) == MOST_SKILLS:
                self._skip(path, f"Only {MOST_SKILLS} skills are loaded.")
            else:
                missing = self._missing(header)
                skills[name] = Skill(name, header, path, log.is_tainted(path), missing)
        return dict(sorted(skills.items()))

    def _files(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        """Find each SKILL.md that is not inside another skill. pathlib is too slow for this."""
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

    def _missing(self, header: SkillHeader) -> tuple[str, ...]:
        remote = is_remote(self._core.settings.sandbox.backend)
        system = "macOS" if sys.platform == "darwin" and not remote else "Linux"
        missing = (
            [" or ".join(header.systems)] if system not in (header.systems or [system]) else []
        )
        # Only a command, which costs money there, could tell what another machine has.
        for choices in () if remote else filter(None, (*zip(header.bins), header.any_bins)):
            if not any(map(self._has_program, choices)):
                missing.append(f"the program {' or '.join(choices)}")
        return (*missing, *(f"the secret {n}" for n in header.env if n not in self._secrets()))

    def _sandbox_has(self, name: str) -> bool:
        """Look for a program as the sandbox would, where a link out of its folders is dead."""
        home = self._core.home
        for folder in [""] if "/" in name else program_folders(home.workspace, home.python):
            if os.access(f"{folder}/{name}", os.X_OK):
                program = Path(folder, name).resolve()
                visible = (
                    *_system_folders(),
                    str(home.workspace.resolve()),
                    str(home.environments),
                )
                if program.is_file() and any(map(program.is_relative_to, visible)):
                    return True
        return False


def install_bundle(core: Core, author: Author, bundle: Bundle) -> Change | None:
    return Skills(core).install(author, bundle)


def _pin(bundle: Bundle, files: Mapping[str, File]) -> File:
    pin = {"source": storable(bundle.source), "commit": bundle.commit, "sha256": digest(files)}
    return File(json.dumps({key: value for key, value in pin.items() if value}).encode() + b"\n")


@lru_cache(maxsize=4 * MOST_SKILLS)
def _may_hold_a_skill(folder: str) -> bool:
    return is_plain_path(f"{folder}/{SKILL_FILE}")


@lru_cache(maxsize=4 * MOST_SKILLS)
def _header(root: str, path: str, *_version: int) -> SkillHeader | str:
    """Give the header, or what is wrong with the file. `_version` only keys the cache."""
    try:
        return parse_skill(Folder(Path(root)).read(path), path.split("/")[-2])[0]
    except AutomatonError as error:
        return str(error)


@cache
def _system_folders() -> list[str]:
    return linux_system_paths()


@cache
def _built_in() -> dict[str, tuple[SkillHeader, str]]:
    files = sorted(_BUILT_IN.glob(f"*/{SKILL_FILE}"))
    return {file.parent.name: parse_skill(file.read_bytes(), file.parent.name) for file in files}
