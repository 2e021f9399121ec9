"""`approvals`, `approve` and `deny`."""

from typing import Annotated

import typer

from automaton.cli.common import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    open_core,
    show,
    show_fields,
    show_json,
)
from automaton.core.clock import iso
from automaton.core.control import Control
from automaton.core.text import excerpt
from automaton.owner import actions
from automaton.policy.approvals import Approvals, Standing

app = typer.Typer()
Number = Annotated[int, typer.Argument(metavar="ID", help="From `automaton approvals`.")]


@app.command()
def approvals(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """What waits for your decision.

    \b
    Example:
      automaton approvals
    """
    requests = Approvals(open_core(home))
    pending = requests.live(Standing.PENDING)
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
    approval = actions.decide(core, number, approve=True)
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
    show(f"Denied: {actions.decide(open_core(home), number, approve=False).action}")
