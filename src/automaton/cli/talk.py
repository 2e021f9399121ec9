"""`say` and `chat`."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from automaton.cli.common import (
    DASHED_VALUES,
    HomeOption,
    JsonOption,
    indented,
    interactive,
    open_core,
    show,
    show_error,
    show_json,
)
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.owner import talk

app = typer.Typer()
_NO_WORDS = "The agent read it, and went to sleep without a reply. See `automaton logs`."


@app.command(context_settings=DASHED_VALUES)
def say(
    text: Annotated[str, typer.Argument(help="Your message.")],
    wait: Annotated[bool, typer.Option("--wait", help="Print the reply.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write to the agent as its owner.

    \b
    Example:
      automaton say "What are you working on?" --wait
    """
    core = open_core(home)
    if not wait:
        message_id, reason = talk.say(core, text), talk.why_no_reply(core)
        if as_json:
            return show_json({"id": message_id, "waiting_because": reason})
        return show(f"Your message is kept. {reason}" if reason else "Sent.")
    replies = []
    for notice in talk.ask(core, text):
        replies.append(notice.text)
        if not as_json:
            show(notice.text)
    if as_json:
        show_json({"reply": "\n\n".join(replies)})
    elif not replies:
        show_error(_NO_WORDS)


@app.command()
def chat(home: HomeOption = None) -> None:
    """Talk with the running agent, a line at a time. Ctrl-D leaves.

    \b
    Example:
      automaton chat
    """
    core = open_core(home)
    name, typing = core.settings.name, interactive()
    if typing:
        import readline  # noqa: F401  Gives `input` line editing and history.

        show(talk.why_no_reply(core) or f"You are talking to {name}. Ctrl-D leaves.")
    unanswered = False
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if not (line := input("you> " if typing else "")).strip():
                continue
            try:
                replies = 0
                for replies, notice in enumerate(talk.ask(core, line), 1):  # noqa: B007
                    speaker = name if notice.kind is NoticeKind.MESSAGE else notice.kind
                    show(indented(f"{speaker}> {notice.text}"))
                if not replies:
                    show(_NO_WORDS)
            except AutomatonError as error:
                show_error(str(error))
                unanswered = True
    if typing:
        show()  # Or the shell's prompt would follow ours on its line.
    elif unanswered:
        sys.exit(1)
