"""Writing to the agent, and hearing back."""

import time
from collections.abc import Iterator

from automaton.core.base import Core
from automaton.core.control import Control
from automaton.core.errors import AutomatonError, InputError
from automaton.core.inbox import Reason
from automaton.core.notices import Notice
from automaton.core.origin import Origin
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.inference.faults import Setbacks
from automaton.mind.agenda import Agenda
from automaton.mind.journal import Journal
from automaton.treasury.funds import Funds
from automaton.treasury.tiers import Tier

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 30


def say(core: Core, text: str) -> int:
    if not text.strip():
        raise InputError("The message is empty.")
    if len(text) > MOST_MESSAGE_CHARACTERS:
        raise InputError(
            f"A message is at most {MOST_MESSAGE_CHARACTERS:,} characters. "
            f"Put longer text in a file in {core.home.workspace}."
        )
    with core.database.transaction():
        message_id = core.inbox.post(Reason.MESSAGE, text.strip(), origin=Origin.OWNER)
        Setbacks(core).allow_retry()
    core.process.nudge()
    return message_id


def why_no_reply(core: Core) -> str | None:
    """What keeps the agent from reading a message at all."""
    if (control := core.switch.position) is Control.RETIRED:
        return "The agent is retired."
    if control is not Control.ACTIVE:
        return f"The agent is {control}; `automaton resume` lets it go on."
    if (funds := Funds(core)).tier() is Tier.DEAD:
        return f"The agent is dead until it is funded: {funds.how_to_fund}."
    if not core.process.running:
        return "The agent is not running; `automaton run` starts it."
    return None


def ask(core: Core, text: str) -> Iterator[Notice]:
    """Say it, and yield what comes back until the wake that read it ends."""
    journal, agenda = Journal(core.database, core.clock), Agenda(core, Funds(core))
    heard = max((notice.id for notice in core.notices.latest(1)), default=0)
    message_id = say(core, text)
    while True:
        reason = why_no_reply(core)
        wake = core.inbox.wake_of(message_id)
        ended = wake is not None and journal.ending_of(wake) is not None
        for notice in core.notices.after(heard) if wake else ():
            heard = notice.id
            if notice.wake == wake:
                yield notice
        if ended:
            return
        obstacle = agenda.obstacle
        current = obstacle and (wake or obstacle.newest_message >= message_id)
        if obstacle and current and obstacle.retry_at > core.clock.now() + _PATIENCE_SECONDS:
            reason = reason or obstacle.text
        if reason:
            raise AutomatonError(f"{reason} Your message is kept.")
        time.sleep(_POLL_SECONDS)
