"""The owner's say over skills. What the owner names needs no approval, and may be anywhere."""

import asyncio
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import expanded
from automaton.core.proxies import variables_for_programs
from automaton.core.text import excerpt
from automaton.features.persona.public import Author, Changes
from automaton.features.skills.bundle import Bundle, from_disk
from automaton.features.skills.install import (
    GIT_SECONDS,
    clone,
    delete_skill,
    fetch,
    install_bundle,
    pin_of,
    without_login,
)
from automaton.features.skills.library import Skill, Skills

_REMOTE = re.compile(r"(https?|ssh|git)://|\w[\w.-]*@\w[\w.-]*:", re.IGNORECASE)


@dataclass(frozen=True)
class SkillView:
    name: str
    description: str
    source: str
    commit: str | None
    sha256: str | None
    auto_activate: bool
    missing: tuple[str, ...]
    tainted: bool


def view_skills(core: Core) -> tuple[list[SkillView], list[str]]:
    """Also returns why any were skipped."""
    skills = Skills(core)
    return [_view(core, skill) for skill in skills.all()], skills.problems


def add_skills(core: Core, source: str, only: str | None) -> tuple[list[SkillView], list[str]]:
    """Returns what was added, and why anything was left out."""
    bundle = asyncio.run(_read(core, source))
    bundle = bundle.only(only) if only else bundle
    install_bundle(core, Author.OWNER, bundle)
    added = (skill for skill in Skills(core).all() if skill.name in bundle.skills)
    return [_view(core, skill) for skill in added], bundle.problems


def remove_skill(core: Core, name: str) -> None:
    delete_skill(core, Changes(core, Author.OWNER), name)


async def _read(core: Core, source: str) -> Bundle:
    if _REMOTE.match(source):
        return await fetch(source, _git, None)
    is_url = source.startswith("file://")
    typed = expanded(unquote(urlsplit(source).path) if is_url else source).absolute()
    if not source or not os.path.lexists(typed):
        raise AutomatonError(f"There is no {source!r}. Give a folder, a file or a URL.")
    workspace = core.home.workspace.resolve()
    # The agent writes there, so its links are not followed and its repositories are only files.
    for above in reversed((typed, *typed.parents)):
        if (real := above.resolve()).is_relative_to(workspace):
            return from_disk(str(typed), workspace, str(real / typed.relative_to(above)))
    place = typed.resolve()
    is_bare = (place / "HEAD").is_file() and (place / "objects").is_dir()
    if is_bare or (is_url and (place / ".git").exists()):
        return await clone(source if is_url else place.as_uri(), _git)
    root = place if place.is_dir() else place.parent
    return from_disk(str(place), root, str(place), avoiding=core.home.root)


async def _git(folder: Path, words: list[str]) -> str:
    # Run from a git hook, these would point at the owner's own repository.
    misleading = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in misleading}
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            ["git", *words],
            cwd=folder,
            env=environment | variables_for_programs() | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=GIT_SECONDS,
        )
    except FileNotFoundError:
        raise AutomatonError("git is not installed. Install it, or give a folder.") from None
    except subprocess.TimeoutExpired:
        raise AutomatonError(f"git did not finish in {GIT_SECONDS} s.") from None
    if done.returncode:
        said = without_login(excerpt(done.stderr.decode(errors="replace"), 400))
        raise AutomatonError(f"The repository cannot be fetched. git says: {said}")
    return done.stdout.decode(errors="replace")


def _view(core: Core, skill: Skill) -> SkillView:
    pin = pin_of(core, skill)
    return SkillView(
        name=skill.name,
        description=skill.header.description,
        source=pin.get("source") or (f"self/{skill.folder}" if skill.folder else "built in"),
        commit=pin.get("commit"),
        sha256=pin.get("sha256"),
        auto_activate=skill.header.auto_activate,
        missing=skill.missing,
        tainted=skill.tainted,
    )
