"""The `automaton` command."""

import atexit
import gc
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from automaton.cli.common import HomeOption, show, show_error
from automaton.core.errors import AutomatonError, explain

_MODULES = (
    "supervise",  # It stays in memory beside its agent, with all that was loaded before it.
    *("watch", "talk", "life", "money", "create", "settings", "wallet", "approvals", "shop"),
    *("memory", "skills", "soul", "oversight", "secrets", "mcp", "screen", "practice"),
    *("backup", "importing"),
    "identity",
    "family",
    "web",
    *("notify", "operating"),
    "conway",
    "messages",
    "fleet",
)


def application(command: str = "") -> typer.Typer:
    """With the module that has `command`, or else with every one."""
    app = typer.Typer(
        help="An AI agent that pays its own way, within your limits.",
        epilog="`automaton COMMAND --help` shows a command's options, and an example.",
        no_args_is_help=True,
        # A shell that asks for completions names no command.
        add_completion=not command.isalpha(),
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    # The help lists `demo` and `init` first.
    modules = dict.fromkeys(("create", "life", *_MODULES))
    groups: list[typer.Typer] = []
    for name in sorted(modules, key=lambda name: not _shows_example(name, command)):
        groups.append(import_module(f"automaton.cli.{name}").app)
        if command in _names(groups[-1]):
            del groups[:-1]
            break
    for commands in groups:
        app.add_typer(commands)
    return app


def _shows_example(module: str, command: str) -> bool:
    """Tells where to look first, far more cheaply than an import."""
    example = re.compile(rf"  automaton {re.escape(command)}\s")
    return bool(
        example.search(Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8"))
    )


def _names(commands: typer.Typer) -> list[str | None]:
    single = [c.name or getattr(c.callback, "__name__", "") for c in commands.registered_commands]
    return [*single, *(group.name for group in commands.registered_groups)]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"automaton {version('automaton-runtime')}")
        raise typer.Exit


def _options(
    home: HomeOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    if home:
        os.environ["AUTOMATON_HOME"] = str(home)


def main() -> None:
    # Importing makes many lasting objects and little garbage. Searching them once more at the
    # exit would be a tenth of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        application(next(iter(sys.argv[1:]), ""))(prog_name="automaton")
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if os.environ.get("AUTOMATON_TRACEBACK"):
            raise
        show_error(explain(cause))
        sys.exit(cause.exit_status if isinstance(cause, AutomatonError) else 1)
