"""Shows that a descendant is alive, pauses it while its lineage is silent, and notes its halts."""

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control

_PULSE_SECONDS = 30
_STUCK_SECONDS = 3 * MINUTE
_SILENCE = "silence"
_BY_NAME = "halted_by_name"


class Liveness:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._database = core.database

    def pulse(self, *, first: bool = False) -> None:
        if first or not 0 <= self._age("pulse_at") < _PULSE_SECONDS:
            self._database.keep("pulse_at", self._core.clock.now())

    @property
    def answering(self) -> bool:
        return self._core.process.running and self._age("pulse_at") < _STUCK_SECONDS

    def note_contact(self) -> None:
        if not 0 <= self._age("heard_at") < MINUTE:
            self._database.keep("heard_at", self._core.clock.now())

    def pause_if_forgotten(self) -> None:
        core = self._core
        if self._age("heard_at") >= DAY and core.switch.position is Control.ACTIVE:
            self._database.keep(_SILENCE, True)
            core.switch.engage(Control.PAUSED)
            core.audit.record("lineage", "paused itself after a day without word")
            text = "It has not heard from its lineage for a day, and pauses until it does."
            core.notices.tell(NoticeKind.BRAKE, text, dedupe_key=_SILENCE)

    @property
    def paused_itself(self) -> bool:
        return bool(self._database.recall(_SILENCE))

    def forget_own_pause(self) -> None:
        """Keep the next contact from lifting a switch that someone else has moved since."""
        if self.paused_itself:
            self._database.keep(_SILENCE, None)
            self._core.notices.clear(_SILENCE)

    @property
    def halted_by_name(self) -> Control:
        """Say where the owner put this child's own switch. Only the owner's resume lifts it."""
        return Control(self._database.recall(_BY_NAME) or Control.ACTIVE)

    def note_halt_by_name(self, control: Control | None) -> None:
        self._database.keep(_BY_NAME, control and control.strictest(self.halted_by_name))

    def _age(self, key: str) -> float:
        return self._core.clock.now() - float(self._database.recall(key) or 0)
