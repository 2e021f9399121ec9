"""Parses SKILL.md as people write it: the Agent Skills format, `auto-activate` and requirements.

YAML is only composed into nodes. Nothing is constructed, so no tag runs and no alias is expanded.
"""

import json
import re
import textwrap
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt, printable, saved_text, storable
from automaton.features.persona.public import split_front_matter

if TYPE_CHECKING:
    from yaml import Node

SKILL_FILE = "SKILL.md"
MOST_SKILLS = 500
MOST_SKILL_BYTES = 512_000
MOST_NAME_CHARACTERS = 64
_MOST_FRONT_MATTER_CHARACTERS = 32_000
_MOST_DESCRIPTION_CHARACTERS = 4000
_MOST_REQUIREMENTS = 50
_MOST_NESTING = 50
_TOO_DEEP = "Its front matter is nested too deeply."
_KEY = re.compile(r"([\w-]+)[ \t]*:(.*)", re.DOTALL)
# OpenClaw's section of `metadata`, and its earlier names.
_OPENCLAW = ("openclaw", "moltbot", "clawdbot", "clawdis")
_SYSTEMS = {
    "linux": "Linux",
    "darwin": "macOS",
    "macos": "macOS",
    "win32": "Windows",
    "windows": "Windows",
}
_YES = ("true", "yes", "on", "1")
_PAIRS = {"[": "]", "{": "}", '"': '"', "'": "'"}


@dataclass(frozen=True)
class SkillHeader:
    name: str
    description: str
    auto_activate: bool
    bins: tuple[str, ...]
    env: tuple[str, ...]
    any_bins: tuple[str, ...]
    """One of these programs is enough."""
    systems: tuple[str, ...]
    """Empty if any will do."""


def is_skill_file(name: str) -> bool:
    return name.lower() == SKILL_FILE.lower()


def slug(name: str) -> str:
    """Make a name safe for a folder and for the prompt, in any script."""
    letters = unicodedata.normalize("NFKC", name[:200]).lower()
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    cut = "-".join("".join(kept).split())[:MOST_NAME_CHARACTERS]
    return cut.encode()[:180].decode(errors="ignore").strip("-")


def parse_skill(content: bytes, folder_name: str) -> tuple[SkillHeader, str]:
    """Give the header and the instructions."""
    front_matter, body = split_front_matter(_decoded(content))
    fields, body = _fields(front_matter), body.strip()
    name = slug(_text(fields, "name")) or slug(folder_name)
    description = _text(fields, "description") or _first_words(body)
    if not name:
        raise AutomatonError("It has no name. Add `name:` to its front matter.")
    if not description and not body:
        raise AutomatonError("It is empty.")
    requires = _mapping(fields.get("requires"))
    metadata, hermes = _section(fields.get("metadata")), _mapping(fields.get("prerequisites"))
    openclaw = next((_section(metadata[key]) for key in _OPENCLAW if key in metadata), {})
    gates = {} if _is_yes(openclaw.get("always")) else _mapping(openclaw.get("requires"))
    bins = _foreign_names(gates.get("bins"), hermes.get("commands"))
    env = _foreign_names(
        gates.get("env"), hermes.get("env-vars"), fields.get("required-environment-variables")
    )
    systems = map(str.lower, _foreign_names(openclaw.get("os"), fields.get("platforms")))
    header = SkillHeader(
        name=name,
        description=printable(storable(excerpt(description, _MOST_DESCRIPTION_CHARACTERS))),
        auto_activate=_boolean(fields, "auto-activate"),
        bins=_once(*_names(requires.get("bins"), "requires.bins"), *bins),
        env=_once(*_names(requires.get("env"), "requires.env"), *env),
        any_bins=_foreign_names(gates.get("anybins"), requires.get("anybins")),
        systems=_once(*(_SYSTEMS[each] for each in systems if each in _SYSTEMS)),
    )
    return header, body


def skill_text(name: str, description: str, instructions: str) -> str:
    # A JSON string is a YAML string, so no description can add a key or end the front matter.
    quoted = json.dumps(printable(" ".join(description.split())), ensure_ascii=False)
    return f'---\nname: "{name}"\ndescription: {quoted}\n---\n\n{instructions.strip()}\n'


def _decoded(content: bytes) -> str:
    if len(content) > MOST_SKILL_BYTES:
        raise AutomatonError(f"It is larger than the limit of {MOST_SKILL_BYTES:,} bytes.")
    try:
        return saved_text(content)
    except UnicodeDecodeError:
        raise AutomatonError("It is not UTF-8 text. Save it again as UTF-8.") from None


def _fields(front_matter: str) -> dict[str, "Node"]:
    import yaml

    if len(front_matter) > _MOST_FRONT_MATTER_CHARACTERS:
        raise AutomatonError(
            f"Its front matter is over {_MOST_FRONT_MATTER_CHARACTERS:,} characters."
        )
    # The scanner takes seconds over a long run of brackets.
    depths = accumulate(
        (each in "[{") - (each in "]}") for each in re.findall(r"[][{}]", front_matter)
    )
    if max(depths, default=0) > _MOST_NESTING:
        raise AutomatonError(_TOO_DEEP)
    try:
        try:
            root = yaml.compose(front_matter, yaml.BaseLoader)
        except yaml.YAMLError:
            root = None
        return _mapping(root) or _entry_by_entry(front_matter)
    except RecursionError:
        raise AutomatonError(_TOO_DEEP) from None
    except (ValueError, OverflowError):
        raise AutomatonError("Its front matter has an escape that is no character.") from None


def _entry_by_entry(front_matter: str) -> dict[str, "Node"]:
    """Parse what is nearly YAML, such as a description with a colon in it and no quotes."""
    import yaml

    fields: dict[str, Node] = {}
    front_matter = textwrap.dedent(front_matter.replace("\xa0", " ").expandtabs(2))
    for entry in re.split(r"^(?=[\w-]+ *:)", front_matter, flags=re.MULTILINE):
        if not (found := _KEY.match(entry)):
            if re.sub(r"#.*", "", entry).strip():
                raise AutomatonError(f"Its front matter is not `key: value`: {excerpt(entry, 60)}")
            continue
        key, value = _key(found[1]), found[2].strip()
        try:
            fields |= _mapping(yaml.compose(f"{key}: {found[2]}", yaml.BaseLoader))
        except yaml.YAMLError as error:
            unclosed = value[:1] in _PAIRS and _PAIRS[value[0]] not in value[1:]
            # A second line after a name is another entry that has gone wrong.
            is_prose = key == "description" or (key == "name" and "\n" not in value)
            if is_prose and not unclosed:
                fields[key] = yaml.ScalarNode("", re.sub(r"^[|>][+-]?\s", "", value))
            elif key in ("name", "description", "requires", "auto-activate"):
                cause = getattr(error, "problem", None) or "it holds a control character"
                raise AutomatonError(f"Its `{key}` is not valid YAML: {cause}.") from None
    return fields


def _key(spelling: str) -> str:
    return spelling.strip().lower().replace("_", "-")


def _mapping(node: "Node | None") -> dict[str, "Node"]:
    import yaml

    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {_key(key.value): value for key, value in pairs if isinstance(key.value, str)}


def _section(node: "Node | None") -> dict[str, "Node"]:
    """Give a mapping that may be JSON in a string, since the format allows only strings there."""
    if node and isinstance(node.value, str):
        with suppress(AutomatonError):
            return _fields(node.value.expandtabs())
    return _mapping(node)


def _scalars(node: "Node | None", key: str) -> list[str]:
    import yaml

    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node] if node else []
    if not all(isinstance(each.value, str) for each in nodes):
        raise AutomatonError(f"Its `{key}` must be text. Put it in quotes.")
    # Cut, because a list can repeat one long alias thousands of times.
    return [each.value for each in nodes[: _MOST_REQUIREMENTS + 1]]


def _text(fields: dict[str, "Node"], key: str) -> str:
    import yaml

    node = fields.get(key)
    if isinstance(node, yaml.MappingNode) and node.start_mark.buffer:
        # Prose that starts on the next line and holds a colon reads as a mapping.
        return node.start_mark.buffer[node.start_mark.pointer : node.end_mark.pointer].strip()
    return " ".join(_scalars(node, key)).strip()


def _boolean(fields: dict[str, "Node"], key: str) -> bool:
    word = _text(fields, key).lower()
    if word not in ("", *_YES, "false", "no", "off", "0"):
        raise AutomatonError(f"Its `{key}` must be true or false, not {excerpt(word, 40)!r}.")
    return word not in ("false", "no", "off", "0")


def _names(node: "Node | None", key: str) -> tuple[str, ...]:
    names = " ".join(_scalars(node, key)).replace(",", " ").split()
    if len(names) > _MOST_REQUIREMENTS:
        raise AutomatonError(f"Its `{key}` names more than {_MOST_REQUIREMENTS} things.")
    return _once(*names)


def _foreign_names(*nodes: "Node | None") -> tuple[str, ...]:
    """List the names under other agents' keys, and pass over whatever else stands there."""
    import yaml

    names: list[str] = []
    for node in filter(None, nodes):
        if isinstance(node.value, str):
            names += node.value.replace(",", " ").split()
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value[:_MOST_REQUIREMENTS]:
                entry = _mapping(item)
                text = entry.get("name", item).value
                if isinstance(text, str) and not _is_yes(entry.get("optional")):
                    names += text.split()[:1]  # Of `node >= 18`, only the program.
    return _once(*(name for name in names[:_MOST_REQUIREMENTS] if name not in ("null", "~")))


def _once(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(printable(storable(name[:100])) for name in names))


def _is_yes(node: "Node | None") -> bool:
    return bool(node and isinstance(node.value, str) and node.value.lower() in _YES)


def _first_words(body: str) -> str:
    """Make up for a missing description with the first line of prose, or else the title."""
    lines = [line.strip() for line in body[:4000].splitlines() if line.strip("-#` \t")]
    prose = (line for line in lines if not line.startswith("#"))
    return excerpt(next(prose, lines[0].lstrip("#") if lines else ""), 200)
