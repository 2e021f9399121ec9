"""`status`, `logs`, `notices` and `audit`."""

import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from automaton.agent.journal import Journal, Turn
from automaton.agent.log_format import describe_call, describe_turn
from automaton.commands.output import (
    HomeOption,
    JsonOption,
    TailOption,
    notice_line,
    open_core,
    show,
    show_fields,
    show_json,
    show_table,
    to_json,
)
from automaton.core.base import Core
from automaton.core.clock import iso
from automaton.core.notices import Notice
from automaton.core.text import excerpt
from automaton.money.funds import Funds
from automaton.runtime import views
from automaton.runtime.views import next_wake, purse_label, runway, state_remark

app = typer.Typer()
_FOLLOW_SECONDS = 0.2


@app.command()
def status(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """What it is doing, what it has, and what it needs.

    \b
    Example:
      automaton status
    """
    core = open_core(home)
    now = views.status(core)
    if as_json:
        return show_json(now)
    remark = state_remark(now.control, running=now.process_running)
    show_fields(
        [
            ("Name", now.name),
            ("Wallet", _wallet_line(now)),
            ("State", now.state + remark),
            ("Balance", f"{now.balance}" + (f" ({now.held} held)" if now.held else "")),
            *_purse_lines(core, now),
            ("Tier", now.tier + (f", on {now.model}" if now.model else "")),
            ("Runway", f"{runway(now.runway_days)}, at {now.burn_per_day} a day"),
            ("Turns", f"{now.turns:,}"),
            ("Children", f"{now.children}; see `automaton children`" if now.children else None),
            ("Next wake", next_wake(now)),
            ("Last said", now.last_message and excerpt(now.last_message.text, 300)),
            *((notice.kind.capitalize(), notice.text) for notice in now.notices),
        ]
    )


@app.command()
def logs(
    tail: TailOption = 20,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing; with --json, a turn a line.")
    ] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turns, with their cause, model, tools and cost.

    \b
    Example:
      automaton logs --tail 5 --follow
    """
    core = open_core(home)
    journal = Journal(core.database, core.clock)
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(core, journal, max(0, journal.turn_count() - tail), as_json)
        return None
    turns = journal.latest_turns(tail)
    if as_json:
        return show_json([views.turn_record(turn) for turn in turns])
    told = [n for n in core.notices.latest(tail) if len(turns) < tail or n.at >= turns[0].at]
    _show_in_order(turns, told)
    if not turns and tail:
        show("No turns yet.")


@app.command()
def notices(tail: TailOption = 20, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """What the agent and its runtime have told you.

    \b
    Example:
      automaton notices --tail 5
    """
    told = open_core(home).notices.latest(tail)
    if as_json:
        return show_json(told)
    show("\n".join(map(notice_line, told)) or "Nothing yet.")


@app.command()
def audit(
    verify: Annotated[
        bool, typer.Option("--verify", help="Check the hash chain and the books.")
    ] = False,
    tail: TailOption = 50,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Policy decisions and your own changes.

    \b
    Example:
      automaton audit --verify
    """
    core = open_core(home)
    if verify:
        views.verify(core)
        return show_json({"intact": True}) if as_json else show("The log and the books are intact.")
    records = core.audit.latest(tail)
    if as_json:
        return show_json(records)
    rows = [(iso(record.at), record.kind, record.detail) for record in records]
    show_table(("When", "Kind", "What"), rows, empty="Nothing yet.")


def _purse_lines(core: Core, now: views.Status) -> list[tuple[str, str]]:
    counted = Funds(core).purses()
    return [
        (f"  {purse_label(name)}", f"{sum_}{'' if name in counted else ' (not in the balance)'}")
        for name, sum_ in now.purses.items()
        if sum_
    ]


def _wallet_line(now: views.Status) -> str | None:
    if now.network == "none":
        return None
    remarks = {
        "; stale, since the chain cannot be read": now.wallet_stale,
        "; frozen": now.frozen,
        "; back up its key with `automaton wallet export FILE`": now.needs_backup,
    }
    return f"{now.address} on {now.network}" + "".join(r for r, holds in remarks.items() if holds)


def _follow(core: Core, journal: Journal, last_turn: int, as_json: bool) -> None:
    last_notice = max((notice.id for notice in core.notices.latest(1)), default=0)
    while True:
        turns, told = journal.turns_after(last_turn), core.notices.after(last_notice)
        if turns and any(call.result is None for call in turns[-1].calls):
            turns.pop()
        if as_json:
            sys.stdout.writelines(to_json(views.turn_record(turn)) + "\n" for turn in turns)
        else:
            _show_in_order(turns, told)
        sys.stdout.flush()
        last_turn = turns[-1].id if turns else last_turn
        last_notice = told[-1].id if told else last_notice
        time.sleep(_FOLLOW_SECONDS)


def _show_in_order(turns: list[Turn], told: list[Notice]) -> None:
    events: list[Turn | Notice] = [*turns, *told]
    for event in sorted(events, key=lambda event: event.at):
        if isinstance(event, Notice):
            show(notice_line(event))
        else:
            show(f"{event.at:%Y-%m-%d %H:%M:%S} {describe_turn(event)}")
            for call in event.calls:
                show(describe_call(call))
