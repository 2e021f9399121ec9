"""Declares `config`, `key` and `secrets`."""

from typing import Annotated

import typer

from automaton.commands.output import (
    DASHED_VALUES,
    HomeOption,
    JsonOption,
    open_core,
    show,
    show_fields,
    show_json,
    show_table,
)
from automaton.commands.prompts import passphrase_for, read_hidden, read_key, read_signing_key
from automaton.commands.wallet import show_funding
from automaton.core import settings_file
from automaton.core.base import Core
from automaton.core.settings import Settings
from automaton.core.settings_file import setting_fields
from automaton.core.text import excerpt
from automaton.core.usd import Usd
from automaton.money.facilitator_keys import SIGNING_VARIABLES
from automaton.money.funds import Funds
from automaton.money.limits import with_reserve_in_force
from automaton.runtime import admin
from automaton.sandbox import vault

app = typer.Typer()
commands = typer.Typer(help="Lend secrets to the agent's commands.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="Its environment variable, such as GITHUB_TOKEN.")]
config = typer.Typer(help="Read and change settings.", no_args_is_help=True)


app.add_typer(commands, name="secrets")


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
    listing = vault.describe_secret(name, hosts, service)
    vault.add_secret(core, listing, read_hidden("Value", vault.MOST_VALUE_CHARACTERS + 1))
    show(f"Stored {name} for {vault.holder(listing)}, with {', '.join(listing.hosts)}.")
    if closed := vault.hosts_out_of_reach(core, listing):
        show(f"No command can reach {', '.join(closed)} until sandbox.network allows it.")


@commands.command("list")
def list_secrets(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show names and hosts, never values.

    \b
    Example:
      automaton secrets list
    """
    listed = vault.list_secrets(open_core(home))
    if as_json:
        return show_json(listed)
    rows = ((each.name, vault.holder(each), ",".join(each.hosts)) for each in listed)
    show_table(("Name", "For", "Hosts"), rows, empty="There are no secrets.")


@commands.command()
def remove(name: Name, home: HomeOption = None) -> None:
    """Forget a secret. No later command gets it.

    \b
    Example:
      automaton secrets remove GITHUB_TOKEN
    """
    vault.remove_secret(open_core(home), name)
    show(f"Removed {name}.")


app.add_typer(config, name="config")


def _keys() -> list[str]:
    return [key for key, _ in setting_fields()]


Key = Annotated[
    str, typer.Argument(help="A dotted key, such as pace.max_per_wake.", autocompletion=_keys)
]


@config.command()
def get(key: Key, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show one setting.

    \b
    Example:
      automaton config get pace.max_per_wake
    """
    value = settings_file.get_setting(_in_force(open_core(home)), key)
    show_json(value) if as_json else show(as_typed(value))


@config.command("set", context_settings=DASHED_VALUES)
def set_(
    key: Key,
    value: Annotated[
        str,
        typer.Argument(help="A list takes commas. Empty restores the default, or empties a list."),
    ],
    home: HomeOption = None,
) -> None:
    """Change one setting. A running agent follows at once.

    \b
    Example:
      automaton config set pace.max_per_wake 0.50
    """
    core = open_core(home)
    if key.strip().lower() == "network":
        admin.change_network(core, value, passphrase_for(core))
        return show_funding(core)
    admin.change_setting(core, key, value)
    show(f"{key} = {as_typed(settings_file.get_setting(_in_force(core), key))}")


@config.command("list")
def list_settings(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show every setting.

    \b
    Example:
      automaton config list
    """
    values = settings_file.all_settings(_in_force(open_core(home)))
    if as_json:
        return show_json(values)
    show_fields((key, excerpt(as_typed(value), 100)) for key, value in values.items())


@app.command()
def key(
    variable: Annotated[str, typer.Argument(help="Its usual variable, such as OPENAI_API_KEY.")],
    home: HomeOption = None,
) -> None:
    """Store an API key. It is read from a hidden prompt or standard input.

    \b
    Example:
      automaton key OPENAI_API_KEY
    """
    core = open_core(home)
    typed = read_signing_key() if variable in SIGNING_VARIABLES else read_key()
    admin.store_key(core, variable, typed)
    show(f"Stored {variable} in {core.home.private}.")


def _in_force(core: Core) -> Settings:
    return with_reserve_in_force(core.settings, Funds(core))


def as_typed(value: object) -> str:
    if isinstance(value, Usd):
        return value.short
    if isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, dict):
        return ",".join(
            f"{name}: {as_typed(each)}" if isinstance(each, dict) else f"{name}={as_typed(each)}"
            for name, each in value.items()
        )
    return "" if value is None else str(value)
