"""`secrets`."""

from typing import Annotated

import typer

from automaton.cli.common import (
    HomeOption,
    JsonOption,
    open_core,
    show,
    show_json,
    show_table,
)
from automaton.cli.prompts import read_hidden
from automaton.owner import secrets

app = typer.Typer()
commands = typer.Typer(help="Lend secrets to the agent's commands.", no_args_is_help=True)
app.add_typer(commands, name="secrets")
Name = Annotated[str, typer.Argument(help="Its environment variable, such as GITHUB_TOKEN.")]


@commands.command()
def add(
    name: Name,
    hosts: Annotated[
        str, typer.Option(help="All that a command with this secret can reach; takes commas.")
    ],
    service: Annotated[
        str | None, typer.Option(help="Give it to this service's command, and not to the agent.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Store a secret, read from a hidden prompt or standard input.

    \b
    Example:
      automaton secrets add GITHUB_TOKEN --hosts github.com,api.github.com
    """
    core = open_core(home)
    listing = secrets.describe_secret(name, hosts, service)
    secrets.add_secret(core, listing, read_hidden("Value", secrets.MOST_VALUE_CHARACTERS + 1))
    show(f"Stored {name} for {secrets.holder(listing)}, with {', '.join(listing.hosts)}.")
    if closed := secrets.hosts_out_of_reach(core, listing):
        show(f"No command can reach {', '.join(closed)} until sandbox.network allows it.")


@commands.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show names and hosts, never values.

    \b
    Example:
      automaton secrets list
    """
    listed = secrets.list_secrets(open_core(home))
    if as_json:
        return show_json(listed)
    rows = ((each.name, secrets.holder(each), ",".join(each.hosts)) for each in listed)
    show_table(("Name", "For", "Hosts"), rows, empty="There are no secrets.")


@commands.command()
def remove(name: Name, home: HomeOption = None) -> None:
    """Forget a secret. No later command gets it.

    \b
    Example:
      automaton secrets remove GITHUB_TOKEN
    """
    secrets.remove_secret(open_core(home), name)
    show(f"Removed {name}.")
