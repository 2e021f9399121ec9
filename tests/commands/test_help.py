"""Every command shows how it is used, and the shell completes it."""

import os
import re
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from automaton.cli.main import application
from docs.generate import every_command, help_and_examples

COMMANDS = {" ".join(words): command for words, command in every_command()}
_OPERATORS = ("<", ">", "|", "&", "&&")


def words_after_automaton(line):
    words = shlex.split(line, comments=True)
    return list(takewhile(lambda word: word not in _OPERATORS, words[words.index("automaton") :]))[
        1:
    ]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_that_parses(name):
    command, own = COMMANDS[name], name.split()
    _, examples = help_and_examples(command)
    lines = [line for line in examples.replace("\\\n", "").splitlines() if "automaton " in line]
    uses = [words for words in map(words_after_automaton, lines) if words[: len(own)] == own]
    assert uses, "End its docstring with an example of it."
    for words in uses:
        with command.make_context(name, words[len(own) :]) as parsed:
            assert not parsed.args


def test_help_keeps_the_lines_of_an_example(owner):
    assert "  Example:\n    automaton fund 5\n    automaton fund --take" in owner.do(
        "fund", "--help"
    )
    assert "Example:" not in owner.do("--help")


def test_help_lists_every_command_once_under_a_heading_and_cuts_no_summary(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = CliRunner().invoke(application(), ["--help"]).output
    listed = re.findall(r"^  ([a-z][a-z-]*)  +[A-Z]", shown, re.MULTILINE)
    assert sorted(listed) == sorted({name.split()[0] for name in COMMANDS})
    assert "\nMoney:\n  fund " in shown and not re.search(r"\w\.\.\.$", shown, re.MULTILINE)


@pytest.mark.parametrize("name", get_command(application()).commands)
def test_a_command_is_found_without_loading_the_others(name):
    loaded = get_command(application(name)).commands
    assert name in loaded and len(loaded) < 6


def test_installed_completion_works_in_bash(tmp_path):
    script = """
        automaton --install-completion >&2; source ~/.bashrc
        tab() {
            COMP_WORDS=(automaton "$@") COMP_CWORD=$#
            _automaton_completion automaton; echo "${COMPREPLY[*]}"
        }
        tab withd; tab ledger --format b; tab config set pace.max_t
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    offered = subprocess.check_output(
        ["bash", "-c", script], env={"HOME": str(tmp_path), "PATH": path}, text=True
    )
    assert offered.splitlines() == ["withdraw", "beancount", "pace.max_turns"]
