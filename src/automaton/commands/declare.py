"""Declares an owner's command once, and runs it the same way for every face.

    @command("services withdraw", changes=True, button=["name"])
    def withdraw(core: Core, name: Annotated[str, typer.Argument()]) -> str:

The first parameter may ask for the opened home (`core: Core`) or only its place (`home: Home`).
The others are the command's arguments and options, and its docstring is its help. It returns a
sentence, or `Shown` if it takes `--json`; `Shown[None]` has no data, and so no `--json`. One that
prints as it goes returns nothing, and takes `as_json: bool` if it can print JSON.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Generic, TypeVar, get_origin

from automaton.core.base import Core
from automaton.core.features import installed
from automaton.core.home import Home
from automaton.core.process import AgentProcess

T = TypeVar("T")

# The kernel's commands by their heading in the help, each with its module. Features add theirs.
_KERNEL = {
    "Start": {"init": "commands.create", "run": "commands.life"},
    "Watch and talk": {
        "status": "commands.watch",
        "web": "web.commands",
        **dict.fromkeys(("say", "chat", "jobs"), "commands.talk"),
        **dict.fromkeys(("logs", "notices", "audit"), "commands.watch"),
    },
    "Decide and halt": {
        **dict.fromkeys(("approvals", "approve", "deny"), "commands.oversight"),
        "cancel": "commands.talk",
        **dict.fromkeys(("pause", "resume", "stop"), "commands.life"),
    },
    "Money": {
        **dict.fromkeys(("fund", "report", "ledger"), "commands.money"),
        "wallet": "commands.wallet",
        "reconcile": "commands.money",
        **dict.fromkeys(("withdraw", "retire"), "commands.wallet"),
    },
    "Selling": {},
    "What it knows and is": {"constitution": "commands.oversight"},
    "Other agents": {"screen": "commands.oversight"},
    "Set up": dict.fromkeys(("config", "key", "secrets"), "commands.settings"),
    "Operate": {},
}


@dataclass(frozen=True)
class Shown(Generic[T]):
    """Holds a command's answer, both for programs and for a person."""

    data: T
    """What `--json` prints, and the API returns."""
    text: str
    problem: str | None = None
    """Makes the command fail, once the answer has been shown."""
    on_page: str | None = None
    """What the dashboard says instead of `text`, where the arguments alone cannot say it."""
    next_page: str | None = None
    """The address that the dashboard then opens."""

    @staticmethod
    def of(answer: "Shown[Any] | str | None") -> "Shown[Any]":
        """Give one shape to whatever a command returned."""
        return answer if isinstance(answer, Shown) else Shown(None, answer or "")


@dataclass(frozen=True)
class Group:
    """Gives the help for a word that only leads to commands, such as `config`."""

    name: str
    help: str


@dataclass(frozen=True)
class Command(Generic[T]):
    name: str
    """Its words, such as `services publish`."""
    function: Callable[..., T]
    changes: bool
    """Whether the agent's process must hear of it at once."""
    audit: str | None
    """What the audit log records once it has succeeded, with `{argument}` filled in."""
    button: Sequence[str] | None
    """The arguments that a button on the dashboard may send. None: it has no button."""
    on_page: str | None
    """What the dashboard says instead of the answer's text, with `{argument}` filled in."""
    on_command_line: bool
    dashed: bool
    """Lets `-5` arrive as a value, to be refused for what it is and not as an unknown option."""
    short_help_option: bool
    """Whether `-h` asks for the help. If so, any dashed value with an h in it does too."""

    def run(self, home: Home, /, **arguments: object) -> T:
        """Open the home, carry the command out, record it and tell the agent's process."""
        with ExitStack() as afterwards:
            if self.changes and home.private.is_dir():
                afterwards.callback(AgentProcess(home).nudge)
            if self._asks_for is not Core and self.audit is None:
                return self.function(*[home] * (self._asks_for is Home), **arguments)
            core = Core(home)
            afterwards.enter_context(closing(core.database))
            answer = self.function(core if self._asks_for is Core else home, **arguments)
            if self.audit:
                defaults = {each.name: each.default for each in self.parameters}
                core.audit.record("owner", self.audit.format_map(defaults | arguments))
            return answer

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """List the command's own arguments and options."""
        return list(self._signature.parameters.values())[self._asks_for is not None :]

    @property
    def uses_home(self) -> bool:
        return self._asks_for is not None or "home" in self._signature.parameters

    @property
    def answers_with_data(self) -> bool:
        answer = self._signature.return_annotation
        return get_origin(answer) is Shown and answer != Shown[None]

    @cached_property
    def _asks_for(self) -> type | None:
        first = next(iter(self._signature.parameters.values()), None)
        return first.annotation if first and first.annotation in (Core, Home) else None

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


def command(
    name: str,
    *,
    changes: bool = False,
    audit: str | None = None,
    button: Sequence[str] | None = None,
    on_page: str | None = None,
    on_command_line: bool = True,
    dashed: bool = False,
    short_help_option: bool = True,
) -> Callable[[Callable[..., T]], Command[T]]:
    return lambda function: Command(
        name, function, changes, audit, button, on_page, on_command_line, dashed, short_help_option
    )


def contents() -> dict[str, dict[str, str]]:
    """Give the module of each command's first word, by its heading. It imports none of them."""
    headings = {
        heading: {word: f"automaton.{module}" for word, module in words.items()}
        for heading, words in _KERNEL.items()
    }
    for feature in installed():
        for heading, words in feature.commands.items():
            modules = dict.fromkeys(words, f"{feature.package}.commands")
            earlier = headings.get(heading, {})
            # A newcomer should see the demo before anything that asks for a key.
            headings[heading] = modules | earlier if heading == "Start" else earlier | modules
    return {heading: words for heading, words in headings.items() if words}


def declared(first_word: str | None = None) -> list[Command[Any] | Group]:
    """Load the commands that begin with a word, or all of them if it begins none."""
    modules = {word: module for words in contents().values() for word, module in words.items()}
    wanted = {first_word: modules[first_word]} if first_word in modules else modules
    return [
        each
        for word, module in wanted.items()
        for each in _declared_in(module)
        if each.name.split()[0] == word and getattr(each, "on_command_line", True)
    ]


def buttons() -> dict[str, Command[Any]]:
    """Load the commands that have a button, each by its words with `-` between them."""
    modules = dict.fromkeys(module for words in contents().values() for module in words.values())
    return {
        each.name.replace(" ", "-"): each
        for module in modules
        for each in _declared_in(module)
        if isinstance(each, Command) and each.button is not None
    }


def _declared_in(module: str) -> list[Command[Any] | Group]:
    found = vars(import_module(module)).values()
    return [each for each in found if isinstance(each, Command | Group)]
