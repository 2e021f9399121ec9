"""Reads the settings file, notices when it changes, and changes it by dotted key."""

import difflib
import re
import tomllib
from collections.abc import Iterator, MutableMapping
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from automaton.core.errors import AutomatonError, InputError, SettingsError, explain
from automaton.core.fields import first_problem, model_name
from automaton.core.home import read_owners_file, write_atomically
from automaton.core.settings import Section, Settings, settings_model
from automaton.core.text import storable
from automaton.core.usd import Usd

if TYPE_CHECKING:
    from tomlkit import TOMLDocument


_MOST_BYTES = 1_000_000

_REACH = ["sandbox", "network"]
_SWITCHES = ("on", "off", "true", "false", "yes", "no", "all", "any")
_PRICES = "models.prices."


class _PlacedError(InputError):
    def __init__(self, text: str, place: str | None) -> None:
        super().__init__(text)
        self.place = place


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem: SettingsError | None = None
        self._good: Settings | None = None
        self._version: object = "unread"

    @property
    def current(self) -> Settings:
        """Return the settings. After a bad edit the last good ones stay, and `problem` says why."""
        try:
            stat = self.path.stat()
            version = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        except FileNotFoundError:
            version = None
        if version != self._version:
            self._version = version
            try:
                self._good, self.problem = parse_settings(self.text()), None
            except InputError as error:
                place = error.place if isinstance(error, _PlacedError) else None
                self.problem = SettingsError(f"Mend {self.path}. {error}", place)
            except SettingsError as error:
                self.problem = error
        if self._good is None:
            assert self.problem
            raise self.problem
        return self._good

    def text(self) -> str:
        try:
            return read_owners_file(self.path, _MOST_BYTES)
        except FileNotFoundError:
            raise SettingsError(
                f"{self.path} is missing. Restore it, or write one with `name` and `genesis`."
            ) from None
        except (AutomatonError, OSError) as error:
            raise SettingsError(explain(error)) from None

    def document(self) -> "TOMLDocument":
        """Parse the file for editing, keeping the owner's comments and layout."""
        import tomlkit  # Only a change needs it, and it is slow to load.

        try:
            return tomlkit.parse(self.text())
        except tomlkit.exceptions.TOMLKitError as error:
            raise SettingsError(f"Mend {self.path}. It is not valid TOML: {error}.") from None

    def save(self, document: "TOMLDocument") -> None:
        """Write the document, if it holds valid settings."""
        text = document.as_string()
        parse_settings(text)
        write_atomically(self.path.resolve(), text)


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"line \d+", str(error))  # Only from Python 3.14 on is it a field.
        raise _PlacedError(f"It is not valid TOML: {error}.", line and line[0]) from None
    except (ValueError, ArithmeticError):
        raise InputError("It holds a number that is too large.") from None
    except RecursionError:
        raise InputError("It is nested too deeply.") from None


def parse_settings(text: str) -> Settings:
    if len(text.encode()) > _MOST_BYTES:
        raise InputError(f"The settings would pass their limit of {_MOST_BYTES:,} bytes.")
    try:
        return settings_model().model_validate(parse_toml(text))
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "extra_forbidden" and "prices" not in problem["loc"][:-1]:
                raise unknown_key(".".join(map(str, problem["loc"]))) from None
        place = ".".join(map(str, error.errors()[0]["loc"]))
        keys = (key for key, _ in setting_fields() if f"{place}.".startswith(f"{key}."))
        raise _PlacedError(first_problem(error), next(keys, None)) from None


def setting_fields(
    section: type[Section] | None = None, prefix: str = ""
) -> Iterator[tuple[str, FieldInfo]]:
    """Yield every setting's dotted key and field."""
    for name, field in (section or settings_model()).model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from setting_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def unknown_key(key: str) -> InputError:
    keys = [known for known, _ in setting_fields()]
    sections = [known.partition(".")[0] for known in keys]
    misplaced = [known for known in keys if known.split(".")[-1] == key.lower().split(".")[-1]]
    close = misplaced or difflib.get_close_matches(key.lower(), keys + sections, n=1)
    hint = f"Did you mean {close[0]}?" if close else "The settings reference lists them all."
    return InputError(f"There is no setting {key!r}. {hint}")


def all_settings(settings: Settings) -> dict[str, object]:
    return {key: get_setting(settings, key) for key, _ in setting_fields()}


def get_setting(settings: Settings, key: str) -> object:
    def step(holder: Any, part: str) -> Any:
        return holder.get(part) if isinstance(holder, dict) else getattr(holder, part)

    return _plain(reduce(step, _path(key), settings))


def set_setting(file: SettingsFile, key: str, typed: str) -> None:
    """Set one key from what was typed. The file changes only if the result is valid."""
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
    """Refuse a typed `on` or `off`. In a file these are valid host names, which open nothing."""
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
