"""`python -m docs.generate` writes the reference pages from the code; `--picture` the demo's."""

import io
import re
import sys
import tempfile
import textwrap
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from typer.main import get_command

from automaton.cli.main import application
from automaton.commands.settings import as_typed
from automaton.core.home import Home
from automaton.core.settings_file import setting_fields
from automaton.core.usd import ZERO
from automaton.money.bank import open_bank
from automaton.money.limits import RULES
from automaton.plugins.practice.demo import tell_the_story
from automaton.runtime.app import App
from automaton.runtime.creation import Blueprint, create

FOLDER = Path(__file__).parent
_SHARED_OPTIONS = ("home", "as_json")


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([str(cell).replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def every_command(command=None, words=()):
    """Each command that can be run, with the words that name it."""
    command = command or get_command(application())
    inner = getattr(command, "commands", {})
    if not inner or command.invoke_without_command:
        yield words, command
    for name, each in inner.items():
        if not each.hidden:
            yield from every_command(each, (*words, name))


def help_and_examples(command):
    text, *examples = re.split(r"\s*\x08\nExamples?:\n", command.help)
    return text, textwrap.dedent("".join(examples))


def commands():
    def described(words, command):
        shown = [p for p in command.params if not getattr(p, "hidden", False)]
        arguments = [p.name.upper() for p in shown if p.param_type_name == "argument"]
        json = ["[--json]"] * any(p.name == "as_json" for p in shown)
        rows = [
            (f"`{spelling(p)}`", getattr(p, "help", None) or "")
            for p in shown
            if p.name not in _SHARED_OPTIONS
        ]
        options = "\n" + table(("Takes", "Meaning"), rows) if rows else ""
        text, examples = help_and_examples(command)
        heading = " ".join([*words, *arguments, *json])
        return f"## `{heading}`\n\n{text}\n\n```sh\n{examples}\n```\n{options}"

    def spelling(parameter):
        if parameter.param_type_name == "argument":
            return parameter.name.upper()
        value = "" if parameter.is_flag else f" {parameter.metavar or 'VALUE'}"
        return parameter.opts[0] + value

    pages = "\n".join(described(*each) for each in every_command())
    return (
        "# Commands\n\nEach follows `automaton`, and takes `--home DIR` and `--help`. "
        "`automaton --install-completion` sets up\nthe Tab key in bash, zsh or fish; "
        f"`--show-completion` only prints the script.\n\n{pages}"
    )


def settings():
    def default(field):
        if field.is_required():
            return "from `init`"
        value = as_typed(field.get_default(call_default_factory=True))
        return f"`{value}`" if value else "none"

    rows = [(f"`{key}`", default(field), field.description) for key, field in setting_fields()]
    return (
        "# Settings\n\nThey live in `automaton.toml`, and apply without a restart. "
        "`automaton config set KEY VALUE` takes a\nlist with commas, and an empty value empties a "
        "list and restores any other default. Money is in dollars.\nA duration may carry "
        'its unit, as in `2h` or `"90 days"`.\n\n' + table(("Key", "Default", "Meaning"), rows)
    )


def built_in_tools():
    with tempfile.TemporaryDirectory() as folder:
        core = create(Home.at(Path(folder)), Blueprint("Any", "Any.", "ollama:any", ZERO))
        return App(core, open_bank(core)).catalogue.built_in


def tools():
    def row(tool):
        call = tool.usage.partition("): ")[0] + ")"
        return f"**`{call}`**" if tool.everyday else f"`{call}`", tool.risk, tool.description

    ordered = sorted(built_in_tools(), key=lambda tool: tool.category)
    sections = (
        f"## {category}\n\n" + table(("Tool", "Risk", "What the model is told"), map(row, group))
        for category, group in groupby(ordered, key=lambda tool: tool.category)
    )
    return (
        "# Tools\n\nThose in bold carry their schemas in every request. The others are names in a "
        "catalogue, reached\ndirectly or through `use_tool`, which also explains them. The "
        "[policy](security.md#authority) acts on\nthe risk and on what each tool declares. "
        "A category only groups them.\n\n" + "\n".join(sections)
    )


def money():
    def name(limit):
        return f"`{limit}`" if "." in limit else limit

    rows = [(name(rule.limit), ", ".join(rule.kinds), rule.meaning) for rule in RULES]
    limits = table(("Limit", "Applies to each", "What it bounds"), rows)
    return re.sub(r"^\| Limit \|.*\n(\|.*\n)*", limits, read("money.md"), flags=re.MULTILINE)


def read(name):
    return (FOLDER / name).read_text(encoding="utf-8")


PAGES = {"commands.md": commands, "settings.md": settings, "tools.md": tools, "money.md": money}


def picture():
    console = Console(record=True, width=118, file=io.StringIO(), force_terminal=True)
    tell_the_story(None, ZERO, console)
    drawing = console.export_svg(title="automaton demo", theme=MONOKAI)
    # The picture should load nothing from elsewhere.
    return re.sub(r"@font-face \{.*?\}", "", drawing, flags=re.DOTALL)


if __name__ == "__main__":
    for page, make in ({"demo.svg": picture} if "--picture" in sys.argv else PAGES).items():
        (FOLDER / page).write_text(make(), encoding="utf-8")
