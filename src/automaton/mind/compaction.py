"""Swaps a long conversation for a summary, when that saves money or the window is nearly full."""

import logging
from decimal import Decimal

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.inference.conversation import Conversation, Request
from automaton.inference.models import ladder
from automaton.inference.prices import tariff_of
from automaton.mind.journal import Journal, Wake
from automaton.mind.turns import Turns, with_results
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier

log = logging.getLogger(__name__)

# Below this, what a summary loses is worth more than the little that it saves.
_LEAST_WORTHWHILE_TOKENS = 50_000
_SUMMARY_TOKENS = 1500
_MOST_SUMMARY_CHARACTERS = 8000
_FULL_SHARE = Decimal("0.8")
_REQUEST = """\
This conversation is about to be replaced by your summary of it. Call no tool. In at most 600 \
words, write: the goals; the decisions made and why; what is done, with file names and figures; \
what the latest results showed; payments made or pending; what is left to do."""


class Compaction:
    def __init__(self, core: Core, journal: Journal, turns: Turns) -> None:
        self._core = core
        self._journal = journal
        self._turns = turns

    async def if_due(self, wake: Wake, conversation: Conversation, tier: Tier) -> bool:
        """Says whether the wake needs a new conversation, which will open with `wake.summary`."""
        if wake.instructions is None or conversation.exchanges < 2:
            return False
        request = with_results(wake, conversation, "", _REQUEST)
        if not self._due(wake, request, tier):
            return False
        side = self._journal.begin_aside()
        tab = Tab(wake.cause.account, self._core.settings.pace.max_per_wake, wake.spent)
        try:
            cheap = tier.at_most(Tier.LOW_COMPUTE)
            await self._turns.think(
                side, conversation, request, cause="summary", tier=cheap, tab=tab
            )
            wake.summary = side.turns[-1].text[:_MOST_SUMMARY_CHARACTERS] or wake.summary
        except AutomatonError as error:
            log.info("no summary could be made: %s", error)
            return False
        finally:
            wake.spent = tab.spent
            self._journal.save_wake(wake)
            self._journal.end_wake(side, "summarized")
        self._journal.drop_conversation(wake)
        return True

    def _due(self, wake: Wake, request: Request, tier: Tier) -> bool:
        settings, tokens = self._core.settings, request.likely_tokens
        if tokens < _LEAST_WORTHWHILE_TOKENS and settings.models.context_tokens is None:
            return False
        usual, cheap = (
            tariff_of(ladder(settings.models, rung)[0], settings.models, self._core.clock.now())
            for rung in (tier, tier.at_most(Tier.LOW_COMPUTE))
        )
        window = settings.models.context_tokens or usual.context_tokens
        if (
            window
            and tokens + min(settings.models.max_output_tokens or 4096, window // 4)
            > window * _FULL_SHARE
        ):
            return True
        # A job that has run this long is likely to run about as long again.
        done = len(wake.counted_turns)
        turns_left = min(done, settings.pace.max_turns - done)
        saving = usual.rereading(tokens - 3 * _SUMMARY_TOKENS).scaled(turns_left)
        cost = cheap.estimate(tokens, _SUMMARY_TOKENS) + usual.estimate(3 * _SUMMARY_TOKENS, 0)
        return tokens >= _LEAST_WORTHWHILE_TOKENS and saving > cost
