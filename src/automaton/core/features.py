"""Lets features add themselves to the kernel, which names none of them.

A feature is a package in `automaton.manifest`. Its `__init__.py` holds a `Feature`, which points to
the rest with references like `"tools:TOOLS"`: a module of that package, and a name in it. A module
is imported when its reference is first used, so a command loads only what it needs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Generic, TypeVar

from automaton import manifest
from automaton.core.errors import AutomatonError

T = TypeVar("T")


@dataclass(frozen=True)
class Feature:
    """Declares all that one package adds: its settings, commands, hooks and choices."""

    package: str
    settings: Sequence["Setting[Any]"] = ()
    commands: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The commands in its module `commands`, by their heading in the help. "" hides them."""
    hooks: Mapping[str, str] = field(default_factory=dict)
    """A reference for each `Hook` that it supplies, by the hook's name."""
    choices: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The options that it adds to each `Choice`, with a reference for each."""

    hidden_source: Sequence[str] = ()
    """Its subpackages that the agent may not read, because they judge it."""

    def load(self, reference: str) -> Any:
        module, _, name = reference.partition(":")
        return getattr(import_module(f".{module}", self.package), name)


@dataclass(frozen=True)
class Setting(Generic[T]):
    """Adds one key to the top of `automaton.toml`, usually a whole section."""

    key: str
    kind: Callable[..., T]
    """Its type."""
    inherited: bool = field(kw_only=True)
    """Whether a child follows its parent's value."""
    field_info: Any = field(default=None, kw_only=True)
    """A pydantic `Field`. A section needs none."""

    def of(self, settings: object) -> T:
        value: T = getattr(settings, self.key)
        return value


class Hook(Generic[T]):
    """Declares a place where every feature may add a `T`. Iterating gives what they added."""

    declared: ClassVar[set[str]] = set()

    def __init__(self, name: str) -> None:
        self.name = name
        self.declared.add(name)

    def __iter__(self) -> Iterator[T]:
        return (f.load(f.hooks[self.name]) for f in installed() if self.name in f.hooks)

    def __call__(self, supplied: T) -> T:
        """Mark a function as meant for this hook, so that the type checker compares the two."""
        return supplied


class Choice(Generic[T]):
    """Declares a place where features add named options, of which a setting picks one."""

    def __init__(self, name: str) -> None:
        self.name = name
        Hook.declared.add(name)

    def get(self, option: str) -> T:
        for feature in installed():
            if reference := feature.choices.get(self.name, {}).get(option):
                supplied: T = feature.load(reference)
                return supplied
        raise AutomatonError(f"This installation has no {option} for `{self.name}`.")

    def __call__(self, supplied: T) -> T:
        """Mark a function as meant for this choice, so that the type checker compares the two."""
        return supplied


def installed() -> tuple[Feature, ...]:
    return _features(*manifest.FEATURES)


def added_options(choice: str) -> list[str]:
    """Name the options that features add to a `Choice`, without importing any."""
    return [option for feature in installed() for option in feature.choices.get(choice, ())]


@cache
def _features(*packages: str) -> tuple[Feature, ...]:
    return tuple(import_module(package).FEATURE for package in packages)
