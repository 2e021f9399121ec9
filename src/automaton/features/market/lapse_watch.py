"""Looks once a day, in the agent's process, for listings that are about to lapse."""

from automaton.agent.component import Component
from automaton.core.clock import DAY
from automaton.features.market.own_listings import warn_of_lapses


class LapseWatch(Component):
    _looked_on: float | None = None

    def before_tick(self) -> None:
        if (today := self.core.clock.now() // DAY) != self._looked_on:
            warn_of_lapses(self.core)
            self._looked_on = today
