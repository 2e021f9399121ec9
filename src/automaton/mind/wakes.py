"""The inner loop: one wake after another, for as long as there is a reason."""

import logging

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.inference.metered import HistoryRejectedError, ModelUnavailableError
from automaton.mind import brakes
from automaton.mind.agenda import Agenda, Obstacle
from automaton.mind.brakes import Ending
from automaton.mind.journal import Journal, Wake
from automaton.mind.own_turns import OwnTurns
from automaton.persona.constitution import Constitution, ConstitutionError
from automaton.treasury.gate import NotActiveError, Treasury
from automaton.treasury.limits import Cause, Limit, OverLimitError
from automaton.treasury.tiers import Tier

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5 * MINUTE
_SHORT_OF = {
    Limit.BALANCE: "The balance cannot pay for a model call, so messages wait. "
    "Fund the agent: {how_to_fund}.",
    Limit.PACE: "The agent has used its daily pace for unasked thinking, and waits. "
    "Write to it, or raise `pace.daily_share` and `pace.max_daily`.",
    Limit.INFERENCE_DAILY: "Thinking has reached its daily cap, so messages wait. "
    "To lift it, raise `treasury.max_inference_daily`.",
    Limit.WAKE: "One model call may cost more than a whole wake. Raise `pace.max_per_wake`.",
}
_HOW_TO_LIFT = {
    Ending.TURN_CAP: "`pace.max_turns`",
    Ending.COST_CAP: "`pace.max_per_wake`",
    Ending.PACE: "`pace.daily_share` and `pace.max_daily`",
}


class Mind:
    def __init__(
        self, core: Core, treasury: Treasury, journal: Journal, agenda: Agenda, turns: OwnTurns
    ) -> None:
        self._core = core
        self._treasury = treasury
        self._journal = journal
        self._agenda = agenda
        self._turns = turns

    async def work(self) -> float | None:
        """Do all that is due. Returns when to look again, if nothing happens before then."""
        while (tier := self._tier_if_able()) is not None:
            wake = self._journal.open_wake()
            if not self._agenda.due() and not (wake and wake.turns):
                self._agenda.set_obstacle(None)
                return self._agenda.next_at()
            try:
                await self._see_through(wake or self._journal.begin_wake(), tier)
            except NotActiveError:
                break
            except AutomatonError as error:
                return self._wait_out(error)
        return self._core.clock.now() + _RETRY_SECONDS

    def _tier_if_able(self) -> Tier | None:
        tier = self._treasury.survival.review()
        able = self._core.switch.position is Control.ACTIVE and tier is not Tier.DEAD
        return tier if able else None

    async def _see_through(self, wake: Wake, tier: Tier | None) -> None:
        """Leaves the wake open if a pause, death or an obstacle interrupts it."""
        constitution = Constitution(self._core).checked().strip()
        if wake.instructions and constitution not in wake.instructions:
            # The owner sealed another text while this wake was interrupted.
            self._journal.drop_conversation(wake)
        conversation = await self._turns.conversation_of(wake)
        while True:
            if wake.turns:
                await self._turns.act(wake)
                if self._core.switch.position is not Control.ACTIVE:
                    return None
                if ending := brakes.ending(wake, self._core.settings.pace):
                    return self._end(wake, ending)
                tier = self._tier_if_able()
            if tier is None or not (wake.turns or self._agenda.due()):
                return None
            try:
                conversation = await self._turns.compacted(wake, conversation, tier)
                await self._turns.think(wake, conversation, tier)
            except OverLimitError as error:
                caps = {Limit.WAKE: Ending.COST_CAP, Limit.PACE: Ending.PACE}
                # Calls that brought no answer can use up a wake too.
                begun = wake.counted_turns or (wake.spent and error.room.limit is Limit.WAKE)
                if error.room.limit not in caps or not begun:
                    raise
                return self._end(wake, caps[error.room.limit])
            except ModelUnavailableError as error:
                if error.rejected and wake.turns:
                    self._end(wake, Ending.REJECTED)
                raise
            except HistoryRejectedError as error:
                log.warning("%s The conversation restarts from a briefing.", error)
                self._journal.drop_conversation(wake)
                conversation = await self._turns.conversation_of(wake)

    def _end(self, wake: Wake, ending: Ending) -> None:
        with self._core.database.transaction():
            self._journal.end_wake(wake, ending)
            if ending in (Ending.REPLIED, Ending.SLEPT):
                self._core.notices.clear("brake")
                self._pass_on_last_words(wake, ending)
            else:
                self._report_brake(wake, ending)
            if wake.fruitful:
                self._agenda.end_rest()
            elif wake.cause is Cause.SELF:
                self._agenda.rest_longer()
        log.info("asleep: it %s; the wake cost %s", ending, wake.spent)

    def _pass_on_last_words(self, wake: Wake, ending: Ending) -> None:
        """A reply always reaches the owner. Words beside a sleep do if the owner is waiting."""
        text = wake.turns[-1].text
        if text and (ending is Ending.REPLIED or wake.cause is Cause.OWNER):
            self._core.notices.tell(NoticeKind.MESSAGE, text, wake=wake.id)

    def _report_brake(self, wake: Wake, ending: Ending) -> None:
        text = f"A wake ended because the agent {ending}, at a cost of {wake.spent}."
        limit = _HOW_TO_LIFT.get(ending)
        if wake.cause is Cause.OWNER:
            text += ' Shall it go on? Answer with `automaton say "go on"`'
        elif limit:
            self._core.inbox.set_timer(HOUR, f"You {ending}. Go on if the work is unfinished.")
            text += " It goes on later by itself. Write to it to go on now"
        else:
            text += " Write to it to get it going again"
        self._core.notices.tell(
            NoticeKind.BRAKE,
            f"{text}, or raise {limit}." if limit else f"{text}.",
            standing=None if wake.cause is Cause.OWNER else f"brake:{ending.name}",
            wake=wake.id,
        )

    def _wait_out(self, error: AutomatonError) -> float:
        text, retry_at = str(error), self._core.clock.now() + _RETRY_SECONDS
        if isinstance(error, ModelUnavailableError):
            retry_at = error.retry_at
        elif isinstance(error, OverLimitError):
            text = _SHORT_OF[error.room.limit].format(how_to_fund=self._treasury.funds.how_to_fund)
            self._core.notices.tell(NoticeKind.BRAKE, text, standing=f"obstacle:{error.room.limit}")
        elif not isinstance(error, ConstitutionError):
            self._core.notices.tell(NoticeKind.FAULT, text, standing=f"obstacle:{text[:80]}")
        newest = max((message.id for message in self._core.inbox.waiting()), default=0)
        self._agenda.set_obstacle(Obstacle(text, retry_at, newest))
        return retry_at
