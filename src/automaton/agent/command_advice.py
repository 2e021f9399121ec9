"""Lets a feature tell the model its next step, when it knows why a command failed."""

from collections.abc import Callable
from dataclasses import replace

from automaton.agent.tool import Context
from automaton.core.features import Hook
from automaton.sandbox.confinement import Completed

_LAST_CHARACTERS = 4000

COMMAND_ADVICE = Hook[Callable[[Context, str, str], str | None]]("command_advice")
"""Gets a command and the end of its report, and may give one line."""


def advice_on(context: Context, command: str, report: str) -> list[str]:
    ending = report[-_LAST_CHARACTERS:]
    return [line for advise in COMMAND_ADVICE if (line := advise(context, command, ending))]


def with_advice(context: Context, command: str, done: Completed) -> Completed:
    lines = "".join(f"\n[{line}]" for line in advice_on(context, command, done.report))
    return replace(done, output=done.output + lines.encode())
