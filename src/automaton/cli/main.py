"""Runs the `automaton` command: parses the words, runs the declared command, prints its answer."""

import atexit
import gc
import inspect
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from automaton.commands.declare import Command, Group, Shown, contents, declared
from automaton.commands.output import show, show_error, show_json
from automaton.core.errors import AutomatonError, explain
from automaton.core.home import Home

HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home", metavar="DIR", help="The agent's folder; else AUTOMATON_HOME, else ~/.automaton."
    ),
]
_IgnoredHome = Annotated[Path | None, typer.Option("--home", hidden=True)]
_SHARED_OPTIONS: dict[str, tuple[Any, object]] = {
    # A script may pass `--yes` also to a command that asks nothing.
    "yes": (Annotated[bool, typer.Option("--yes", hidden=True)], False),
    "home": (HomeOption, None),
    "as_json": (Annotated[bool, typer.Option("--json", help="Print one JSON document.")], False),
}


def main() -> None:
    # Importing makes many lasting objects and little garbage. Searching them once more at the
    # exit would be a tenth of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # A terminal that cannot show a character must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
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


def application(first_word: str = "") -> typer.Typer:
    """Build the parser for the commands that begin with this word, or else for all."""
    app = typer.Typer(
        cls=_UnderHeadings,
        help="An AI agent that pays its own way, within your limits.",
        epilog="`automaton COMMAND --help` shows a command's options, and an example.",
        no_args_is_help=True,
        # A shell that asks for completions names no command.
        add_completion=not first_word.isalpha(),
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options_before_the_command)
    commands, groups, hidden = declared(first_word), {"": app}, contents().get("", {})
    for each in sorted(commands, key=lambda each: each.name.count(" ")):
        above, _, word = each.name.rpartition(" ")
        if isinstance(each, Group):
            groups[each.name] = typer.Typer(help=each.help, no_args_is_help=True)
            groups[above].add_typer(groups[each.name], name=word)
        elif any(other.name.startswith(f"{each.name} ") for other in commands):
            groups[each.name] = typer.Typer()
            groups[each.name].callback(invoke_without_command=True)(_for_typer(each))
            groups[above].add_typer(groups[each.name], name=word)
        else:
            settings: dict[str, Any] = {"ignore_unknown_options": each.dashed}
            if not each.short_help_option:
                settings["help_option_names"] = ["--help"]
            add = groups[above].command(word, context_settings=settings, hidden=each.name in hidden)
            add(_for_typer(each))
    return app


class _UnderHeadings(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [word for words in contents().values() for word in words if word in self.commands]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        room = formatter.width - width - len("    ")
        for heading, words in contents().items():
            if heading:
                rows = [(w.ljust(width), self.commands[w].get_short_help_str(room)) for w in words]
                with formatter.section(heading):
                    formatter.write_dl(rows)


def _for_typer(command: Command[Any]) -> Callable[..., None]:
    """Wrap a command in a function whose signature also has the options that all share."""
    own = {each.name: each for each in command.parameters}

    def run(_context: typer.Context, **arguments: Any) -> None:
        home = arguments["home"]
        if _context.invoked_subcommand:
            return _hand_on(home)
        given = {name: value for name, value in arguments.items() if name in own}
        _print(command.run(Home.at(home), **given), as_json=arguments.get("as_json", False))

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = {name: each.replace(kind=keyword) for name, each in own.items()}
    # A command that names `home` or `as_json` is given the shared option's value.
    parameters.pop("home", None)
    takes_json = parameters.pop("as_json", None) or command.answers_with_data
    hidden_home = {} if command.uses_home else {"home": (_IgnoredHome, None)}
    for name, (annotation, default) in (_SHARED_OPTIONS | hidden_home).items():
        if name not in parameters and (name != "as_json" or takes_json):
            shared = inspect.Parameter(name, keyword, annotation=annotation, default=default)
            parameters[name] = shared
    parameters["_context"] = inspect.Parameter("_context", keyword, annotation=typer.Context)
    vars(run)["__signature__"] = inspect.Signature(list(parameters.values()))
    run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    run.__doc__ = command.function.__doc__
    return run


def _print(answer: Shown[Any] | str | None, *, as_json: bool) -> None:
    shown = Shown.of(answer)
    if as_json and answer is shown:
        show_json(shown.data)
    elif shown.text:
        show(shown.text)
    if shown.problem:
        raise AutomatonError(shown.problem)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"automaton {version('automaton-runtime')}")
        raise typer.Exit


def _options_before_the_command(
    home: HomeOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    _hand_on(home)


def _hand_on(home: Path | None) -> None:
    """Keep a `--home` that stands before the command that is to use it."""
    if home:
        os.environ["AUTOMATON_HOME"] = str(home)
