"""`notify`. Its commands import their work when they run, so that others start as fast as ever."""

from typing import Annotated

import typer

from automaton.cli.common import HomeOption, JsonOption, open_core, show, show_json, show_table
from automaton.cli.prompts import read_hidden
from automaton.core.errors import AutomatonError

app = typer.Typer()
commands = typer.Typer(help="Send notices to your phone, chat or mail.", no_args_is_help=True)
app.add_typer(commands, name="notify")
_NONE = "There are no channels. Add one with `automaton notify add`."


@commands.command()
def add(
    url: Annotated[
        str | None, typer.Argument(help="An Apprise URL; else a hidden prompt or standard input.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="N", help="Else the URL's scheme.")] = None,
    kinds: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Kinds of notice, or all; else all but `message`."),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Add a channel, which gets the notices from now on.

    \b
    Example:
      automaton notify add ntfy://my-secret-topic --name phone
      automaton notify add --kinds approval,death < url.txt
    """
    from automaton.owner import channels

    core, wanted = open_core(home), None if kinds is None else channels.parse_kinds(kinds)
    if url is None:
        url = read_hidden("URL (not shown)", 2 * channels.MOST_URL_CHARACTERS)
    added = channels.add_channel(core, url, name, wanted)
    show(f"Added {added.name} ({added.service}). Try it: `automaton notify test {added.name}`.")


@commands.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show the channels and how they fare, never their URLs.

    \b
    Example:
      automaton notify list
    """
    from automaton.owner.channels import USUAL_KINDS, view_channels

    listed = view_channels(open_core(home))
    if as_json:
        return show_json(listed)
    rows = [
        (
            c.name,
            c.url,
            "usual" if c.kinds == USUAL_KINDS else ",".join(c.kinds),
            c.waiting,
            c.problem or "",
        )
        for c in listed
    ]
    show_table(("Name", "URL", "Kinds", "Waiting", "Problem"), rows, empty=_NONE)


@commands.command()
def remove(
    name: Annotated[str, typer.Argument(help="From `automaton notify list`.")],
    home: HomeOption = None,
) -> None:
    """Forget a channel, and what waits for it.

    \b
    Example:
      automaton notify remove phone
    """
    from automaton.owner.channels import remove_channel

    remove_channel(open_core(home), name)
    show(f"Removed {name}.")


@commands.command()
def test(
    name: Annotated[str | None, typer.Argument(help="One channel; else all.")] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a test notification now.

    \b
    Example:
      automaton notify test phone
    """
    from automaton.owner.channels import ChannelFile, find_channel
    from automaton.owner.courier import deliver
    from automaton.owner.letters import trial_letter

    core = open_core(home)
    chosen = ChannelFile(core.home).read() if name is None else [find_channel(core, name)]
    if not chosen:
        raise AutomatonError(_NONE)
    problems = {channel.name: deliver(channel.url, trial_letter(core)) for channel in chosen}
    if as_json:
        show_json([{"name": n, "delivered": not p, "problem": p} for n, p in problems.items()])
    else:
        show("\n".join(f"{each}: {problem or 'delivered'}" for each, problem in problems.items()))
    if failed := [each for each, problem in problems.items() if problem]:
        raise AutomatonError(f"Nothing reached {', '.join(failed)}. Check the URL and the service.")
