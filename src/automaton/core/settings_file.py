"""Reads the settings file, and notices when it changes."""

import difflib
import tomllib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from automaton.core.errors import AutomatonError, InputError, SettingsError, explain
from automaton.core.fields import first_problem
from automaton.core.home import read_owners_file, write_atomically
from automaton.core.settings import Section, Settings

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

_MOST_BYTES = 1_000_000


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem: SettingsError | None = None
        self._good: Settings | None = None
        self._version: object = "unread"

    @property
    def current(self) -> Settings:
        """If an edit damages the file, the last good settings stay and `problem` says why."""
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
                self.problem = SettingsError(f"Mend {self.path}. {error}")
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
        """To edit and `save`, keeping the owner's comments and layout."""
        import tomlkit  # Only a change needs it, and it is slow to load.

        try:
            return tomlkit.parse(self.text())
        except tomlkit.exceptions.TOMLKitError as error:
            raise SettingsError(f"Mend {self.path}. It is not valid TOML: {error}.") from None

    def save(self, document: "TOMLDocument") -> None:
        """The file changes only if the result is valid."""
        text = document.as_string()
        parse_settings(text)
        write_atomically(self.path.resolve(), text)


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"It is not valid TOML: {error}.") from None
    except (ValueError, ArithmeticError):
        raise InputError("It holds a number that is too large.") from None
    except RecursionError:
        raise InputError("It is nested too deeply.") from None


def parse_settings(text: str) -> Settings:
    if len(text.encode()) > _MOST_BYTES:
        raise InputError(f"The settings would pass their limit of {_MOST_BYTES:,} bytes.")
    try:
        return Settings.model_validate(parse_toml(text))
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "extra_forbidden" and "prices" not in problem["loc"][:-1]:
                raise unknown_key(".".join(map(str, problem["loc"]))) from None
        raise InputError(first_problem(error)) from None


def setting_fields(
    section: type[Section] = Settings, prefix: str = ""
) -> Iterator[tuple[str, FieldInfo]]:
    """Every setting, by its dotted key."""
    for name, field in section.model_fields.items():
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
