"""Obeys the commands and buttons of a chat. None of them calls the model."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from automaton.agent import jobs
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError, explain
from automaton.core.switch import Control
from automaton.core.text import count, paragraphs
from automaton.features.chat import approving
from automaton.features.chat.channel import Incoming
from automaton.features.chat.formatting import Span, from_sentences
from automaton.features.chat.link import ChatLink, to_its_end
from automaton.runtime import approvals, control

COMMANDS = {
    "status": "What it is doing, has and needs",
    "approve": "Approve a payment by its number; alone, show what waits",
    "deny": "Deny a request by its number",
    "cancel": "End the running job",
    "new": "Start a fresh conversation",
    "pause": "No thinking and no spending; this chat still answers",
    "resume": "Lift a pause that was made here",
    "stop": "End the process; only its machine can start it again",
    "help": "Show this list",
}
_HALTS = {"stop": Control.STOPPED, "pause": Control.PAUSED}
_COMMAND = re.compile(r"([/!])([a-z_]+)(?:@\w+)?(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)


class SlashCommand(NamedTuple):
    word: str
    rest: str = ""


def command_in(event: Incoming) -> SlashCommand | None:
    """Find the command in the sender's own words. A path such as `/etc/hosts` is none."""
    if not (found := _COMMAND.fullmatch(event.text.strip())):
        return None
    word = found[2].lower()
    meant = found[1] == "/" or word in (*COMMANDS, "start")
    return SlashCommand(word, found[3] or "") if meant else None


def word_of(event: Incoming) -> str | None:
    return command.word if (command := command_in(event)) else None


def is_message(event: Incoming) -> bool:
    """Say whether it is for the conversation, and so must keep its place among the messages."""
    return not event.press and word_of(event) in (None, "new")


class SlashCommands:
    def __init__(self, link: ChatLink) -> None:
        self._link = link
        self._core = link.core
        self._prefix = link.channel.prefix

    def engage_switch(self, events: Sequence[Incoming]) -> None:
        """Do the part of a pause or a stop that needs no database."""
        for word in map(word_of, events):
            if word in _HALTS:
                self._core.switch.engage(_HALTS[word], chat=self._link.app)

    async def obey_halts(self) -> None:
        """Obey each cancel, pause and stop that waits, before anything that was sent earlier."""
        link, core, positions = self._link, self._core, []
        self.engage_switch(waiting := link.inbox.waiting())
        for place, event in enumerate(waiting):
            if (word := word_of(event)) == "cancel":
                self._cancel(event, waiting[:place])
            elif word in _HALTS:
                self._answer_halt(event, waiting[:place])
                positions.append(_HALTS[word])
        if positions:
            position = Control.STOPPED if Control.STOPPED in positions else Control.PAUSED
            await to_its_end(self._halt_family(position))
            core.process.nudge()

    def next_waiting(self) -> Incoming | None:
        others = (event for event in self._link.inbox.waiting() if not is_message(event))
        return next((e for e in others if word_of(e) not in (*_HALTS, "cancel")), None)

    async def obey(self, event: Incoming) -> None:
        """Obey any other command, or a press."""
        link = self._link
        try:
            if event.press:
                await self._press(event)
            else:
                await self._typed(event)
        except (AutomatonError, OSError) as error:
            link.answer(event, explain(error))
        if event.press:
            with suppress(AutomatonError):
                await link.channel.acknowledge(event.press)

    def help(self) -> str:
        lines = "\n".join(f"{self._prefix}{word}: {text}" for word, text in COMMANDS.items())
        rest = "Settings, keys and money are only changed from the terminal or the dashboard."
        return paragraphs("Write, or send a file or a photo, to give it a job.", lines, rest)

    async def _typed(self, event: Incoming) -> None:
        link, command = self._link, command_in(event)
        match command:
            case SlashCommand("status"):
                self._status(event)
            case SlashCommand("resume"):
                self._resume(event)
            case SlashCommand("approve" | "deny", ""):
                self._show_requests(event)
            case SlashCommand("approve" | "deny" as word, rest):
                if not re.fullmatch(r"[0-9]{1,15}", rest):
                    raise InputError(f"Give one request's number, as in `{self._prefix}{word} 3`.")
                await self._decide(event, int(rest), approve=word == "approve")
            case SlashCommand("help" | "start"):
                link.answer(event, self.help())
            case _:
                said = "There is no such command here. If that was a message, send it again with a"
                link.answer(event, f"{said} word before the slash.\n\n{self.help()}")

    def _status(self, event: Incoming) -> None:
        from automaton.commands.watch import status

        core, link = self._core, self._link
        left = f"\nA chat may approve {approving.left_to_approve(core)} more."
        spans = [Span(status.function(core).text, ("pre",)), *from_sentences(left)]
        with core.database.transaction():
            link.inbox.finish(event)
            link.outbox.add(spans, urgent=True)

    def _cancel(self, event: Incoming, earlier: list[Incoming]) -> None:
        link, said = self._link, jobs.cancel(self._core.home, wait=False)
        with self._core.database.transaction():
            if dropped := sum(link.inbox.finish(each) for each in earlier if is_message(each)):
                said += f" Dropped unread: {count(dropped, 'message')} that you sent before."
            self._record(event, said)

    def _answer_halt(self, event: Incoming, earlier: list[Incoming]) -> None:
        link, prefix = self._link, self._prefix
        if self._core.switch.position.ends_process:
            said = (
                f"Stopped. The process ends, so nothing here is answered, not even {prefix}resume. "
                "Only `automaton resume` on its machine lets it run again. Messages that it has "
                f"not read are kept. To halt it and keep this chat, use {prefix}pause next time."
            )
        elif self._core.switch.was_paused_from(link.app):
            said = f"Paused. It thinks and spends nothing until {prefix}resume."
        else:
            said = "It was already paused from elsewhere. Only `automaton resume` lifts that."
        with self._core.database.transaction():
            for each in earlier:
                if word_of(each) == "resume":  # It would undo the later order.
                    link.inbox.finish(each)
            self._record(event, said)

    async def _halt_family(self, position: Control) -> None:
        """Do the rest of a halt in a thread, since it waits for children on other hosts."""
        core = self._core
        halt = partial(control.halt, core.home, position, core.clock, wait=False)
        try:
            await asyncio.to_thread(halt, chat=self._link.app)
        except AutomatonError as error:
            self._link.outbox.reply(str(error))

    def _resume(self, event: Incoming) -> None:
        core, link = self._core, self._link
        if core.switch.position is Control.ACTIVE:
            raise AutomatonError("It is not paused.")
        if not core.switch.was_paused_from(link.app):
            raise AutomatonError(
                "This pause was not made here, so it stays. "
                "Lift it with `automaton resume` or the dashboard."
            )
        # Its children follow by themselves, except those that the owner halted by name.
        control.resume_one(core)
        self._record(event, "Resumed.")

    def _show_requests(self, event: Incoming) -> None:
        link = self._link
        if not (requests := approving.pending(self._core)):
            raise AutomatonError("Nothing waits for you.")
        with self._core.database.transaction():
            link.inbox.finish(event)
            for request in requests:
                link.cards.show(request)

    async def _press(self, event: Incoming) -> None:
        link, press = self._link, event.press
        assert press
        if card := link.cards.pressed(press):
            await self._decide(event, card.approval, approve=press.approve)
        elif press.message is None:
            link.answer(
                event, f"That button is no longer good. {self._prefix}approve shows what waits."
            )
        else:
            link.inbox.finish(event)  # A reaction to any other message is only that.

    async def _decide(self, event: Incoming, number: int, *, approve: bool) -> None:
        core, link = self._core, self._link
        requests = approving.pending(core) if approve else approvals.open_requests(core)
        if (request := next((r for r in requests if r.approval.id == number), None)) is None:
            raise AutomatonError(f"No request {number} waits: it is decided, under way or expired.")
        if approve:
            if request.fingerprint not in (card.fingerprint for card in link.cards.open()):
                raise AutomatonError(f"Request {number} was not yet shown here. Look at it first.")
            approving.count_approval(core, request)

        def decide() -> None:
            own = Core(core.home, core.clock)
            with closing(own.database):
                approvals.decide_as_shown(own, number, request.fingerprint, approve=approve)

        async def decide_and_answer() -> None:
            # In a thread, since a descendant that asked is told at once.
            await asyncio.to_thread(decide)
            said = f"{'Approved' if approve else 'Denied'} request {number}"
            if transfer := request.transfer:
                said += f": {transfer.amount} to {transfer.payee}"
            paused = approve and core.switch.position is not Control.ACTIVE
            later = " It is carried out once the agent is resumed." if paused else ""
            self._record(event, f"{said}.{later}", f"{'approve' if approve else 'deny'} {number}")
            core.process.nudge()

        await to_its_end(decide_and_answer())

    def _record(self, event: Incoming, reply: str, order: str | None = None) -> None:
        """Answer an order that changed something, and note in the audit log where it came from."""
        with self._core.database.transaction():
            self._core.audit.record("chat", f"{order or word_of(event)}, from {self._link.app}")
            self._link.answer(event, reply)
