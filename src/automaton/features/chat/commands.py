"""Declares `connect` and `disconnect`, and offers a chat at the end of `init`."""

import asyncio
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import typer
from pydantic import TypeAdapter, ValidationError

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import interactive, show, show_error
from automaton.commands.prompts import read_hidden
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Url, is_local
from automaton.core.http import Http
from automaton.core.text import paragraphs, pasted
from automaton.features.chat.channel import Bot, ChatRefusalError, ChatSetupError
from automaton.features.chat.connections import APPS, CODE_SECONDS, ChatConnections
from automaton.features.chat.matrix import Matrix
from automaton.features.chat.telegram import Telegram
from automaton.features.children.public import Descent
from automaton.runtime.hooks import AFTER_INIT

CONNECT = Group("connect", "Talk, approve and stop from Telegram or Matrix.")
_TELEGRAM_URL = "https://api.telegram.org"
_WHERE_FROM = {
    "telegram": "In Telegram, send /newbot to @BotFather, who answers with a token.",
    "matrix": "Make a Matrix account for the agent, and copy its access token.",
}


@dataclass(frozen=True)
class Pairing:
    name: str
    account: str
    """The bot's."""
    code: str
    expires_at: datetime
    link: str | None = None
    room: str | None = None


@command("connect telegram", changes=True)
def connect_telegram(
    core: Core,
    api_url: Annotated[
        str, typer.Option(metavar="URL", help="Another server of the Bot API.")
    ] = _TELEGRAM_URL,
) -> Shown[Pairing]:
    """Connect a bot, and get the code that pairs your account with it.

    Its token comes from TELEGRAM_BOT_TOKEN, or a hidden prompt.

    \b
    Example:
      automaton connect telegram
    """
    from automaton.features.chat.slash import COMMANDS

    bot = _bot(core, "telegram", api_url)
    channel = Telegram(Http(), core.clock, bot)

    async def prepare() -> str:
        name = await _identify(channel)
        await channel.prepare(COMMANDS)
        return name

    name = asyncio.run(prepare())
    code = ChatConnections(core).add("telegram", bot, name)
    link = f"https://t.me/{name}?start={code}"
    how = f"Open {link} and press Start, or send @{name}:\n  /start {code}"
    return _instructions(core, Pairing("telegram", name, code, _expiry(core), link=link), how)


@command("connect matrix", changes=True)
def connect_matrix(
    core: Core,
    homeserver: Annotated[
        str | None,
        typer.Option(
            "--homeserver", "--api-url", metavar="URL", help="That of the agent's account."
        ),
    ] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="ID", help="Your own account, as @you:example.org.")
    ] = None,
) -> Shown[Pairing]:
    """Connect the agent's own Matrix account, which invites you to a room.

    Its token comes from MATRIX_ACCESS_TOKEN, or a hidden prompt.

    \b
    Example:
      automaton connect matrix --homeserver https://matrix.example.org --owner @you:example.org
    """
    homeserver = _given(homeserver, "--homeserver", "The URL of the agent's homeserver")
    invited = _given(owner, "--owner", "Your own account, as @you:example.org").strip()
    if not re.fullmatch(r"@[!-9;-~]+:[!-~]+", invited):
        raise InputError(f"{invited!r} is not a Matrix account. Write it as @you:example.org.")
    bot = _bot(core, "matrix", homeserver)
    channel = Matrix(Http(), core.clock, bot)

    async def prepare() -> tuple[str, str, str]:
        if (name := await _identify(channel)) == invited:
            raise InputError("That token is of your own account. The agent needs one of its own.")
        return name, *await channel.open_room(core.settings.name, invited)

    name, room, cursor = asyncio.run(prepare())
    code = ChatConnections(core).add("matrix", bot, name, owner=invited, room=room, cursor=cursor)
    how = f"As {invited}, accept the invitation from {name}, and send there:\n  !start {code}"
    return _instructions(core, Pairing("matrix", name, code, _expiry(core), room=room), how)


@command("disconnect", changes=True)
def disconnect(
    core: Core,
    name: Annotated[
        Literal["telegram", "matrix"],
        typer.Argument(metavar="NAME", case_sensitive=False, help="telegram or matrix."),
    ],
) -> str:
    """End a chat at once, and forget its token and its paired account.

    \b
    Example:
      automaton disconnect telegram
    """
    connections = ChatConnections(core)
    if not connections.remove(name):
        raise AutomatonError(f"{APPS[name].title} is not connected, so nothing was changed.")
    connections.drop_unused_tokens()
    return f"{APPS[name].title} is disconnected. If its token may have leaked, revoke that too."


@AFTER_INIT
def offer_chat(core: Core) -> None:
    question = "Talk to it from your phone? telegram, matrix or no"
    while (choice := typer.prompt(question, default="no").strip().lower()) not in ("no", "n"):
        chosen = {"telegram": connect_telegram, "matrix": connect_matrix}.get(choice)
        try:
            if chosen:
                return show(chosen.run(core.home).text)
        except AutomatonError as error:
            show_error(str(error))


def _given(value: str | None, option: str, question: str) -> str:
    if value is None and not interactive():
        raise InputError(f"{option} is missing. See `automaton connect matrix --help`.")
    return str(typer.prompt(question, err=True)) if value is None else value


def _bot(core: Core, app: str, typed_url: str) -> Bot:
    if Descent.of(core):
        raise AutomatonError(
            "A child has no chat of its own. Connect the root, which speaks for it."
        )
    try:
        url = TypeAdapter(Url).validate_python(typed_url)
    except ValidationError:
        raise InputError(
            "Give the server as a URL with no login, starting with https://."
        ) from None
    if url.startswith("http:") and not is_local(url):
        raise InputError("Over http:// anyone on the way could read the token. Use https://.")
    variable = APPS[app].token_variable
    if not (token := core.home.secret(variable)):
        if not interactive():
            raise InputError(f"{_WHERE_FROM[app]} Put it in {variable}, or use a terminal.")
        show_error(_WHERE_FROM[app])
        token = read_hidden("Token (not shown)", 0)
    # It goes into a path or a header.
    if not re.fullmatch(r"[\w:.~+=-]{6,4096}", token := pasted(token), re.ASCII):
        raise InputError(f"That is not a token. {_WHERE_FROM[app]}")
    return Bot(url, token)


async def _identify(channel: Telegram | Matrix) -> str:
    try:
        return await channel.identify()
    except (ChatSetupError, ChatRefusalError) as error:
        raise AutomatonError(f"{error} Copy the token again. Nothing was changed.") from None
    except AutomatonError as error:
        raise AutomatonError(f"{error} Check the server's URL. Nothing was changed.") from None


def _expiry(core: Core) -> datetime:
    return utc(core.clock.now() + CODE_SECONDS)


def _instructions(core: Core, pairing: Pairing, how: str) -> Shown[Pairing]:
    terms = "The code works once, for an hour. Whoever sends it first is taken for you."
    if not core.process.running:
        terms += " The agent answers once it runs."
    return Shown(pairing, paragraphs(how, terms))
