"""Declares `web`, which loads the server only when it runs, and the dashboard's own buttons."""

import asyncio
import signal
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from automaton.agent import jobs, talk
from automaton.commands.declare import command
from automaton.commands.output import interactive, show, to_json
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.web.page import Id
from automaton.web.unread import Feed


@command("web")
def web(
    home: Home,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="On 127.0.0.1; 0 picks a free one.")
    ] = 8403,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    as_json: bool = False,
) -> None:
    """Watch and steer the agent in a browser, until Ctrl-C.

    \b
    Example:
      automaton web --port 8500
    """
    browser = interactive() and not (no_browser or as_json)
    asyncio.run(_serve(home, port, browser=browser, as_json=as_json))


@command("mark-read", button=["feed", "up_to"], on_command_line=False)
def mark_read(core: Core, feed: Feed, up_to: Id) -> None:
    feed.mark_read(core, up_to)


@command("hand-in", button=["files"], on_command_line=False)
def hand_in(core: Core, files: list[Path]) -> str:
    """Put files in the workspace with no message, so that they cost no thinking."""
    names = ", ".join(talk.hand_in(core.home, files))
    core.audit.record("owner", f"handed in {names}")
    return f"In its workspace: {names}. Tell it in Chat what to do."


@command("cancel", button=["id"], on_command_line=False)
def cancel_as_shown(core: Core, id: Id) -> str:
    """Cancel a job, but not the one that has begun since the page showed it."""
    if not (job := jobs.named(core, id)).is_open:
        raise AutomatonError(f"Job {id} is {job.state} already, so nothing was cancelled.")
    return jobs.cancel(core.home)


async def _serve(home: Home, port: int, *, browser: bool, as_json: bool) -> None:
    from automaton.web.server import dashboard

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with dashboard(home, port) as auth:
        if as_json:
            print(to_json({"url": auth.link, "token": auth.token, "origin": auth.origin}))
        else:
            show(f"The dashboard is at {auth.link}")
            show("Keep that link to yourself: it can approve payments. Ctrl-C ends it.")
        sys.stdout.flush()
        if browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[auth.one_time_link], daemon=True).start()
        await stop.wait()
