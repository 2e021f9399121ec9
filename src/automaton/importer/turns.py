"""The original's turns, for `logs`. Their costs were its own estimates, and enter no books."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.inbox import Message, Reason
from automaton.core.money import Usd
from automaton.core.origin import Origin
from automaton.core.text import json_object, storable
from automaton.importer.manifest import Manifest
from automaton.importer.tables import Row, Tables, moment
from automaton.mind.journal import Call, Journal, Turn, Wake

_ENDING = "were moved to this runtime"
_UNRECORDED = "unrecorded"


def bring_turns(core: Core, tables: Tables, manifest: Manifest) -> None:
    """A turn with an input begins a wake."""
    journal, wake = Journal(core.database, core.clock), None
    with core.database.transaction():
        for row in tables.rows("turns"):
            at = moment(row, "timestamp", "created_at") or 0
            if wake is None or row.get("input"):
                if wake:
                    journal.end_wake(wake, _ENDING)
                wake = journal.begin_wake()
                _keep_input(core, wake, row.get("input"), at)
            turn = _turn(wake, row, at)
            journal.add_turn(wake, turn)
            for call in turn.calls:
                journal.save_call(call)
            wake.turns.clear()
            manifest.brought["turn"] += 1
        if wake:
            journal.end_wake(wake, _ENDING)


def _keep_input(core: Core, wake: Wake, text: str | None, at: float) -> None:
    """As read already, and never as the owner's: the original did not prove who wrote it."""
    if text:
        number = core.inbox.post(Reason.NEWS, text, due_at=at)
        core.inbox.claim([Message(number, at, Reason.NEWS, Origin.SELF, text, 0, None)], wake.id)


def _turn(wake: Wake, row: Row, at: float) -> Turn:
    usage = json_object(row.get("token_usage") or "")
    calls: Any = []
    with suppress(ValueError):
        calls = json.loads(row.get("tool_calls") or "")
    return Turn(
        wake=wake.id,
        at=utc(at),
        cause="imported",
        model=_UNRECORDED,
        tier=_UNRECORDED,
        input_tokens=usage.get("promptTokens") or 0,
        cached_tokens=0,
        output_tokens=usage.get("completionTokens") or 0,
        cost=Usd.nearest(Decimal(str(row.get("cost_cents") or 0)) / 100),
        text=row.get("thinking") or "",
        calls=[_call(call) for call in calls or [] if isinstance(call, dict)],
    )


def _call(call: Row) -> Call:
    result = f"Error: {call['error']}" if call.get("error") else call.get("result") or ""
    return Call(
        call_id=storable(str(call.get("id"))),
        name=storable(str(call.get("name"))),
        arguments=storable(json.dumps(call.get("arguments") or {}, ensure_ascii=False)),
        started=True,
        result=storable(str(result)),
    )
