"""The `automaton` command."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from automaton.cli.common import HomeOption, hand_on, show, show_error
from automaton.cli.contents import MODULES, InSections
from automaton.core.errors import AutomatonError, explain


def application(command: str = "") -> typer.Typer:
    """With the module that has `command`, or else with every one."""
    app = typer.Typer(
        cls=InSections,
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
    for module in [MODULES[command]] if command in MODULES else dict.fromkeys(MODULES.values()):
        app.add_typer(import_module(f"automaton.cli.{module}").app)
    return app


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
    hand_on(home)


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
