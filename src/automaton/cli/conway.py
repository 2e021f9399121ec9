"""`conway`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.cli.common import (
    DASHED_VALUES,
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    YesOption,
    confirm,
    show,
    show_fields,
    show_json,
    show_table,
)
from automaton.cli.conway_common import open_cloud, run
from automaton.cli.conway_sandbox import sandbox
from automaton.cli.prompts import read_key
from automaton.core.address import parse_address
from automaton.core.errors import AutomatonError
from automaton.core.money import Usd

if TYPE_CHECKING:
    from automaton.owner.conway import Standing

app = typer.Typer()
commands = typer.Typer(help="Conway Cloud: credits, models and sandboxes.", no_args_is_help=True)
app.add_typer(commands, name="conway")
commands.add_typer(sandbox, name="sandbox")


@commands.command()
def login(
    key_of: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Use this account's key, from a hidden prompt or standard input.",
        ),
    ] = None,
    yes: YesOption = False,
    home: HomeOption = None,
) -> None:
    """Sign in with the agent's wallet, and store the API key.

    \b
    Example:
      automaton conway login
    """
    from automaton.owner import conway

    account = None if key_of is None else parse_address(key_of)
    cloud = open_cloud(home, signs=account is None)
    if left := conway.left_by_login(cloud, account):
        confirm(f"Give up the key of {left}? The agent could no longer reach them.", yes=yes)

    async def log_in() -> None:
        await (conway.use_key(cloud, read_key(), account) if account else conway.log_in(cloud))
        _show_standing(await conway.standing(cloud), as_json=False)
        with suppress(AutomatonError):
            if unserved := await conway.unserved_models(cloud):
                show(f"Conway does not serve {', '.join(unserved)}: see `automaton conway models`.")

    run(log_in())


@commands.command()
def status(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """The account and its credits.

    \b
    Example:
      automaton conway status
    """
    reconcile(home=home, as_json=as_json)


@commands.command()
def reconcile(
    accept: Annotated[
        bool, typer.Option("--accept", help="Write off what is missing, and unfreeze top-ups.")
    ] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the books with Conway's balance.

    \b
    Example:
      automaton conway reconcile --accept
    """
    from automaton.owner import conway

    _show_standing(run(conway.standing(open_cloud(home), accept=accept)), as_json)


@commands.command("top-up", context_settings=DASHED_VALUES)
def top_up(
    usd: Annotated[str, typer.Argument(help="5, 25, 100, 500, 1000 or 2500.")],
    yes: YesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Buy credits with the wallet's USDC.

    \b
    Example:
      automaton conway top-up 25
    """
    from automaton.conway.top_ups import require_step
    from automaton.owner import conway

    require_step(amount := Usd.parse_positive(usd))
    confirm(f"Turn {amount} of USDC into Conway credits, for good?", yes=yes)
    _show_standing(run(conway.top_up(open_cloud(home, signs=True), amount)), as_json)


@commands.command()
def withdraw(
    to: Annotated[str, typer.Option(metavar="ADDRESS", help="Whose Conway account gets them.")],
    amount: Annotated[str | None, typer.Option(metavar="USD", help="All, if left out.")] = None,
    yes: YesOption = False,
    home: HomeOption = None,
) -> None:
    """Move credits to another Conway account, even from a retired agent.

    \b
    Example:
      automaton conway withdraw --to 0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf
    """
    from automaton.owner import conway

    address, dollars = parse_address(to), None if amount is None else Usd.parse_positive(amount)
    confirm(f"Move {dollars or 'all'} of the credits to the Conway account {address}?", yes=yes)
    moved = run(conway.withdraw(open_cloud(home), address, dollars))
    if moved.earlier:
        show(f"Your earlier withdrawal of {moved.amount} has arrived; no new one was made.")
    elif moved.amount:
        show(f"Moved {moved.amount} of credits to {address}.")
    else:
        show("There are no credits left to move.")


@commands.command()
def models(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """The models that Conway serves, in dollars per million tokens.

    \b
    Example:
      automaton conway models
    """
    listed = run(open_cloud(home).client.models())
    if as_json:
        return show_json([dict(model) for model in listed])
    rows = ((m.id, m.provider, m.input or "?", m.output or "?") for m in listed)
    show_table(("Model", "Maker", "Input", "Output"), rows, empty="Conway lists no models.")


@commands.command()
def register(home: HomeOption = None) -> None:
    """Give Conway the agent's name, address and creator, and a hash of its genesis.

    \b
    Example:
      automaton conway register
    """
    from automaton.owner import conway

    show(f"Registered as {run(conway.register(open_cloud(home, signs=True)))}.")


def _show_standing(standing: "Standing", as_json: bool) -> None:
    if as_json:
        return show_json(standing)
    show_fields(
        [
            ("Account", standing.account or "unknown, so no top-ups: `automaton conway login`"),
            ("Credits", standing.credits),
            ("Stale", standing.stale),
            ("Missing", standing.missing or None),
            ("Unfinished top-up", standing.unfinished_top_up),
        ]
    )
    if standing.frozen:
        show("Top-ups are frozen. `automaton conway reconcile --accept` writes the loss off.")
