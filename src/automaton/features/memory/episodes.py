"""Files the agent's own turns and its owner's words as episodes, by rule and at no token cost."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from automaton.agent.journal import Call, Turn, Wake
from automaton.agent.log_format import describe_step
from automaton.agent.tool import Effect
from automaton.core.inbox import Message
from automaton.core.text import Origin, excerpt
from automaton.features.memory.entry import Activity, EpisodeOutcome, episode
from automaton.features.memory.store import Memories
from automaton.money.limits import Cause

_STRATEGIC_CATEGORIES = ("financial", "shop", "self_mod")
_MAINTENANCE_CATEGORIES = {"survival", "scheduling", "skills"}
_SPEAKING_TOOL = "message_owner"
_LONGEST_SUMMARY = 600


def file_messages(memories: Memories, wake: Wake, messages: Sequence[Message]) -> None:
    for message in messages:
        if message.origin is Origin.OWNER:
            said = episode(message.text, Activity.COMMUNICATION, EpisodeOutcome.NEUTRAL, wake.id)
            memories.keep(replace(said, origin=Origin.OWNER, weight=1))


def file_turn(
    memories: Memories, wake: Wake, categories: Mapping[str, str], *, tainted: bool
) -> None:
    """File the wake's last turn, which has all its results. An idle turn leaves nothing."""
    turn = wake.turns[-1]
    calls = [call for call in turn.calls if _worth_filing(call, categories)]
    last_words = all(call.effect == Effect.SLEEP for call in turn.calls)
    reports = turn.text and last_words and (wake.cause is Cause.OWNER or wake.fruitful)
    if not calls and not reports:
        return
    filed = episode(_summary(turn, calls), _activity(calls, categories), _outcome(calls), wake.id)
    memories.keep(replace(filed, key=turn_key(turn), tainted=tainted))


def turn_key(turn: Turn) -> str:
    return f"turn:{turn.id}"


def _worth_filing(call: Call, categories: Mapping[str, str]) -> bool:
    """Leave out idle calls, and the memory tools: a copy of their text would outlive `forget`."""
    name = call.tool
    eventful = call.progress or call.effect == Effect.REFUSED or name == _SPEAKING_TOOL
    return eventful and categories.get(name) != "memory"


def _summary(turn: Turn, calls: list[Call]) -> str:
    if not calls:
        return excerpt(turn.text, _LONGEST_SUMMARY)
    room = _LONGEST_SUMMARY // (2 * len(calls) + 1)
    steps = (describe_step(call, room, room) for call in calls)
    return f"{excerpt(turn.text, room)} {'; '.join(steps)}".strip()


def _outcome(calls: list[Call]) -> EpisodeOutcome:
    if not calls:
        return EpisodeOutcome.NEUTRAL
    if all(call.failed for call in calls):
        return EpisodeOutcome.FAILURE
    return EpisodeOutcome.PARTIAL if any(call.failed for call in calls) else EpisodeOutcome.SUCCESS


def _activity(calls: list[Call], category_of: Mapping[str, str]) -> Activity:
    if any(call.failed for call in calls):
        return Activity.ERROR
    names = {call.tool for call in calls} - {_SPEAKING_TOOL}
    categories = {category_of.get(name) for name in names}
    if not names:
        return Activity.COMMUNICATION
    if categories.intersection(_STRATEGIC_CATEGORIES):
        return Activity.STRATEGIC
    return Activity.MAINTENANCE if categories <= _MAINTENANCE_CATEGORIES else Activity.PRODUCTIVE
