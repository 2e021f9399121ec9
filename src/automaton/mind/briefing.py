"""What a wake starts from. Every part is bounded, so age does not grow the prompt."""

import json
import textwrap
from collections.abc import Callable, Sequence

from automaton.core.base import Core
from automaton.core.clock import minute
from automaton.core.inbox import Message, Reason
from automaton.core.notices import NoticeKind
from automaton.core.origin import OUTSIDE_MARK, Origin
from automaton.core.text import excerpt
from automaton.memory.entry import Memory
from automaton.memory.store import Memories
from automaton.mind.filing import turn_key
from automaton.mind.journal import Call, Journal, Turn, Wake
from automaton.mind.narration import describe_step
from automaton.mind.recall import goal_lines, note_lines, recall
from automaton.persona.worklog import worklog_section
from automaton.shop.figures import in_brief
from automaton.shop.services import Services
from automaton.tools.screening import screened
from automaton.treasury.funds import Funds

_HEADINGS = {
    Reason.GENESIS: "You are born: begin the work of your genesis",
    Reason.MESSAGE: "From your family",
    Reason.NEWS: "News",
    Reason.TIMER: "Your timer ran out",
    Reason.SCHEDULE: "Your schedule is due",
    Reason.WATCHER: "Your watcher fired",
}
_RECENT_MESSAGES = 3
_RECENT_STEPS = 8
_UNASKED_SHARE_OF_RECALL = 0.4


class Briefing:
    def __init__(self, core: Core, funds: Funds, memories: Memories, journal: Journal) -> None:
        self._core = core
        self._funds = funds
        self._memories = memories
        self._journal = journal

    def opening(self, wake: Wake, messages: Sequence[Message]) -> str:
        """Like `addition`, raises the wake's exposure by the memories that it shows."""
        steps = self._last_steps()
        background = _joined(
            f"It is {minute(self._core.clock.now())}.",
            _listing("Earlier, with your owner", self._exchange(messages)),
            self._remembered(wake, "Your goals", goal_lines(self._memories)),
            self._remembered(wake, "Your notes", note_lines(self._memories)),
            worklog_section(self._core),
            self._steps_section(steps),
            _listing("On sale", in_brief(self._funds, Services(self._core.database))),
        )
        shown = " ".join(_joined(background, *(message.text for message in messages)).split())
        turns_shown = {turn_key(turn) for turn, _ in steps}

        def in_view(memory: Memory) -> bool:
            said = " ".join(memory.content.split())
            return memory.key in turns_shown or memory.tag in shown or said in shown

        recalled = self._recalled(wake, messages, in_view, with_newest=True)
        return _joined(background, recalled, render(messages))

    def addition(self, wake: Wake, messages: Sequence[Message]) -> str:
        """Messages that arrive during a wake, with what they bring to mind."""
        if not messages:
            return ""
        conversation = b"".join(self._journal.exchanges(wake)).decode()
        conversation += "".join(call.result or "" for call in wake.turns[-1].calls)

        def in_view(memory: Memory) -> bool:
            said = json.dumps(memory.content, ensure_ascii=False)[1:-1]
            return memory.wake == wake.id or memory.tag in conversation or said in conversation

        return _joined(self._recalled(wake, messages, in_view, with_newest=False), render(messages))

    def status(self, warning: str) -> str:
        balance, days = self._funds.balance(), self._funds.runway_days()
        runway = "unlimited" if days is None else f"{days:.{1 if days < 10 else 0}f} days"
        line = f"balance ${balance.decimal[:-3]}, runway {runway}, tier {self._funds.tier()}"
        return f"[{line}; {warning}]" if warning else f"[{line}]"

    def _exchange(self, current: Sequence[Message]) -> list[str]:
        heard = [
            (message.due_at, f"Owner: {excerpt(message.text, 1500)}")
            for message in self._core.inbox.read_from_owner(_RECENT_MESSAGES)
            if message.id not in {each.id for each in current}
        ]
        said = [
            (notice.at.timestamp(), f"You: {excerpt(notice.text, 500)}")
            for notice in self._core.notices.latest(_RECENT_MESSAGES, NoticeKind.MESSAGE)
        ]
        return [line for _, line in sorted(heard + said, key=lambda pair: pair[0])]

    def _last_steps(self) -> list[tuple[Turn, Call]]:
        turns = self._journal.latest_own_turns(_RECENT_STEPS)
        return [(turn, call) for turn in turns for call in turn.calls][-_RECENT_STEPS:]

    def _steps_section(self, steps: list[tuple[Turn, Call]]) -> str:
        if not steps:
            return ""
        lines = [describe_step(call, 90, 70) for _, call in steps]
        ending = self._journal.ending_of(self._journal.latest_own_turns(1)[0].wake)
        after = f"then you {ending}" if ending else "the conversation had to restart after them"
        return _listing(f"Your last steps ({after})", lines)

    def _recalled(
        self,
        wake: Wake,
        messages: Sequence[Message],
        in_view: Callable[[Memory], bool],
        *,
        with_newest: bool,
    ) -> str:
        settings = self._core.settings
        asked = [message.text for message in messages if message.origin is Origin.OWNER]
        topic = " ".join(asked or (message.text for message in messages)).strip()
        tokens = int(settings.memory.recall_tokens * (1 if asked else _UNASKED_SHARE_OF_RECALL))
        lines = recall(
            self._memories, topic or settings.genesis, tokens, in_view, with_newest=with_newest
        )
        return self._remembered(wake, "From your memory", lines)

    def _remembered(self, wake: Wake, heading: str, lines: Sequence[str]) -> str:
        """Outside text is no safer for having been stored, so it is screened again."""
        safe = []
        for line in lines:
            if OUTSIDE_MARK in line:
                line, exposure = screened(self._core, line, "a memory", outside=True)
                wake.exposure = max(wake.exposure, exposure)
            safe.append(line.replace("\n", " "))
        return _listing(heading, safe)


def render(messages: Sequence[Message]) -> str:
    """All but the owner's words are quoted, so that none can pass for a heading."""
    return "\n\n".join(
        f"# From your owner\n{message.text}"
        if message.origin is Origin.OWNER
        else f"# {_HEADINGS[message.reason]}\n{textwrap.indent(message.text, '> ')}".strip()
        for message in messages
    )


def _joined(*sections: str) -> str:
    return "\n\n".join(section for section in sections if section)


def _listing(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"# {heading}", *(f"- {line}" for line in lines)]) if lines else ""
