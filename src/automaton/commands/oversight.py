"""Declares `approvals`, `approve`, `deny`, `constitution` and `screen`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from automaton import screen as automaton_screen
from automaton.agent import constitution as agent_constitution
from automaton.commands.output import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    open_core,
    show,
    show_fields,
    show_json,
)
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.clock import iso
from automaton.core.errors import InputError
from automaton.core.json_lines import MOST_BYTES, read_json_lines
from automaton.core.switch import Control
from automaton.core.text import count, excerpt
from automaton.runtime import admin

app = typer.Typer()
Number = Annotated[int, typer.Argument(metavar="ID", help="From `automaton approvals`.")]
_FILE_HELP = f'JSON Lines with "text", up to {MOST_BYTES:,} bytes; else standard input.'


@app.command()
def approvals(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """What waits for your decision.

    \b
    Example:
      automaton approvals
    """
    requests = Approvals(open_core(home))
    pending = requests.live(ApprovalState.PENDING)
    if as_json:
        return show_json(pending)
    for approval in pending:
        details = approval.arguments | approval.terms
        show_fields(
            [
                (f"Request {approval.id}", approval.action),
                ("  because", approval.reason),
                *((f"  {name}", excerpt(str(value), 4000)) for name, value in details.items()),
                ("  expires", iso(approval.expires_at)),
            ]
        )
    if not pending:
        show("Nothing waits for you.")
    for approval in requests.postponed():
        show_fields(
            [
                (f"Approved {approval.id}", approval.action),
                ("  delayed", str(requests.why_it_waits(approval))),
                ("  tried until", iso(approval.expires_at)),
            ]
        )


@app.command()
def approve(number: Number, yes: IgnoredYesOption = False, home: HomeOption = None) -> None:
    """Let the runtime carry out one request, within the limits.

    \b
    Example:
      automaton approve 3
    """
    core = open_core(home)
    approval = admin.decide(core, number, approve=True)
    show(f"Approved: {approval.action}")
    running = approval.descendant or core.process.running
    if core.switch.position is not Control.ACTIVE or not running:
        show("It is carried out once the agent runs.")


@app.command()
def deny(number: Number, yes: IgnoredYesOption = False, home: HomeOption = None) -> None:
    """Refuse one request. The agent is told.

    \b
    Example:
      automaton deny 3
    """
    show(f"Denied: {admin.decide(open_core(home), number, approve=False).action}")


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
    findings = [automaton_screen.screen(text) for text in texts]
    if as_json:
        return show_json([{"categories": categories} for categories in findings])
    for number, (text, categories) in enumerate(zip(texts, findings, strict=True), 1):
        show(f"{number}. {', '.join(categories) or 'clean'}: {excerpt(text, 70)}")
    show(f"Flagged {sum(map(bool, findings)):,} of {count(len(texts), 'record')}.")


@app.command()
def constitution(
    restore: Annotated[bool, typer.Option("--restore", help="Put the sealed text back.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Seal your own edit.")] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """The sealed constitution, and whether its file still matches.

    \b
    Example:
      automaton constitution
    """
    if restore and accept:
        raise InputError("Give --restore or --accept, not both.")
    core = open_core(home)
    if restore:
        agent_constitution.restore_constitution(core)
    elif accept:
        agent_constitution.accept_constitution(core)
    view = agent_constitution.view_constitution(core)
    if as_json:
        return show_json(view)
    if restore or accept:
        return show(f"{'Restored' if restore else 'Sealed'}: SHA-256 {view.sha256}.")
    show(f"{view.text}\nSealed with SHA-256 {view.sha256}." if view.text else "Nothing is sealed.")
    if view.intact:
        return show(f"{core.home.constitution} matches.")
    show(f"The file does not match, so the agent does not think.\n\n{view.difference}")
    show("--restore puts the sealed text back; --accept seals the file as it is.")
