"""The soul, the work log, skills and working files.

The original did not record what it had read before it wrote these, so all are marked as written
after reading outside text.
"""

import os
import stat
from dataclasses import replace
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import count
from automaton.importer.manifest import Manifest
from automaton.importer.source import Original
from automaton.importer.tables import Row, Tables
from automaton.persona.change_log import Author
from automaton.persona.changes import Changes
from automaton.persona.folder import MOST_TEXT_BYTES, File
from automaton.persona.skill_bundle import Bundle, from_disk
from automaton.persona.skill_changes import install_bundle
from automaton.persona.skill_format import SKILL_FILE, skill_text, slug
from automaton.persona.skills import MOST_SKILLS
from automaton.persona.soul import FOLLOWS_GENESIS, SOUL
from automaton.persona.soul_format import Soul
from automaton.persona.worklog import WORKLOG
from automaton.sandbox.files import Folder

_MOST_SOUL_VERSIONS = 50
_WIZARDS_SKILLS = ("conway-compute", "conway-payments", "survival")
_MOST_NAMED = 10


def bring_soul(core: Core, original: Original, tables: Tables, manifest: Manifest) -> None:
    changes = Changes(core, Author.OWNER, tainted=True)
    versions = sorted(tables.rows("soul_history"), key=lambda row: row["version"])
    kept = [
        row
        for row in versions[-_MOST_SOUL_VERSIONS:]
        if _fits(row["content"]) and not _fault(row["content"])
    ]
    for row in kept:
        why = row.get("change_reason") or row.get("change_source")
        changes.write(
            f"The original's soul, version {row['version']}: {why}", {SOUL: row["content"]}
        )
        manifest.brought["earlier soul"] += 1
    if lost := len(versions) - len(kept):
        manifest.leave(count(lost, "earlier soul"), f"the last {_MOST_SOUL_VERSIONS} that fit come")
    for name, kind in ((SOUL, "soul"), (WORKLOG, "work log")):
        try:
            if text := original.text(original.root / name):
                texts = _usable_soul(core, text, manifest) if name == SOUL else {name: text}
                changes.write(f"Import {name}", texts)
                manifest.brought[kind] += name in texts
        except AutomatonError as error:
            manifest.leave(name, error)


def _usable_soul(core: Core, text: str, manifest: Manifest) -> dict[str, str]:
    # The original's wizard copies a genesis of any length into the Mission.
    for version in (text, text.replace(core.settings.genesis, FOLLOWS_GENESIS, 1)):
        if not (fault := _fault(version)):
            return {SOUL: version}
    manifest.leave(SOUL, f"{fault} Its text is in self/SOUL.original.md, for you to mend")
    return {"SOUL.original.md": text}


def _fits(text: str) -> bool:
    return len(text.encode()) <= MOST_TEXT_BYTES


def _fault(soul: str) -> str | None:
    try:
        Soul.parse(soul)
    except AutomatonError as error:
        return str(error)
    return None


def bring_skills(core: Core, original: Original, tables: Tables, manifest: Manifest) -> None:
    folder = original.path("skillsDir", "skills").resolve()
    bundle, rows = Bundle(str(folder)), list(tables.rows("skills"))
    if folder.is_dir() and any(folder.iterdir()):
        try:
            bundle = from_disk(str(folder), folder)
        except AutomatonError as error:
            manifest.leave("Skills", error)
    manifest.left_behind.extend(bundle.problems)
    stored = {name: _from_row(name, row) for row in rows if (name := slug(row["name"]))}
    disabled = {slug(row["name"]) for row in rows if not row.get("enabled", True)}
    skills: dict[str, dict[str, File]] = {}
    for name, files in (stored | bundle.skills).items():
        if name in disabled:
            manifest.leave(f"The skill {name}", "it was disabled")
        elif name in _WIZARDS_SKILLS:
            manifest.leave(
                f"The skill {name}", "it teaches the original's tools; ours are built in"
            )
        elif len(skills) == MOST_SKILLS:
            manifest.leave(f"The skill {name}", f"an agent has at most {MOST_SKILLS}")
        else:
            skills[name] = {
                path: file._replace(content=original.masked_bytes(file.content))
                for path, file in files.items()
            }
    if skills:
        install_bundle(core, Author.OWNER, replace(bundle, skills=skills))
        manifest.brought["skill"] = len(skills)


def _from_row(name: str, row: Row) -> dict[str, File]:
    """For a skill whose file is gone."""
    text = skill_text(name, row.get("description") or "", row.get("instructions") or "")
    return {SKILL_FILE: File(text.encode())}


def bring_workspace(core: Core, original: Original, manifest: Manifest) -> None:
    source, target = Folder(original.root), Folder(core.home.workspace)
    top, problems = original.root / "workspace", []
    for place, folders, files in os.walk(top):
        links = [name for name in folders if Path(place, name).is_symlink()]
        for path in (Path(place, name) for name in (*files, *links)):
            name = str(path.relative_to(top))
            try:
                target.write(f"./{name}", original.masked_bytes(source.read(str(path))))
            except AutomatonError:
                problems.append(name)
                continue
            if path.stat().st_mode & stat.S_IXUSR:
                (target.root / name).chmod(0o755)
            manifest.brought["working file"] += 1
    if problems:
        named = ", ".join(problems[:_MOST_NAMED])
        what = f"{count(len(problems), 'working file')} ({named})"
        manifest.leave(what, "links, special files and very large ones are not copied")
