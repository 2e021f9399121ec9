"""Declares `config`, `key` and `secrets`."""

from typing import Annotated

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import (
    fields,
    show,
    show_json,
    table,
)
from automaton.commands.prompts import passphrase_for, read_hidden, read_key, read_signing_key
from automaton.commands.wallet import funding_advice
from automaton.core import settings_file
from automaton.core.base import Core
from automaton.core.settings import Settings
from automaton.core.settings_file import setting_fields
from automaton.core.text import excerpt
from automaton.core.usd import Usd
from automaton.money.facilitator_keys import SIGNING_VARIABLES
from automaton.money.funds import Funds
from automaton.money.limits import with_reserve_in_force
from automaton.runtime import admin, views
from automaton.sandbox import vault

CONFIG = Group("config", "Read and change settings.")
SECRETS = Group("secrets", "Lend secrets to the agent's commands.")


def _keys() -> list[str]:
    return [key for key, _ in setting_fields()]


Key = Annotated[
    str, typer.Argument(help="A dotted key, such as pace.max_per_wake.", autocompletion=_keys)
]
Name = Annotated[str, typer.Argument(help="Its environment variable, such as GITHUB_TOKEN.")]


@command("secrets add")
def add_secret(
    core: Core,
    name: Name,
    hosts: Annotated[
        str, typer.Option(help="All that a command with this secret can reach; takes commas.")
    ],
    service: Annotated[
        str | None, typer.Option(help="Give it to this service's command, and not to the agent.")
    ] = None,
) -> str:
    """Store a secret, read from a hidden prompt or standard input.

    \b
    Example:
      automaton secrets add GITHUB_TOKEN --hosts github.com,api.github.com
    """
    listing = vault.describe_secret(name, hosts, service)
    vault.add_secret(core, listing, read_hidden("Value", vault.MOST_VALUE_CHARACTERS + 1))
    said = f"Stored {name} for {vault.holder(listing)}, with {', '.join(listing.hosts)}."
    if closed := vault.hosts_out_of_reach(core, listing):
        said += f"\nNo command can reach {', '.join(closed)} until sandbox.network allows it."
    return said


@command("secrets list")
def list_secrets(core: Core) -> Shown[list[vault.SecretListing]]:
    """Show names and hosts, never values.

    \b
    Example:
      automaton secrets list
    """
    listed = vault.list_secrets(core)
    rows = ((each.name, vault.holder(each), ",".join(each.hosts)) for each in listed)
    return Shown(listed, table(("Name", "For", "Hosts"), rows, empty="There are no secrets."))


@command("secrets remove")
def remove_secret(core: Core, name: Name) -> str:
    """Forget a secret. No later command gets it.

    \b
    Example:
      automaton secrets remove GITHUB_TOKEN
    """
    vault.remove_secret(core, name)
    return f"Removed {name}."


@command("config get")
def get_setting(core: Core, key: Key, as_json: bool = False) -> None:
    """Show one setting.

    \b
    Example:
      automaton config get pace.max_per_wake
    """
    value = settings_file.get_setting(_in_force(core), key)
    # Printed here, since an empty value must still make a line.
    show_json(value) if as_json else show(as_typed(value))


@command("config set", dashed=True)
def set_setting(
    core: Core,
    key: Key,
    value: Annotated[
        str,
        typer.Argument(help="A list takes commas. Empty restores the default, or empties a list."),
    ],
) -> str:
    """Change one setting. A running agent follows at once.

    \b
    Example:
      automaton config set pace.max_per_wake 0.50
    """
    if key.strip().lower() == "network":
        admin.change_network(core, value, passphrase_for(core))
        return funding_advice(views.funding(core))
    moved = admin.change_setting(core, key, value)
    said = f"{key} = {as_typed(settings_file.get_setting(_in_force(core), key))}"
    return f"{said}\n{moved}" if moved else said


@command("config list")
def list_settings(core: Core) -> Shown[object]:
    """Show every setting.

    \b
    Example:
      automaton config list
    """
    values = settings_file.all_settings(_in_force(core))
    return Shown(values, fields((key, excerpt(as_typed(v), 100)) for key, v in values.items()))


@command("key")
def store_key(
    core: Core,
    variable: Annotated[str, typer.Argument(help="Its usual variable, such as OPENAI_API_KEY.")],
) -> str:
    """Store an API key. It is read from a hidden prompt or standard input.

    \b
    Example:
      automaton key OPENAI_API_KEY
    """
    typed = read_signing_key() if variable in SIGNING_VARIABLES else read_key()
    admin.store_key(core, variable, typed)
    stored = f"Stored {variable} in {core.home.private}."
    if core.home.secret(variable) == core.home.stored_secret(variable):
        return stored
    return (
        f"{stored}\nThis shell has another {variable}, which is used instead. Run "
        f"`unset {variable}`, and restart an agent that was started with it."
    )


def _in_force(core: Core) -> Settings:
    return with_reserve_in_force(core.settings, Funds(core))


def as_typed(value: object) -> str:
    """Write a setting's value as the owner would type it."""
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
