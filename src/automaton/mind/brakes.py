"""When a wake ends. The brakes go by money and evidence, never by a tool's name."""

import hashlib
import re
from collections import Counter
from enum import StrEnum

from automaton.core.settings import Pace
from automaton.mind.journal import Call, Turn, Wake
from automaton.tools.tool import Effect

_MOST_IDLE_TURNS = 3
_MOST_SAME_REFUSALS = 3
_REFUSAL_WINDOW_TURNS = 10
_EVIDENT = (Effect.OBSERVED, Effect.CHANGED)


class Ending(StrEnum):
    REPLIED = "replied"
    SLEPT = "went to sleep"
    IDLE = "learned and changed nothing for three turns"
    REFUSED = "got the same error three times"
    TURN_CAP = "reached the limit of turns"
    COST_CAP = "reached the limit of cost"
    CUT_OFF = "was cut off at the limit of length"
    REJECTED = "could not get the provider to take the conversation"
    PACE = "used up the daily pace"


def ending(wake: Wake, pace: Pace) -> Ending | None:
    """For a wake whose last turn has all its results."""
    turns = wake.counted_turns
    if not turns:
        return None
    effects = [call.effect for call in turns[-1].calls]
    if not effects:
        return Ending.REPLIED
    # A refusal beside the sleep is something that the model should see first.
    if Effect.SLEEP in effects and Effect.REFUSED not in effects:
        return Ending.SLEPT
    if _same_refusals(turns) >= _MOST_SAME_REFUSALS:
        return Ending.REFUSED
    if _idle_turns(turns) >= _MOST_IDLE_TURNS:
        return Ending.IDLE
    return Ending.TURN_CAP if len(turns) >= pace.max_turns else None


def warning(wake: Wake, pace: Pace) -> str:
    """Tells the model that a brake is near, while it can still save its place."""
    turns = wake.counted_turns
    if _idle_turns(turns) == _MOST_IDLE_TURNS - 1:
        return "another turn that learns and changes nothing ends this wake"
    if turns and (left := pace.max_turns - len(turns)) <= 3:
        return f"turns left in this wake: {left}"
    if wake.spent.scaled(3) > pace.max_per_wake.scaled(2):
        return f"this wake has cost {wake.spent} of its {pace.max_per_wake}"
    return ""


def progress_mark(call: Call) -> str | None:
    """What must be new for the call to count as progress.

    Numbers are left out of an observation: a clock or a counter differs every time.
    """
    if call.effect == Effect.OBSERVED:
        seen = re.sub(r"\d+", "0", f"{call.arguments}\0{call.result}")
        return hashlib.sha256(seen.encode()).hexdigest()[:32]
    return call.fingerprint if call.effect == Effect.CHANGED else None


def _idle_turns(turns: list[Turn]) -> int:
    """How many of the latest turns only repeated what this wake had already done or seen."""
    seen: set[str | None] = set()
    idle = 0
    for turn in turns:
        evidence = {call.fingerprint for call in turn.calls if call.effect in _EVIDENT}
        idle = 0 if evidence - seen else idle + 1
        seen |= evidence
    return idle


def _same_refusals(turns: list[Turn]) -> int:
    refusals = Counter(
        fingerprint
        for turn in turns[-_REFUSAL_WINDOW_TURNS:]
        for fingerprint in {c.fingerprint for c in turn.calls if c.effect == Effect.REFUSED}
    )
    return max(refusals.values(), default=0)
