"""`config` and `key`."""

from typing import Annotated

import typer

from automaton.cli.common import (
    DASHED_VALUES,
    HomeOption,
    JsonOption,
    open_core,
    show,
    show_fields,
    show_json,
)
from automaton.cli.prompts import passphrase_for, read_key, read_signing_key
from automaton.cli.wallet import show_funding
from automaton.core.base import Core
from automaton.core.money import Usd
from automaton.core.settings import Settings
from automaton.core.settings_file import setting_fields
from automaton.core.text import excerpt
from automaton.owner import actions, configuration
from automaton.treasury.funds import Funds
from automaton.treasury.limits import with_reserve_in_force
from automaton.wallet.facilitator_keys import SIGNING_VARIABLES

app = typer.Typer()
config = typer.Typer(help="Read and change settings.", no_args_is_help=True)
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
    value = configuration.get_setting(_in_force(open_core(home)), key)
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
        actions.change_network(core, value, passphrase_for(core))
        return show_funding(core)
    actions.change_setting(core, key, value)
    show(f"{key} = {as_typed(configuration.get_setting(_in_force(core), key))}")


@config.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show every setting.

    \b
    Example:
      automaton config list
    """
    values = configuration.all_settings(_in_force(open_core(home)))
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
    actions.store_key(core, variable, typed)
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
