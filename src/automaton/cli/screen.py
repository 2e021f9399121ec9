"""`screen`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from automaton.cli.common import HomeOption, JsonOption, show, show_json
from automaton.core.errors import InputError
from automaton.core.json_lines import MOST_BYTES, read_json_lines
from automaton.core.text import count, excerpt
from automaton.policy import screen as injection

app = typer.Typer()
_FILE_HELP = f'JSON Lines with "text", up to {MOST_BYTES:,} bytes; else standard input.'


@app.command()
def screen(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help=_FILE_HELP)] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label texts that try to steer an AI. Needs no agent.

    \b
    Example:
      automaton screen messages.jsonl
    """
    path = None if file == Path("-") else file
    if path is None and (sys.stdin is None or (file is None and sys.stdin.isatty())):
        raise InputError("There is nothing to screen. Name a JSON Lines file, or pipe one in.")
    texts = [record.text("text") for record in read_json_lines(path)]
    findings = [injection.screen(text) for text in texts]
    if as_json:
        return show_json([{"categories": categories} for categories in findings])
    for number, (text, categories) in enumerate(zip(texts, findings, strict=True), 1):
        show(f"{number}. {', '.join(categories) or 'clean'}: {excerpt(text, 70)}")
    show(f"Flagged {sum(map(bool, findings)):,} of {count(len(texts), 'record')}.")
