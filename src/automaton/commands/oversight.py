"""Declares `approvals`, `approve`, `deny`, `constitution` and `screen`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from automaton.agent.constitution import (
    ConstitutionView,
    accept_constitution,
    restore_constitution,
    view_constitution,
)
from automaton.commands.declare import Shown, command
from automaton.commands.output import (
    fields,
    table,
)
from automaton.core.approvals import Approval, Approvals, ApprovalState, ClosedRequest
from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.errors import InputError
from automaton.core.json_lines import MOST_BYTES, read_json_lines
from automaton.core.switch import Control
from automaton.core.text import count, excerpt
from automaton.core.zones import Zone
from automaton.runtime import approvals
from automaton.screen import screen

Number = Annotated[int, typer.Argument(metavar="ID", help="From `automaton approvals`.")]
NumberOnPage = Annotated[int, Field(ge=1, le=NEWEST)]
_MOST_DECIDED = 50
_FILE_HELP = f'JSON Lines with "text", up to {MOST_BYTES:,} bytes; else standard input.'


@command("approvals")
def list_approvals(
    core: Core,
    decided: Annotated[
        bool, typer.Option("--decided", help="List earlier requests, with their outcomes.")
    ] = False,
) -> Shown[list[Approval] | list[ClosedRequest]]:
    """What waits for your decision.

    \b
    Example:
      automaton approvals
    """
    requests = Approvals(core)
    if decided:
        closed = requests.closed(_MOST_DECIDED)
        rows = [(each.id, each.outcome, excerpt(each.action, 100)) for each in closed]
        return Shown(closed, table(("Request", "Outcome", "What"), rows, empty="None yet."))
    pending = requests.live(ApprovalState.PENDING)
    waiting = [_describe_request(approval, core.zone) for approval in pending] or [
        "Nothing waits for you."
    ]
    delayed = [_describe_delay(requests, approval, core.zone) for approval in requests.postponed()]
    return Shown(pending, "\n".join(waiting + delayed))


@command("approve")
def approve(core: Core, number: Number) -> str:
    """Let the runtime carry out one request, within the limits.

    \b
    Example:
      automaton approve 3
    """
    approval = approvals.decide(core, number, approve=True)
    running = approval.descendant or core.process.running
    if core.switch.position is Control.ACTIVE and running:
        return f"Approved: {approval.action}"
    return f"Approved: {approval.action}\nIt is carried out once the agent runs."


@command("deny")
def deny(core: Core, number: Number) -> str:
    """Refuse one request. The agent is told.

    \b
    Example:
      automaton deny 3
    """
    return f"Denied: {approvals.decide(core, number, approve=False).action}"


# A page can be older than the request that now has its number, so a button must say what it showed.
@command("approve", button=["id", "fingerprint"], on_command_line=False)
def approve_as_shown(core: Core, id: NumberOnPage, fingerprint: str) -> str:
    approvals.decide_as_shown(core, id, fingerprint, approve=True)
    return f"Request {id} is approved."


@command("deny", button=["id", "fingerprint"], on_command_line=False)
def deny_as_shown(core: Core, id: NumberOnPage, fingerprint: str) -> str:
    approvals.decide_as_shown(core, id, fingerprint, approve=False)
    return f"Request {id} is denied."


@command("screen")
def screen_texts(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help=_FILE_HELP)] = None,
) -> Shown[Sequence[object]]:
    """Label texts that try to steer an AI. Needs no agent.

    \b
    Example:
      automaton screen messages.jsonl
    """
    path = None if file == Path("-") else file
    if path is None and (sys.stdin is None or (file is None and sys.stdin.isatty())):
        raise InputError("There is nothing to screen. Name a JSON Lines file, or pipe one in.")
    texts = [record.text("text") for record in read_json_lines(path)]
    findings = [screen(text) for text in texts]
    lines = [
        f"{number}. {', '.join(categories) or 'clean'}: {excerpt(text, 70)}"
        for number, (text, categories) in enumerate(zip(texts, findings, strict=True), 1)
    ]
    lines.append(f"Flagged {sum(map(bool, findings)):,} of {count(len(texts), 'record')}.")
    return Shown([{"categories": categories} for categories in findings], "\n".join(lines))


@command("constitution")
def constitution(
    core: Core,
    restore: Annotated[bool, typer.Option("--restore", help="Put the sealed text back.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Seal your own edit.")] = False,
) -> Shown[ConstitutionView]:
    """The sealed constitution, and whether its file still matches.

    \b
    Example:
      automaton constitution
    """
    if restore and accept:
        raise InputError("Give --restore or --accept, not both.")
    if restore:
        restore_constitution(core)
    elif accept:
        accept_constitution(core)
    view = view_constitution(core)
    if restore or accept:
        return Shown(view, f"{'Restored' if restore else 'Sealed'}: SHA-256 {view.sha256}.")
    seal = f"{view.text}\nSealed with SHA-256 {view.sha256}." if view.text else "Nothing is sealed."
    if view.intact:
        return Shown(view, f"{seal}\n{core.home.constitution} matches.")
    return Shown(
        view,
        f"{seal}\nThe file does not match, so the agent does not think.\n\n{view.difference}\n"
        "--restore puts the sealed text back; --accept seals the file as it is.",
    )


def _describe_request(approval: Approval, zone: Zone) -> str:
    details = approval.arguments | approval.terms
    return fields(
        [
            (f"Request {approval.id}", approval.action),
            ("  because", approval.reason),
            *((f"  {name}", excerpt(str(value), 4000)) for name, value in details.items()),
            ("  expires", zone.second(approval.expires_at)),
        ]
    )


def _describe_delay(requests: Approvals, approval: Approval, zone: Zone) -> str:
    return fields(
        [
            (f"Approved {approval.id}", approval.action),
            ("  delayed", str(requests.why_it_waits(approval))),
            ("  tried until", zone.second(approval.expires_at)),
        ]
    )
