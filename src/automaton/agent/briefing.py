"""Writes the prompt of a turn of the agent's own. Every part is bounded, so age grows none."""

from collections.abc import Callable, Sequence
from functools import cached_property

from automaton.agent.brakes import Ending
from automaton.agent.conversation import Conversation, Prompt
from automaton.agent.journal import Call, Journal, Turn, Wake
from automaton.agent.log_format import describe_step
from automaton.agent.screening import screened
from automaton.agent.tool import Facilities
from automaton.core.clock import minute
from automaton.core.inbox import Message, Reason
from automaton.core.jobs import JobState
from automaton.core.notices import NoticeKind
from automaton.core.text import OUTSIDE_MARK, Exposure, Origin, excerpt, paragraphs, quoted
from automaton.features.memory.entry import Memory, MemoryKind
from automaton.features.memory.episodes import turn_key
from automaton.features.memory.recall import goal_lines, note_lines, recall
from automaton.features.persona.soul import worklog_section
from automaton.features.shop.figures import in_brief
from automaton.features.shop.services import Services
from automaton.screen import neutralize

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
    """Leaves out what the conversation already holds, and raises its exposure by what it adds."""

    def __init__(
        self, facilities: Facilities, journal: Journal, wake: Wake, conversation: Conversation
    ) -> None:
        self._core = facilities.core
        self._funds = facilities.gate.funds
        self._memories = facilities.memories
        self._journal = journal
        self._wake = wake
        self._conversation = conversation
        self._flagged = False

    def prompt(self, messages: Sequence[Message], advice: str) -> Prompt:
        own = [message for message in messages if message.origin is Origin.OWNER]
        others = (self._news(message) for message in messages if message not in own)
        news = paragraphs(*others, self._told_meanwhile())
        said = paragraphs(*map(self._from_owner, own))
        background = self._background(messages, paragraphs(news, said))
        if OUTSIDE_MARK in background + self._conversation.instructions:
            self._conversation.expose(Exposure.OUTSIDE)
        return Prompt(background, news, said, self._status(advice), self._flagged)

    def _background(self, messages: Sequence[Message], new: str) -> str:
        own = [e for e in self._conversation.exchanges if e.turn.wake == self._wake.id]
        # Shortening takes a wake's briefing away.
        opens = not any(each.prompt.background for each in own)
        if not opens and not messages:
            return ""
        steps = self._last_steps() if opens else []
        briefing = self._sections(messages, steps) if opens else ""
        shown = _words(paragraphs(self._in_view, briefing, new))
        turns = [*(e.turn for e in self._conversation.exchanges), *(turn for turn, _ in steps)]
        turns_shown = set(map(turn_key, turns))

        def in_view(memory: Memory) -> bool:
            left_out = memory.kind is MemoryKind.EPISODIC and (
                self._fresh or self._refused(memory.wake)
            )
            if memory.wake == self._wake.id or left_out:
                return True
            return (
                memory.key in turns_shown or memory.tag in shown or _words(memory.content) in shown
            )

        return paragraphs(briefing, self._recalled(messages, in_view, with_newest=opens))

    def _sections(self, messages: Sequence[Message], steps: list[tuple[Turn, Call]]) -> str:
        core = self._core
        sections = (
            _listing("Earlier, with your owner", self._earlier(messages)),
            self._remembered("Your goals", goal_lines(self._memories)),
            self._remembered("Your notes", note_lines(self._memories)),
            worklog_section(core),
            self._steps_section(steps),
            _listing("On sale", in_brief(self._funds, Services(core.database))),
        )
        unseen = (section for section in sections if f"{section}\n" not in self._in_view)
        return paragraphs(f"It is {minute(core.clock.now())}.", *unseen)

    def _status(self, advice: str) -> str:
        balance, days = self._funds.balance(), self._funds.runway_days()
        runway = "unlimited" if days is None else f"{days:.{1 if days < 10 else 0}f} days"
        line = f"balance ${balance.decimal[:-3]}, runway {runway}, tier {self._funds.tier()}"
        return f"[{line}; {advice}]" if advice else f"[{line}]"

    def _from_owner(self, message: Message) -> str:
        job = self._core.jobs.get(message.job)
        if job and job.ending is JobState.CANCELLED:
            return f"# From your owner, who then cancelled it unread\n{message.text}"
        return f"# From your owner\n{message.text}"

    def _news(self, message: Message) -> str:
        """Quote a message that is not the owner's. Watchers and kin can carry anyone's text."""
        if message.exposure is None:
            outside = message.reason in (Reason.WATCHER, Reason.NEWS, Reason.MESSAGE)
            text = self._screened(message.text, message.reason, outside=outside)
        else:
            text = neutralize(message.text)
            self._expose(message.exposure)
        return f"# {_HEADINGS[message.reason]}\n{quoted(text)}".strip()

    def _told_meanwhile(self) -> str:
        """Add what other wakes wrote to the owner, who may be answering that."""
        exchanges = self._conversation.exchanges
        last = max((e.turn.wake for e in exchanges if e.turn.wake != self._wake.id), default=None)
        if last is None or self._wake.counted_turns:
            return ""
        latest = self._core.notices.latest(_RECENT_MESSAGES, NoticeKind.MESSAGE)
        told = [n.text for n in latest if n.wake and last < n.wake < self._wake.id]
        texts = [text for text in told if quoted(text) not in self._in_view]
        if not texts:
            return ""
        text = self._screened(paragraphs(*texts), "its own message", outside=True)
        return f"# Meanwhile you wrote to your owner\n{quoted(text)}"

    def _earlier(self, current: Sequence[Message]) -> list[str]:
        """For a conversation that does not hold the owner's words itself."""
        conversation, first_job = self._conversation, len(self._core.jobs.latest(2)) == 1
        if self._fresh or (conversation.is_owners and (conversation.exchanges or not first_job)):
            return []
        heard = [
            (message.due_at, f"Owner: {excerpt(message.text, 1500)}")
            for message in self._core.inbox.read_from_owner(_RECENT_MESSAGES)
            if message.id not in {each.id for each in current}
            and not self._refused(self._core.inbox.wake_of(message.id))
        ]
        said = [
            (notice.at.timestamp(), f"You: {excerpt(notice.text, 500)}")
            for notice in self._core.notices.latest(_RECENT_MESSAGES, NoticeKind.MESSAGE)
        ]
        return [line for _, line in sorted(heard + said, key=lambda pair: pair[0])]

    def _last_steps(self) -> list[tuple[Turn, Call]]:
        """Those taken outside this conversation since it last went on."""
        exchanges = self._conversation.exchanges
        since = exchanges[-1].turn.id if exchanges else 0
        turns = [] if self._fresh else self._journal.latest_own_turns(_RECENT_STEPS)
        unseen = [turn for turn in turns if turn.id > since and not self._refused(turn.wake)]
        return [(turn, call) for turn in unseen for call in turn.calls][-_RECENT_STEPS:]

    def _refused(self, wake: int | None) -> bool:
        """Whether the model refused that wake's work. Shown again, it would refuse this too."""
        return wake is not None and self._journal.ending_of(wake) == Ending.DECLINED

    def _steps_section(self, steps: list[tuple[Turn, Call]]) -> str:
        if not steps:
            return ""
        lines = [describe_step(call, 90, 70) for _, call in steps]
        ending = self._journal.ending_of(self._journal.latest_own_turns(1)[0].wake)
        return _listing(f"Your last steps (then you {ending or 'were interrupted'})", lines)

    def _recalled(
        self, messages: Sequence[Message], in_view: Callable[[Memory], bool], *, with_newest: bool
    ) -> str:
        settings = self._core.settings
        asked = [message.text for message in messages if message.origin is Origin.OWNER]
        topic = " ".join(asked or (message.text for message in messages)).strip()
        tokens = int(settings.memory.recall_tokens * (1 if asked else _UNASKED_SHARE_OF_RECALL))
        lines = recall(
            self._memories, topic or settings.genesis, tokens, in_view, with_newest=with_newest
        )
        return self._remembered("From your memory", lines)

    def _remembered(self, heading: str, lines: Sequence[str]) -> str:
        """Outside text is no safer for having been stored, so it is screened again."""
        safe = (
            self._screened(line, "a memory", outside=True) if OUTSIDE_MARK in line else line
            for line in lines
        )
        return _listing(heading, [line.replace("\n", " ") for line in safe])

    def _screened(self, text: str, source: str, *, outside: bool) -> str:
        text, exposure = screened(self._core, text, source, outside=outside)
        self._expose(exposure)
        return text

    def _expose(self, exposure: Exposure) -> None:
        self._flagged |= exposure is Exposure.SUSPECT
        self._conversation.expose(exposure)

    @cached_property
    def _in_view(self) -> str:
        return self._conversation.text()

    @cached_property
    def _fresh(self) -> bool:
        """Whether the owner has just asked for a new conversation."""
        job = self._core.jobs.get(self._wake.job)
        return bool(job and job.fresh)


def _words(text: str) -> str:
    return " ".join(text.split())


def _listing(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"# {heading}", *(f"- {line}" for line in lines)]) if lines else ""
