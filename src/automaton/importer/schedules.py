"""The original's heartbeat entries, as reminders."""

import json
import re
from pathlib import Path

import yaml

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.heartbeat.schedules import next_occurrence
from automaton.importer.manifest import Manifest
from automaton.importer.source import Fields, Original
from automaton.importer.tables import Tables
from automaton.persona.change_log import Author
from automaton.persona.changes import Changes
from automaton.persona.definitions import ScheduleDefinition
from automaton.persona.folder import folded, is_plain_path
from automaton.tools.schedule_files import MOST_SCHEDULES, schedule_path

_MOST_NAME_CHARACTERS = 48
# As reminders they would wake the model every few minutes, for work that needs no thought.
_HOUSEKEEPING = (
    *("heartbeat_ping", "check_credits", "check_usdc_balance", "check_for_updates"),
    *("health_check", "check_social_inbox", "soul_reflection", "refresh_models"),
    *("check_child_health", "prune_dead_children", "report_metrics", "colony_health_check"),
    *("agent_pool_optimize", "colony_financial_report", "dead_agent_cleanup"),
    "knowledge_store_prune",
)


def bring_schedules(core: Core, original: Original, tables: Tables, manifest: Manifest) -> None:
    """The agent's own are in the database, and the owner's file overrides them."""
    stored = [Fields("the database", row) for row in tables.rows("heartbeat_entries")]
    try:
        written = _written(original, original.path("heartbeatConfigPath", "heartbeat.yml"))
    except AutomatonError as error:
        written = []
        manifest.leave("heartbeat.yml", error)
    entries = {str(entry.get("name") or "").strip(): entry for entry in (*stored, *written)}
    files: dict[str, str] = {}
    for name, entry in entries.items():
        if name.lower() not in _HOUSEKEEPING:
            try:
                path = _free_path(name, files)
                files[path] = _reminder(core, name, entry).text
            except AutomatonError as error:
                manifest.leave(f"The schedule {excerpt(name, 64)}".strip(), error)
    if chores := [name for name in entries if name.lower() in _HOUSEKEEPING]:
        manifest.leave(
            f"The schedules {', '.join(chores)}", "this runtime does its own housekeeping"
        )
    if files:
        Changes(core, Author.OWNER, tainted=True).write("Import the schedules", files)
        manifest.brought["schedule"] = len(files)
        manifest.notes.append("Each schedule in self/schedules/ wakes the model, at a cost.")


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
    next_occurrence(schedule, core.clock.now())
    details = params if isinstance(params, str) else json.dumps(params, ensure_ascii=False)
    task = f"{entry.text('task') or name} {'' if details == '{}' else details}".strip()
    return ScheduleDefinition.checked({"schedule": schedule, "task": task})
