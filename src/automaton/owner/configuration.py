"""Reading and changing settings by dotted key, keeping the owner's comments and layout."""

from collections.abc import MutableMapping
from decimal import Decimal
from functools import reduce
from typing import Any, get_origin

from pydantic import BaseModel

from automaton.core.errors import InputError, SettingsError
from automaton.core.fields import model_name
from automaton.core.money import Usd
from automaton.core.settings import Settings
from automaton.core.settings_file import SettingsFile, parse_settings, setting_fields, unknown_key
from automaton.core.text import storable

_REACH = ["sandbox", "network"]
_SWITCHES = ("on", "off", "true", "false", "yes", "no", "all", "any")
_PRICES = "models.prices."


def all_settings(settings: Settings) -> dict[str, object]:
    return {key: get_setting(settings, key) for key, _ in setting_fields()}


def get_setting(settings: Settings, key: str) -> object:
    def step(holder: Any, part: str) -> Any:
        return holder.get(part) if isinstance(holder, dict) else getattr(holder, part)

    return _plain(reduce(step, _path(key), settings))


def set_setting(file: SettingsFile, key: str, typed: str) -> None:
    """The file changes only if the result is valid."""
    path, document = _path(key), file.document()
    table: MutableMapping[str, Any] = document
    for part in path[:-1]:
        table = table.setdefault(part, {})
        if not isinstance(table, MutableMapping):
            raise SettingsError(f"Mend {file.path}. {part} must be a table.")
    field = dict(setting_fields()).get(".".join(path))
    # For the facilitator, `none` is a choice of its own.
    optional = field is not None and field.default is None and path[-1] != "facilitator_url"
    listed = field is not None and (get_origin(field.annotation) is list or path == _REACH)
    # An empty list allows nothing, which its default might not.
    if not listed and (not typed.strip() or (optional and typed.strip().lower() == "none")):
        table.pop(path[-1], None)
    else:
        items = [item.strip() for item in storable(typed).split(",") if item.strip()]
        if path == _REACH:
            _require_no_stray_word([item.lower() for item in items])
        elif typed.strip().lower() == "none":
            items = []
        table[path[-1]] = items if listed else storable(typed)
        checked = get_setting(parse_settings(document.as_string()), key)
        table[path[-1]] = _for_toml(checked)
    file.save(document)


def _require_no_stray_word(hosts: list[str]) -> None:
    """Only for what is typed now: in a file these are valid names, which open nothing."""
    if switch := next((host for host in hosts if host in _SWITCHES), None):
        raise InputError(f"{switch!r} would be read as a host's name. Give public, none, or hosts.")
    if "none" in hosts and len(hosts) > 1:
        raise InputError("Give none alone, or leave it out.")


def _path(key: str) -> list[str]:
    key = key.strip()
    # A model's name has dots of its own.
    if key.lower().startswith(_PRICES):
        return ["models", "prices", model_name(key[len(_PRICES) :].strip("\"'"))]
    if key.lower() not in (known := dict(setting_fields())):
        if below := ", ".join(each for each in known if each.startswith(f"{key.lower()}.")):
            raise InputError(f"{key.lower()} is a section. Name one of its settings: {below}.")
        raise unknown_key(key)
    return key.lower().split(".")


def _plain(value: object) -> object:
    if isinstance(value, BaseModel | dict):
        return {key: _plain(each) for key, each in dict(value).items() if each is not None}
    return value


def _for_toml(value: object) -> object:
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _for_toml(each) for key, each in value.items()})
        return table
    if isinstance(value, Usd | Decimal):
        return tomlkit.value(value.short if isinstance(value, Usd) else f"{value:f}")
    return value
