"""Decides when a wake ends. The brakes go by money and evidence, never by a tool's name."""

import hashlib
import re
from collections import Counter
from enum import StrEnum
from itertools import takewhile

from automaton.agent.journal import Call, Turn, Wake
from automaton.agent.tool import Effect
from automaton.core.settings import Pace
from automaton.models.messages import Stop

_MOST_IDLE_TURNS = 3
_MOST_SAME_REFUSALS = 3
_MOST_PARTS_OF_A_REPLY = 4
_REFUSAL_WINDOW_TURNS = 10
_EVIDENT = (Effect.OBSERVED, Effect.CHANGED)


class Ending(StrEnum):
    REPLIED = "replied"
    SLEPT = "went to sleep"
    IDLE = "learned and changed nothing for three turns"
    REFUSED = "got the same error three times"
    TURN_CAP = "reached the limit of turns"
    COST_CAP = "reached the limit of cost"
    BUDGET = "used up the job's budget"
    CANCELLED = "got cancelled by the owner"
    DECLINED = "met a refusal of the model"
    SILENT = "ended with no reply"
    CUT_OFF = "was cut off at the limit of length"
    REJECTED = "could not get the provider to take the conversation"
    PACE = "used up the daily pace"
    CHAT_CAP = "used up the thinking for chat apps"


def ending(wake: Wake, pace: Pace) -> Ending | None:
    """Say why the wake ends now, if it does. Its last turn must have all its results."""
    turns = wake.counted_turns
    if not turns:
        return None
    effects = [call.effect for call in turns[-1].calls]
    if turns[-1].stop is Stop.REFUSED:
        return Ending.DECLINED
    if turns[-1].is_cut_reply:
        parts = list(takewhile(lambda turn: turn.is_cut_reply, reversed(turns)))
        return Ending.CUT_OFF if len(parts) >= _MOST_PARTS_OF_A_REPLY else None
    if not effects:
        return None if wake.interrupted else Ending.REPLIED
    # A refusal beside the sleep is something that the model should see first.
    if Effect.SLEEP in effects and Effect.REFUSED not in effects:
        return Ending.SLEPT
    if _same_refusals(turns) >= _MOST_SAME_REFUSALS:
        return Ending.REFUSED
    if _idle_turns(turns) >= _MOST_IDLE_TURNS:
        return Ending.IDLE
    return Ending.TURN_CAP if len(turns) >= pace.max_turns else None


def advice(wake: Wake, pace: Pace) -> str:
    """Tell the model why the wake goes on, or that a brake is near while it can save its place."""
    turns = wake.counted_turns
    if turns and turns[-1].is_cut_reply:
        return "your reply was cut at the limit of length: write the rest, from exactly there"
    if turns and turns[-1].is_reply:
        return (
            "your owner has that reply. If work that their message interrupted is still wanted, "
            "go on with it; if not, or to await their answer, call sleep and say nothing"
        )
    if wake.interrupted and not turns:
        return (
            "this came while you worked. Your owner reads what you write beside your next calls: "
            "answer there if it asks something, and go on unless it changes the job"
        )
    if _idle_turns(turns) == _MOST_IDLE_TURNS - 1:
        return "another turn that learns and changes nothing ends this wake"
    if turns and (left := pace.max_turns - len(turns)) <= 3:
        return f"turns left in this wake: {left}"
    return ""


def progress_mark(call: Call) -> str | None:
    """Give what must be new for the call to count as progress.

    Numbers are left out of an observation: a clock or a counter differs every time.
    """
    if call.effect == Effect.OBSERVED:
        seen = re.sub(r"\d+", "0", f"{call.arguments}\0{call.result}")
        seen += "".join(picture.name for picture in call.pictures)
        return hashlib.sha256(seen.encode()).hexdigest()[:32]
    return call.fingerprint if call.effect == Effect.CHANGED else None


def _idle_turns(turns: list[Turn]) -> int:
    """Count the latest turns that only repeated what this wake had already done or seen."""
    seen: set[str | None] = set()
    idle = 0
    for turn in (turn for turn in turns if turn.calls):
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
