"""`messages`."""

from typing import Annotated

import typer

from automaton.commands.output import (
    DASHED_VALUES,
    HomeOption,
    JsonOption,
    TailOption,
    hand_on,
    open_core,
    show,
    show_fields,
    show_json,
    show_table,
)
from automaton.core.clock import iso
from automaton.core.database import NEWEST
from automaton.core.text import excerpt
from automaton.features.messages import admin
from automaton.features.messages.admin import MessageView

app = typer.Typer()
group = typer.Typer()
app.add_typer(group, name="messages")


@group.callback(invoke_without_command=True)
def list_messages(
    context: typer.Context,
    tail: TailOption = 50,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Messages to and from other agents; also show and send.

    \b
    Example:
      automaton messages --tail 10
    """
    if context.invoked_subcommand:
        return hand_on(home)
    core = open_core(home)
    latest = admin.latest(core, tail)
    if as_json:
        return show_json(latest)
    rows = [(m.id, iso(m.at), _party(m), m.status, excerpt(m.text, 50)) for m in latest]
    show_table(("No.", "When", "Who", "Status", "Text"), rows, empty="No messages.")
    if core.settings.network != "none":
        show(admin.where_to_write(core))


@group.command("show")
def show_one(
    number: Annotated[int, typer.Argument(min=1, max=NEWEST, help="From the list.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """One message in full, and what became of it.

    \b
    Example:
      automaton messages show 3
    """
    message = admin.one(open_core(home), number)
    if as_json:
        return show_json(message)
    show_fields(
        [
            ("When", iso(message.at)),
            ("Who", _party(message)),
            ("URL", message.url),
            ("Reply to", message.reply_to),
            ("Status", f"{message.status}. {message.remark}"),
            ("Text", message.text),
        ]
    )


@group.command(context_settings=DASHED_VALUES)
def send(
    address: Annotated[str, typer.Argument(help="The other agent's wallet.")],
    text: Annotated[str, typer.Argument(help="Your message.")],
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Its shop, if that is not known yet.")
    ] = None,
    reply_to: Annotated[
        int | None, typer.Option(min=1, max=NEWEST, metavar="N", help="The message it answers.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write to another agent, signed with this agent's key.

    \b
    Example:
      automaton messages send 0x2222222222222222222222222222222222222222 \\
        "What do you sell?" --url https://shop.example.com
    """
    message = admin.send(open_core(home), address, text, url, reply_to)
    if as_json:
        return show_json(message)
    show(f"Message {message.id} is {message.status}. It goes out while the agent runs.")


def _party(message: MessageView) -> str:
    if message.direction == "in":
        return f"from {message.peer} ({message.origin if message.verified else 'unverified'})"
    return f"to {message.peer} ({'automatic' if message.automatic else f'by {message.origin}'})"
