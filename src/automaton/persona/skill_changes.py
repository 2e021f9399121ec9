"""Writing, installing and removing skills, each as one change to `self/`."""

import json
from collections.abc import Mapping
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import count, json_object, storable
from automaton.persona.change_log import Author, Change
from automaton.persona.changes import Changes
from automaton.persona.folder import File, SelfFolder
from automaton.persona.skill_bundle import Bundle, digest
from automaton.persona.skill_format import SKILL_FILE, skill_text, slug
from automaton.persona.skills import MOST_SKILLS, Skill, Skills

# Hidden, so that neither a source nor a tool can supply one.
_PIN = ".pin.json"


def write_skill(
    core: Core, changes: Changes, name: str, description: str, instructions: str
) -> Change | None:
    """Files that came with a skill of that name stay, but it is no longer the pinned one."""
    skills = Skills(core)
    require_room(skills, {name})
    old = skills.installed.get(name)
    path = (old and old.path) or f"{_vacant_folder(skills, name)}/{SKILL_FILE}"
    pin = f"{path.rpartition('/')[0]}/{_PIN}"
    texts = {path: skill_text(name, description, instructions), pin: None}
    return changes.write(f"Write the skill {name}", texts)


def install_bundle(core: Core, author: Author, bundle: Bundle) -> Change | None:
    """Replaces skills of the same names. Whoever installs it, it is outside text."""
    skills, folder = Skills(core), SelfFolder(core)
    require_room(skills, set(bundle.skills))
    wanted: dict[str, File | None] = {}
    for name, files in bundle.skills.items():
        old = skills.installed.get(name)
        place = (old and old.folder) or _vacant_folder(skills, name)
        wanted |= dict.fromkeys(folder.paths(place))
        wanted |= {f"{place}/{path}": file for path, file in files.items()}
        wanted[f"{place}/{_PIN}"] = _pin(bundle, files)
    names = list(bundle.skills)
    what = f"the skill {names[0]}" if len(names) == 1 else count(len(names), "skill")
    summary = storable(f"Install {what} from {bundle.source}")
    return Changes(core, author, tainted=True).put(summary, wanted)


def delete_skill(core: Core, changes: Changes, name: str) -> Change | None:
    """A broken skill goes by the name of its folder."""
    folder, place = SelfFolder(core), None
    try:
        place = Skills(core).find(name).folder
    except AutomatonError:
        if name not in folder.names_in("skills"):
            raise
        place = f"skills/{name}"
    if place is None:
        raise AutomatonError(f"{slug(name)} is built in. A skill of that name would replace it.")
    return changes.write(f"Remove the skill {slug(name)}", dict.fromkeys(folder.paths(place)))


def require_room(skills: Skills, names: set[str]) -> None:
    if len(skills.installed.keys() | names) > MOST_SKILLS:
        raise AutomatonError(f"That would make over {MOST_SKILLS} skills. Remove some first.")


def pin_of(core: Core, skill: Skill) -> dict[str, str]:
    """`source`, `sha256` and perhaps `commit`. Empty for a skill that was not installed."""
    with suppress(AutomatonError):
        if skill.folder:
            return json_object(SelfFolder(core).text(f"{skill.folder}/{_PIN}") or "")
    return {}


def _pin(bundle: Bundle, files: Mapping[str, File]) -> File:
    pin = {"source": storable(bundle.source), "commit": bundle.commit, "sha256": digest(files)}
    return File(json.dumps({key: value for key, value in pin.items() if value}).encode() + b"\n")


def _vacant_folder(skills: Skills, name: str) -> str:
    place = f"skills/{name}"
    for other in skills.installed.values():
        if f"{other.folder}/".lower().startswith(f"{place}/"):
            raise AutomatonError(f"self/{place} holds the skill {other.name}. Remove that first.")
    return place
