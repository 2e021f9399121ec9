"""Declares `status`, `logs`, `notices` and `audit`."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import typer

from automaton.agent.journal import Journal, Turn
from automaton.agent.log_format import describe_call, describe_turn
from automaton.commands.declare import Shown, command
from automaton.commands.output import (
    TailOption,
    fields,
    notice_line,
    show,
    table,
    to_json,
)
from automaton.core.base import Core
from automaton.core.notices import Notice
from automaton.core.text import excerpt
from automaton.core.zones import Zone
from automaton.money.funds import Funds
from automaton.runtime import views
from automaton.runtime.views import next_wake, purse_label, runway, state_remark

_FOLLOW_SECONDS = 0.2


@command("status")
def status(core: Core) -> Shown[views.Status]:
    """What it is doing, what it has, and what it needs.

    \b
    Example:
      automaton status
    """
    now = views.status(core)
    remark = state_remark(now.control, running=now.process_running)
    summary = fields(
        [
            ("Name", now.name),
            ("Wallet", _wallet_line(now)),
            ("State", now.state + remark + f" ({now.doing})" * (now.doing is views.Doing.BLOCKED)),
            ("Balance", f"{now.balance}" + (f" ({now.held} held)" if now.held else "")),
            *_purse_lines(core, now),
            ("Tier", now.tier + (f", on {now.model}" if now.model else "")),
            ("Needs", views.what_revives(now.balance)),
            ("Runway", f"{runway(now.runway_days)}, at {now.burn_per_day} a day"),
            ("Turns", f"{now.turns:,}"),
            ("Children", f"{now.children}; see `automaton children`" if now.children else None),
            *(("Background", each.summary) for each in now.background),
            ("Next wake", next_wake(now, core.zone)),
            ("Last said", now.last_message and excerpt(now.last_message.text, 300)),
            *((notice.kind.capitalize(), notice.text) for notice in now.notices),
        ]
    )
    return Shown(now, summary)


@command("logs")
def logs(
    core: Core,
    tail: TailOption = 20,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing; with --json, a turn a line.")
    ] = False,
    as_json: bool = False,
) -> Shown[object] | None:
    """Turns, with their cause, model, tools and cost.

    \b
    Example:
      automaton logs --tail 5 --follow
    """
    journal = Journal(core.database, core.clock)
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(core, journal, max(0, journal.turn_count() - tail), as_json)
        return None
    turns = journal.latest_turns(tail)
    told = [n for n in core.notices.latest(tail) if len(turns) < tail or n.at >= turns[0].at]
    lines = list(_log_lines(turns, told, core.zone))
    if not turns and tail:
        lines.append("No turns yet.")
    return Shown([_turn_record(turn) for turn in turns], "\n".join(lines))


@command("notices")
def notices(core: Core, tail: TailOption = 20) -> Shown[list[Notice]]:
    """What the agent and its runtime have told you.

    \b
    Example:
      automaton notices --tail 5
    """
    told = core.notices.latest(tail)
    return Shown(told, "\n".join(notice_line(each, core.zone) for each in told) or "Nothing yet.")


@command("audit")
def audit(
    core: Core,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check the hash chain and the books.")
    ] = False,
    tail: TailOption = 50,
) -> Shown[object]:
    """Policy decisions and your own changes.

    \b
    Example:
      automaton audit --verify
    """
    if verify:
        views.verify(core)
        return Shown({"intact": True}, "The log and the books are intact.")
    records = core.audit.latest(tail)
    rows = [(core.zone.second(record.at), record.kind, record.detail) for record in records]
    return Shown(records, table(("When", "Kind", "What"), rows, empty="Nothing yet."))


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
            sys.stdout.writelines(to_json(_turn_record(turn)) + "\n" for turn in turns)
        else:
            for line in _log_lines(turns, told, core.zone):
                show(line)
        sys.stdout.flush()
        last_turn = turns[-1].id if turns else last_turn
        last_notice = told[-1].id if told else last_notice
        time.sleep(_FOLLOW_SECONDS)


def _log_lines(turns: list[Turn], told: list[Notice], zone: Zone) -> Iterator[str]:
    events: list[Turn | Notice] = [*turns, *told]
    for event in sorted(events, key=lambda event: event.at):
        if isinstance(event, Notice):
            yield notice_line(event, zone)
        else:
            yield f"{zone.second(event.at)} {describe_turn(event)}"
            yield from map(describe_call, event.calls)


def _turn_record(turn: Turn) -> dict[str, object]:
    """Give a turn as scripts see it, without the brakes' bookkeeping."""
    tools = [{"name": c.name, "arguments": c.arguments, "result": c.result} for c in turn.calls]
    return {key: value for key, value in vars(turn).items() if key != "calls"} | {"tools": tools}
