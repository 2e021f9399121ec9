"""Declares `say`, `chat`, `jobs` and `cancel`."""

import select
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from automaton.agent import jobs, talk
from automaton.agent.draft import ReplyDraft
from automaton.agent.journal import Journal
from automaton.agent.log_format import describe_turn
from automaton.commands.declare import Shown, command
from automaton.commands.output import (
    TailOption,
    fields,
    interactive,
    show,
    show_error,
    table,
)
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.notices import Notice, NoticeKind
from automaton.core.text import excerpt, printable, storable
from automaton.core.usd import ZERO, Usd

_NO_WORDS = "The agent read it, and went to sleep without a reply. See `automaton logs`."


class Typewriter:
    """Prints a reply while it is being written, and does not print it again once it is saved."""

    def __init__(self, label: Callable[[NoticeKind], str] | None = None) -> None:
        """Start each text with its `label`, if there is one, and indent its further lines."""
        self._label = label
        self._draft_id: str | None = None
        self._typed = ""
        """Of the draft whose line is still open."""
        self._finished: list[str] = []
        """Texts that were typed as drafts, and whose notices may still come."""

    def take(self, event: ReplyDraft | Notice) -> None:
        if isinstance(event, ReplyDraft):
            self._continue(event)
        elif event.text in self._finished:
            self._finished.remove(event.text)
        else:
            if self._typed and not event.text.startswith(self._typed):
                self.end_line()
            self._type(event.text, event.kind)
            self.end_line()

    def end_line(self, remark: str = "") -> None:
        if self._typed:
            print(remark, flush=True)
        self._typed = ""

    def _continue(self, draft: ReplyDraft) -> None:
        if draft.id == self._draft_id and not self._typed:
            return None  # It was typed to its end.
        if draft.id != self._draft_id or not draft.text.startswith(self._typed):
            self.end_line()
        self._draft_id = draft.id
        if draft.abandoned:
            return self.end_line(" [broken off]")
        self._type(draft.text, NoticeKind.MESSAGE)
        if draft.finished:
            self._finished.append(draft.text)
            self.end_line()

    def _type(self, text: str, kind: NoticeKind) -> None:
        new = text[len(self._typed) :]
        if self._label:
            new = ("" if self._typed else self._label(kind)) + new.replace("\n", "\n  ")
        sys.stdout.write(printable(storable(new)))
        sys.stdout.flush()
        self._typed = text


@command("say", dashed=True, button=["text", "files", "budget", "new"], on_page="")
def say(
    core: Core,
    text: Annotated[str, typer.Argument(help="Your message.")],
    files: Annotated[
        list[Path] | None,
        typer.Option("--file", metavar="PATH", help="Hand in a file; repeat it for more."),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="USD", help="The most that the job may cost from now on."),
    ] = None,
    no_hurry: Annotated[
        bool, typer.Option("--no-hurry", help="Let it think at half price, and more slowly.")
    ] = False,
    new: Annotated[bool, typer.Option("--new", help="Start a fresh conversation.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Print the reply as it is written.")] = False,
    as_json: bool = False,
) -> Shown[object] | None:
    """Give the agent a job, or add to the one it has.

    \b
    Example:
      automaton say "Sum this by month." --file sales.csv --budget 0.50 --wait
    """
    cap = None if budget is None else Usd.parse_positive(budget)
    posted = talk.say(core, text, files=files or (), budget=cap, hurry=not no_hurry, new=new)
    if not wait:
        reason = talk.why_no_reply(core)
        receipt = {"id": posted.message, "job": posted.job, "waiting_because": reason}
        return Shown(receipt, f"Your message is kept. {reason}" if reason else "Sent.")
    events = talk.follow(core, posted)
    if as_json:
        replies = [event.text for event in events if isinstance(event, Notice) and event.wake]
        return Shown({"reply": "\n\n".join(replies), "job": posted.job}, "")
    if not _type_out(events, Typewriter()):
        show_error(_NO_WORDS)
    return None


@command("chat")
def chat(core: Core) -> None:
    """Talk with the running agent, a line at a time. Ctrl-D leaves.

    On a terminal you can type while it works. /cancel ends the job, and /new TEXT starts a fresh
    conversation.

    \b
    Example:
      automaton chat
    """
    name, typing = core.settings.name, interactive()
    if typing:
        import readline  # noqa: F401  Gives `input` line editing and history.

        show(talk.why_no_reply(core) or f"You are talking to {name}. Ctrl-D leaves.")
    typewriter = Typewriter(lambda kind: f"{name if kind is NoticeKind.MESSAGE else kind}> ")
    unanswered = False
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            line = input("you> " if typing else "")
            try:
                if (posted := _handle_line(core, line)) is None:
                    continue
                events = _follow_and_listen(core, posted) if typing else talk.follow(core, posted)
                if not _type_out(events, typewriter):
                    show(_NO_WORDS)
            except AutomatonError as error:
                show_error(str(error))
                unanswered = True
    if typing:
        show()  # Or the shell's prompt would follow ours on its line.
    elif unanswered:
        sys.exit(1)


@command("jobs")
def list_jobs(
    core: Core,
    number: Annotated[
        int | None,
        typer.Argument(metavar="[ID]", min=0, max=10**15, help="Show one, with its turns."),
    ] = None,
    tail: TailOption = 20,
) -> Shown[list[jobs.JobReport]]:
    """Your jobs, with their states and costs.

    \b
    Example:
      automaton jobs
    """
    if number is None:
        found = jobs.latest(core, tail)
        rows = [
            (j.id, core.zone.second(j.started_at), j.state, j.cost, excerpt(j.request, 60))
            for j in found
        ]
        headings = ("Job", "Started", "State", "Cost", "Request")
        return Shown(found, table(headings, rows, empty="None yet."))
    job = jobs.named(core, number)
    turns = Journal(core.database, core.clock).turns_of(job.id)
    unanswered = job.thinking - sum((turn.cost for turn in turns), ZERO)
    details = fields(
        [
            ("Request", job.request),
            ("Started", core.zone.second(job.started_at)),
            ("State", job.state),
            ("Cost", f"{job.cost} of a budget of {job.budget}"),
            ("  Thinking", job.thinking if job.purchases or job.searches else None),
            ("  Calls with no answer", unanswered or None),
            ("  Searches", job.searches or None),
            ("  Purchases", job.purchases or None),
            ("Turns", "\n".join(map(describe_turn, turns)) or None),
        ]
    )
    return Shown([job], details)


@command("cancel")
def cancel(home: Home) -> str:
    """End the running job at once. The agent stays active.

    \b
    Example:
      automaton cancel
    """
    return jobs.cancel(home)


def _type_out(events: Iterable[ReplyDraft | Notice], typewriter: Typewriter) -> bool:
    """Print the events as they come, and say whether there was a reply."""
    replied = False
    try:
        for event in events:
            if isinstance(event, Notice) and not event.wake:
                typewriter.end_line()
                show_error(event.text)
                continue
            typewriter.take(event)
            replied |= isinstance(event, Notice)
    finally:
        typewriter.end_line()
    return replied


def _handle_line(core: Core, line: str) -> talk.Posted | None:
    """Carry out a line of a chat. Returns the message, if the line was one."""
    word, _, rest = line.strip().partition(" ")
    if word == "/cancel":
        show(jobs.cancel(core.home))
    elif word == "/new" and not rest.strip():
        show("Write the first message of the new conversation after /new.")
    elif word:
        return talk.say(core, rest, new=True) if word == "/new" else talk.say(core, line)
    return None


def _follow_and_listen(core: Core, posted: talk.Posted) -> Iterator[ReplyDraft | Notice]:
    """Follow the work to its end, and send each line that is typed meanwhile."""
    sent = [posted]

    def listen(seconds: float) -> None:
        if select.select([sys.stdin], [], [], seconds)[0]:
            if not (line := sys.stdin.readline()):
                raise EOFError
            sent.extend(filter(None, [_handle_line(core, line)]))

    heard = posted.newest_notice
    # A line that came too late for one wake starts the next.
    for each in sent:
        for event in talk.follow(
            core, replace(each, newest_notice=heard, interrupts=False), listen
        ):
            heard = event.id if isinstance(event, Notice) else heard
            yield event
