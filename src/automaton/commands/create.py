"""Declares `init`, which asks on a terminal for whatever its options leave out."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import (
    YesOption,
    interactive,
    show,
    show_error,
)
from automaton.commands.prompts import passphrase_to_encrypt
from automaton.commands.wallet import export_key, funding_advice
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError, explain
from automaton.core.fields import model_name
from automaton.core.home import Home, read_owners_file
from automaton.core.settings import MOST_GENESIS_CHARACTERS
from automaton.core.usd import Usd
from automaton.core.zones import host_zone, zone_name
from automaton.models.selection import Model
from automaton.runtime import views
from automaton.runtime.hooks import AFTER_INIT


@command("init")
def init(
    folder: Home,
    name: Annotated[str | None, typer.Option(metavar="N", help="The agent's name.")] = None,
    genesis: Annotated[str | None, typer.Option(metavar="TEXT", help="Its purpose or job.")] = None,
    genesis_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the genesis from a file.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="M", help="provider:name, such as openai:gpt-5.2.")
    ] = None,
    cheap_model: Annotated[
        str | None, typer.Option(metavar="M", help="The model from $0.50 down.")
    ] = None,
    cheapest_model: Annotated[
        str | None, typer.Option(metavar="M", help="The model from $0.10 down.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server.")
    ] = None,
    budget: Annotated[str, typer.Option(metavar="USD", help="The first allowance.")] = "5",
    network: Annotated[
        str, typer.Option(metavar="NET", help="none, practice, base-sepolia, or base: real money.")
    ] = "none",
    creator: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Your address.")] = None,
    encrypt: Annotated[
        bool, typer.Option("--encrypt", help="Encrypt the wallet's key with a passphrase.")
    ] = False,
    message: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your first message to it.")
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Such as Europe/Berlin; else this machine's."),
    ] = None,
    yes: YesOption = False,
    home: Path | None = None,
    as_json: bool = False,
) -> Shown[views.Status] | None:
    """Create an agent.

    \b
    Example:
      automaton init --name Ada --genesis "Sell summaries." --model openai:gpt-5.2
    """
    from automaton.runtime import creation

    allowance = Usd.parse(budget)
    timezone = timezone and zone_name(timezone)
    creation.require_vacant(folder)
    if genesis_file:
        if genesis:
            raise InputError("Give --genesis or --genesis-file, not both.")
        genesis = read_owners_file(genesis_file, 4 * MOST_GENESIS_CHARACTERS).strip()
    asking = interactive() and not yes and not as_json
    name = _given(name, "--name", "Its name", asking)
    genesis = _given(genesis, "--genesis", "Its purpose or job", asking)
    question = "Its model, as provider:name"
    model = _given(model, "--model", question, asking, "openai:gpt-5.2", model_name)
    blueprint = creation.Blueprint(
        name=name,
        genesis=genesis,
        model=model,
        budget=allowance,
        cheap_model=cheap_model,
        cheapest_model=cheapest_model,
        base_url=base_url,
        message=message,
        network=network,
        creator=creator,
        timezone=timezone
        or (_ask("Your time zone", host_zone(), zone_name) if asking else host_zone()),
        passphrase=passphrase_to_encrypt() if encrypt else None,
        keys=_ask_for_key(folder, Model(model, base_url)) if asking else {},
    )
    core = creation.create(folder, blueprint)
    needs = creation.unmet_needs(core)
    for need in needs:
        show_error(need)
    if as_json:
        return Shown(views.status(core), "")
    show(f"Created {core.settings.name} in {folder.root}, with an allowance of {allowance}.")
    if not timezone and not asking:
        show(f"Its time zone is {core.zone.name}. `automaton config set timezone` changes that.")
    if asking and views.funding(core).real_money:
        _offer_backup(core)
    if core.settings.network != "none":
        show(funding_advice(views.funding(core)))
    if asking and not needs and allowance:
        _offer_test_call(core)
    for offer in AFTER_INIT if asking else ():
        try:
            offer(core)
        except (AutomatonError, OSError) as error:
            show_error(explain(error))
    if not core.process.running:
        show(f"Start it with `automaton run{f' --home {home}' if home else ''}`.")
    return None


def _given(
    value: str | None,
    option: str,
    question: str,
    asking: bool,
    default: str | None = None,
    parse: Callable[[str], str] = str,
) -> str:
    if value is not None:
        return parse(value)
    if not asking:
        raise InputError(f"{option} is missing. See `automaton init --help`.")
    return _ask(question, default, parse)


def _ask(question: str, default: str | None, parse: Callable[[str], str]) -> str:
    """Ask until the answer is valid, so that a slip does not lose the earlier answers."""
    while True:
        try:
            return parse(typer.prompt(question, default=default))
        except InputError as error:
            show_error(str(error))


def _ask_for_key(home: Home, model: Model) -> dict[str, str]:
    if model.local or model.unknown_provider or home.secret(model.key_variable):
        return {}
    question = f"{model.key_variable} (not shown; empty to skip)"
    key = typer.prompt(question, default="", hide_input=True, show_default=False)
    return {model.key_variable: key.strip()}


def _offer_backup(core: Core) -> None:
    question = "This wallet is for real money. Back up its key to which file? (empty to skip)"
    while file := typer.prompt(question, default="", show_default=False):
        try:
            return export_key(core, Path(file))
        except (AutomatonError, OSError) as error:
            show_error(str(error))


def _offer_test_call(core: Core) -> None:
    if not typer.confirm("Make one small test call?", default=True):
        return
    from automaton.models.metered import test_call

    try:
        reply = test_call(core)
    except AutomatonError as error:
        show_error(f"The test call failed. {error}")
    else:
        show(f"{reply.model} answered, for {reply.cost}.")
