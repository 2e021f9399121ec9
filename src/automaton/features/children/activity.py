"""Says in a few words what an agent is doing, for its ancestors' owner."""

from typing import NamedTuple

from automaton.agent.journal import Journal
from automaton.agent.log_format import describe_call
from automaton.core.base import Core
from automaton.core.text import excerpt
from automaton.money.funds import Funds
from automaton.runtime import views

_LONGEST_STEP = 200


class ChildActivity(NamedTuple):
    doing: str
    last_step: str | None


def activity_of(core: Core, funds: Funds) -> ChildActivity:
    doing = views.doing(core, funds)
    for turn in Journal(core.database, core.clock).latest_turns(1):
        step = " ".join([turn.text[:_LONGEST_STEP], *map(describe_call, turn.calls[-1:])])
        return ChildActivity(doing, excerpt(step, _LONGEST_STEP))
    return ChildActivity(doing, None)
