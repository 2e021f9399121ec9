"""What a wake starts from. Every part is bounded, so age does not grow the prompt."""

import textwrap
from collections.abc import Sequence

from automaton.core.base import Core
from automaton.core.clock import minute
from automaton.core.inbox import Message, Reason
from automaton.core.notices import NoticeKind
from automaton.core.origin import Origin
from automaton.core.text import excerpt
from automaton.memory.facts import Facts
from automaton.mind.journal import Journal
from automaton.persona.worklog import worklog_section
from automaton.shop.figures import in_brief
from automaton.shop.services import Services
from automaton.treasury.funds import Funds

_HEADINGS = {
    Reason.GENESIS: "You are born: begin the work of your genesis",
    Reason.NEWS: "News",
    Reason.TIMER: "Your timer ran out",
    Reason.SCHEDULE: "Your schedule is due",
    Reason.WATCHER: "Your watcher fired",
}
_RECENT_MESSAGES = 3
_RECENT_STEPS = 8


class Briefing:
    def __init__(self, core: Core, funds: Funds, facts: Facts, journal: Journal) -> None:
        self._core = core
        self._funds = funds
        self._facts = facts
        self._journal = journal

    def opening(self, messages: Sequence[Message]) -> str:
        sections = (
            f"It is {minute(self._core.clock.now())}.",
            _listing("Earlier, with your owner", self._exchange(messages)),
            worklog_section(self._core),
            self._last_steps(),
            _listing("On sale", in_brief(self._funds, Services(self._core.database))),
            _listing("Facts you kept", self._recalled(messages)),
            render(messages),
        )
        return "\n\n".join(section for section in sections if section)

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

    def _last_steps(self) -> str:
        turns = self._journal.latest_own_turns(_RECENT_STEPS)
        steps = [
            f"{excerpt(call.name, 40)} {excerpt(call.arguments, 90)} "
            f"-> {excerpt(call.result or '', 70)}"
            for turn in turns
            for call in turn.calls
        ]
        if not steps:
            return ""
        ending = self._journal.ending_of(turns[-1].wake)
        after = f"then you {ending}" if ending else "the conversation had to restart after them"
        return _listing(f"Your last steps ({after})", steps[-_RECENT_STEPS:])

    def _recalled(self, messages: Sequence[Message]) -> list[str]:
        topic = " ".join(message.text for message in messages) or self._core.settings.genesis
        facts = dict.fromkeys([*self._facts.search(topic, 6), *self._facts.latest(4)])
        return [excerpt(str(fact), 300) for fact in facts]


def render(messages: Sequence[Message]) -> str:
    """All but the owner's words are quoted, so that none can pass for a heading."""
    return "\n\n".join(
        f"# From your owner\n{message.text}"
        if message.origin is Origin.OWNER
        else f"# {_HEADINGS[message.reason]}\n{textwrap.indent(message.text, '> ')}".strip()
        for message in messages
    )


def _listing(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"# {heading}", *(f"- {line}" for line in lines)]) if lines else ""
