"""`say`, `chat`, `jobs` and `cancel`."""

import select
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from automaton.agent import jobs as agent_jobs
from automaton.agent import talk
from automaton.agent.draft import ReplyDraft
from automaton.agent.journal import Journal
from automaton.agent.log_format import describe_turn
from automaton.commands.output import (
    DASHED_VALUES,
    HomeOption,
    JsonOption,
    TailOption,
    interactive,
    open_core,
    show,
    show_error,
    show_fields,
    show_json,
    show_table,
)
from automaton.core.base import Core
from automaton.core.clock import iso
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.notices import Notice, NoticeKind
from automaton.core.text import excerpt, printable, storable
from automaton.core.usd import ZERO, Usd

app = typer.Typer()
_NO_WORDS = "The agent read it, and went to sleep without a reply. See `automaton logs`."


class Typewriter:
    def __init__(self, label: Callable[[NoticeKind], str] | None = None) -> None:
        """With a `label`, each text gets one, and its further lines are indented."""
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


@app.command(context_settings=DASHED_VALUES)
def say(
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
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give the agent a job, or add to the one it has.

    \b
    Example:
      automaton say "Sum this by month." --file sales.csv --budget 0.50 --wait
    """
    core, cap = open_core(home), None if budget is None else Usd.parse_positive(budget)
    posted = talk.say(core, text, files=files or (), budget=cap, hurry=not no_hurry, new=new)
    if not wait:
        reason = talk.why_no_reply(core)
        if as_json:
            return show_json({"id": posted.message, "job": posted.job, "waiting_because": reason})
        return show(f"Your message is kept. {reason}" if reason else "Sent.")
    events = talk.follow(core, posted)
    if as_json:
        replies = [event.text for event in events if isinstance(event, Notice) and event.wake]
        show_json({"reply": "\n\n".join(replies), "job": posted.job})
    elif not _type_out(events, Typewriter()):
        show_error(_NO_WORDS)


@app.command()
def chat(home: HomeOption = None) -> None:
    """Talk with the running agent, a line at a time. Ctrl-D leaves.

    On a terminal you can type while it works. /cancel ends the job, and /new TEXT starts a fresh
    conversation.

    \b
    Example:
      automaton chat
    """
    core = open_core(home)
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
                if (posted := _obey(core, line)) is None:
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


@app.command()
def jobs(
    number: Annotated[
        int | None,
        typer.Argument(metavar="[ID]", min=0, max=10**15, help="Show one, with its turns."),
    ] = None,
    tail: TailOption = 20,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Your jobs, with their states and costs.

    \b
    Example:
      automaton jobs
    """
    core = open_core(home)
    found = agent_jobs.latest(core, tail) if number is None else [agent_jobs.named(core, number)]
    if as_json:
        return show_json(found)
    if number is None:
        rows = [(j.id, iso(j.started_at), j.state, j.cost, excerpt(j.request, 60)) for j in found]
        return show_table(("Job", "Started", "State", "Cost", "Request"), rows, empty="None yet.")
    [job] = found
    turns = Journal(core.database, core.clock).turns_of(job.id)
    unanswered = job.thinking - sum((turn.cost for turn in turns), ZERO)
    show_fields(
        [
            ("Request", job.request),
            ("Started", iso(job.started_at)),
            ("State", job.state),
            ("Cost", f"{job.cost} of a budget of {job.budget}"),
            ("  Thinking", job.thinking if job.purchases else None),
            ("  Calls with no answer", unanswered or None),
            ("  Purchases", job.purchases or None),
            ("Turns", "\n".join(map(describe_turn, turns)) or None),
        ]
    )


@app.command()
def cancel(home: HomeOption = None) -> None:
    """End the running job at once. The agent stays active.

    \b
    Example:
      automaton cancel
    """
    show(agent_jobs.cancel(Home.at(home)))


def _type_out(events: Iterable[ReplyDraft | Notice], typewriter: Typewriter) -> bool:
    """Says whether there was a reply."""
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


def _obey(core: Core, line: str) -> talk.Posted | None:
    """Carry out a line of a chat. Returns the message, if the line was one."""
    command, _, rest = line.strip().partition(" ")
    if command == "/cancel":
        show(agent_jobs.cancel(core.home))
    elif command == "/new" and not rest.strip():
        show("Write the first message of the new conversation after /new.")
    elif command:
        return talk.say(core, rest, new=True) if command == "/new" else talk.say(core, line)
    return None


def _follow_and_listen(core: Core, posted: talk.Posted) -> Iterator[ReplyDraft | Notice]:
    """Follow the work to its end, and send each line that is typed meanwhile."""
    sent = [posted]

    def listen(seconds: float) -> None:
        if select.select([sys.stdin], [], [], seconds)[0]:
            if not (line := sys.stdin.readline()):
                raise EOFError
            sent.extend(filter(None, [_obey(core, line)]))

    heard = posted.newest_notice
    # A line that came too late for one wake starts the next.
    for each in sent:
        for event in talk.follow(
            core, replace(each, newest_notice=heard, interrupts=False), listen
        ):
            heard = event.id if isinstance(event, Notice) else heard
            yield event
