"""Brings over the soul, the work log, skills, working files and the heartbeat's entries.

The original did not record what it had read before it wrote these, so all are marked as written
after reading outside text.
"""

import json
import os
import re
import stat
from dataclasses import replace
from pathlib import Path

import yaml

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.schedules import next_occurrence
from automaton.core.text import count, excerpt
from automaton.features.persona.public import (
    FOLLOWS_GENESIS,
    MOST_SCHEDULES,
    MOST_TEXT_BYTES,
    SOUL,
    WORKLOG,
    Author,
    Changes,
    File,
    ScheduleDefinition,
    Soul,
    folded,
    is_plain_path,
    schedule_path,
)
from automaton.features.skills.public import (
    MOST_SKILLS,
    SKILL_FILE,
    Bundle,
    from_disk,
    install_bundle,
    skill_text,
    slug,
)
from automaton.plugins.importer.original import Fields, ImportReport, Original, Row, Tables
from automaton.sandbox.files import Folder

_MOST_SOUL_VERSIONS = 50
_WIZARDS_SKILLS = ("conway-compute", "conway-payments", "survival")
_MOST_NAMED = 10

_MOST_NAME_CHARACTERS = 48
# As reminders they would wake the model every few minutes, for work that needs no thought.
_HOUSEKEEPING = (
    *("heartbeat_ping", "check_credits", "check_usdc_balance", "check_for_updates"),
    *("health_check", "check_social_inbox", "soul_reflection", "refresh_models"),
    *("check_child_health", "prune_dead_children", "report_metrics", "colony_health_check"),
    *("agent_pool_optimize", "colony_financial_report", "dead_agent_cleanup"),
    "knowledge_store_prune",
)


def bring_soul(core: Core, original: Original, tables: Tables, report: ImportReport) -> None:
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
        report.brought["earlier soul"] += 1
    if lost := len(versions) - len(kept):
        report.leave(count(lost, "earlier soul"), f"the last {_MOST_SOUL_VERSIONS} that fit come")
    for name, kind in ((SOUL, "soul"), (WORKLOG, "work log")):
        try:
            if text := original.text(original.root / name):
                texts = _usable_soul(core, text, report) if name == SOUL else {name: text}
                changes.write(f"Import {name}", texts)
                report.brought[kind] += name in texts
        except AutomatonError as error:
            report.leave(name, error)


def _usable_soul(core: Core, text: str, report: ImportReport) -> dict[str, str]:
    # The original's wizard copies a genesis of any length into the Mission.
    for version in (text, text.replace(core.settings.genesis, FOLLOWS_GENESIS, 1)):
        if not (fault := _fault(version)):
            return {SOUL: version}
    report.leave(SOUL, f"{fault} Its text is in self/SOUL.original.md, for you to mend")
    return {"SOUL.original.md": text}


def _fits(text: str) -> bool:
    return len(text.encode()) <= MOST_TEXT_BYTES


def _fault(soul: str) -> str | None:
    try:
        Soul.parse(soul)
    except AutomatonError as error:
        return str(error)
    return None


def bring_skills(core: Core, original: Original, tables: Tables, report: ImportReport) -> None:
    folder = original.path("skillsDir", "skills").resolve()
    bundle, rows = Bundle(str(folder)), list(tables.rows("skills"))
    if folder.is_dir() and any(folder.iterdir()):
        try:
            bundle = from_disk(str(folder), folder)
        except AutomatonError as error:
            report.leave("Skills", error)
    report.left_behind.extend(bundle.problems)
    stored = {name: _from_row(name, row) for row in rows if (name := slug(row["name"]))}
    disabled = {slug(row["name"]) for row in rows if not row.get("enabled", True)}
    skills: dict[str, dict[str, File]] = {}
    for name, files in (stored | bundle.skills).items():
        if name in disabled:
            report.leave(f"The skill {name}", "it was disabled")
        elif name in _WIZARDS_SKILLS:
            report.leave(f"The skill {name}", "it teaches the original's tools; ours are built in")
        elif len(skills) == MOST_SKILLS:
            report.leave(f"The skill {name}", f"an agent has at most {MOST_SKILLS}")
        else:
            skills[name] = {
                path: file._replace(content=original.masked_bytes(file.content))
                for path, file in files.items()
            }
    if skills:
        install_bundle(core, Author.OWNER, replace(bundle, skills=skills))
        report.brought["skill"] = len(skills)


def _from_row(name: str, row: Row) -> dict[str, File]:
    """Write a skill's file from its row, in case the file is gone."""
    text = skill_text(name, row.get("description") or "", row.get("instructions") or "")
    return {SKILL_FILE: File(text.encode())}


def bring_workspace(core: Core, original: Original, report: ImportReport) -> None:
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
            report.brought["working file"] += 1
    if problems:
        named = ", ".join(problems[:_MOST_NAMED])
        what = f"{count(len(problems), 'working file')} ({named})"
        report.leave(what, "links, special files and very large ones are not copied")


def bring_schedules(core: Core, original: Original, tables: Tables, report: ImportReport) -> None:
    """Bring the agent's own from the database, and let the owner's file override them."""
    stored = [Fields("the database", row) for row in tables.rows("heartbeat_entries")]
    try:
        written = _written(original, original.path("heartbeatConfigPath", "heartbeat.yml"))
    except AutomatonError as error:
        written = []
        report.leave("heartbeat.yml", error)
    entries = {str(entry.get("name") or "").strip(): entry for entry in (*stored, *written)}
    files: dict[str, str] = {}
    for name, entry in entries.items():
        if name.lower() not in _HOUSEKEEPING:
            try:
                path = _free_path(name, files)
                files[path] = _reminder(core, name, entry).text
            except AutomatonError as error:
                report.leave(f"The schedule {excerpt(name, 64)}".strip(), error)
    if chores := [name for name in entries if name.lower() in _HOUSEKEEPING]:
        report.leave(f"The schedules {', '.join(chores)}", "this runtime does its own housekeeping")
    if files:
        Changes(core, Author.OWNER, tainted=True).write("Import the schedules", files)
        report.brought["schedule"] = len(files)
        report.notes.append(
            "Each schedule in self/schedules/ wakes the model, at a cost. Its times are UTC until "
            "you set `timezone`."
        )


def _written(original: Original, path: Path) -> list[Fields]:
    try:
        document = yaml.load(original.text(path) or "", yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise AutomatonError(f"it is not valid YAML ({excerpt(str(error), 200)})") from None
    entries = Fields(path.name, document).get("entries") if isinstance(document, dict) else None
    if document and not (isinstance(entries, list) and all(isinstance(e, dict) for e in entries)):
        raise AutomatonError("it has no list of `entries`")
    return [Fields(path.name, entry) for entry in entries] if isinstance(entries, list) else []


def _free_path(name: str, taken: dict[str, str]) -> str:
    plain = re.sub(r"[^\w -]+", "-", name)[:_MOST_NAME_CHARACTERS].strip(" -")
    if not plain:
        raise AutomatonError("it has no name")
    if not is_plain_path(plain):
        plain = plain.encode("punycode").decode()[:_MOST_NAME_CHARACTERS]
    if folded(path := schedule_path(plain)) in map(folded, taken):
        raise AutomatonError("its name is too like another's")
    if len(taken) == MOST_SCHEDULES:
        raise AutomatonError(f"only {MOST_SCHEDULES} run")
    return path


def _reminder(core: Core, name: str, entry: Fields) -> ScheduleDefinition:
    enabled = str(entry.get("enabled")).strip().lower()
    if enabled in ("0", "false", "no", "off"):
        raise AutomatonError("it was disabled")
    if enabled not in ("none", "", "1", "true", "yes", "on"):
        raise AutomatonError(f"its `enabled` is {excerpt(enabled, 20)!r}, not true or false")
    schedule, params = " ".join(entry.text("schedule").split()), entry.get("params") or ""
    next_occurrence(schedule, core.clock.now(), core.zone)
    details = params if isinstance(params, str) else json.dumps(params, ensure_ascii=False)
    task = f"{entry.text('task') or name} {'' if details == '{}' else details}".strip()
    return ScheduleDefinition.checked({"schedule": schedule, "task": task})
