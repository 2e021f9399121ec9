"""The `automaton` command."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from automaton.commands.output import HomeOption, hand_on, show, show_error
from automaton.core.errors import AutomatonError, explain

_HIDDEN = {"kin": "features.children.commands"}


SECTIONS = {
    "Start": {
        "demo": "plugins.practice.commands",
        "init": "commands.create",
        "run": "commands.life",
    },
    "Watch and talk": {
        "status": "commands.watch",
        "web": "commands.web",
        "say": "commands.talk",
        "chat": "commands.talk",
        "jobs": "commands.talk",
        "logs": "commands.watch",
        "notices": "commands.watch",
        "audit": "commands.watch",
    },
    "Decide and halt": {
        "approvals": "commands.oversight",
        "approve": "commands.oversight",
        "deny": "commands.oversight",
        "cancel": "commands.talk",
        "pause": "commands.life",
        "resume": "commands.life",
        "stop": "commands.life",
    },
    "Money": {
        "fund": "commands.money",
        "report": "commands.money",
        "ledger": "commands.money",
        "wallet": "commands.wallet",
        "reconcile": "commands.wallet",
        "withdraw": "commands.wallet",
        "retire": "commands.wallet",
        "practice": "plugins.practice.commands",
    },
    "Selling": {
        "services": "features.shop.commands",
        "orders": "features.shop.commands",
        "ports": "features.shop.commands",
    },
    "What it knows and is": {
        "memory": "features.memory.commands",
        "skills": "features.skills.commands",
        "soul": "features.persona.commands",
        "constitution": "commands.oversight",
        "changes": "features.persona.commands",
        "revert": "features.persona.commands",
        "proposals": "features.persona.commands",
    },
    "Other agents": {
        "children": "features.children.commands",
        "messages": "features.messages.commands",
        "identity": "plugins.erc8004.commands",
        "screen": "commands.oversight",
    },
    "Set up": {
        "config": "commands.settings",
        "key": "commands.settings",
        "secrets": "commands.settings",
        "mcp": "features.mcp.commands",
        "conway": "plugins.conway.commands",
    },
    "Operate": {
        "doctor": "features.ops.commands",
        "autostart": "features.ops.commands",
        "notify": "features.ops.commands",
        "metrics": "features.ops.commands",
        "supervise": "plugins.fleet.commands",
        "fleet": "plugins.fleet.commands",
    },
    "Back up and move": {
        "backup": "features.backup.commands",
        "restore": "features.backup.commands",
        "close-order": "features.backup.commands",
        "import": "plugins.importer.commands",
    },
}
MODULES = {name: module for each in (*SECTIONS.values(), _HIDDEN) for name, module in each.items()}


class InSections(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for name in MODULES if name in self.commands]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, MODULES))
        room = formatter.width - width - len("    ")
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(room)) for n in names]
                )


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
        app.add_typer(import_module(f"automaton.{module}").app)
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
