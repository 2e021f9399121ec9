"""`conway`."""

import re
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from automaton.cli.common import (
    DASHED_VALUES,
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    YesOption,
    confirm,
    open_core,
    show,
    show_fields,
    show_json,
    show_table,
)
from automaton.cli.settings import read_key
from automaton.cli.wallet import passphrase_for
from automaton.core.address import parse_address
from automaton.core.errors import AutomatonError, InputError
from automaton.core.money import Usd

if TYPE_CHECKING:
    from automaton.conway.cloud import Conway
    from automaton.owner.conway import Standing

_Outcome = TypeVar("_Outcome")
app = typer.Typer()
commands = typer.Typer(help="Conway Cloud: credits, models and sandboxes.", no_args_is_help=True)
app.add_typer(commands, name="conway")
sandbox = typer.Typer(help="Rented machines.", no_args_is_help=True)
commands.add_typer(sandbox, name="sandbox")
SandboxId = Annotated[str, typer.Argument(help="From `conway sandbox list`.")]
Port = Annotated[int, typer.Argument(min=1, max=65_535, help="A port in the sandbox.")]


@commands.command()
def login(
    key_of: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Use this account's key, from a hidden prompt or standard input.",
        ),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Sign in with the agent's wallet, and store the API key.

    \b
    Example:
      automaton conway login
    """
    from automaton.owner import conway

    cloud = _open(home, signs=key_of is None)

    async def log_in() -> None:
        if key_of is None:
            await conway.log_in(cloud)
        else:
            conway.use_key(cloud.core, account=parse_address(key_of), key=read_key())
        _show_standing(await conway.standing(cloud), as_json=False)
        with suppress(AutomatonError):
            if unserved := await conway.unserved_models(cloud):
                show(f"Conway does not serve {', '.join(unserved)}: see `automaton conway models`.")

    _run(log_in())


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

    _show_standing(_run(conway.standing(_open(home), accept=accept)), as_json)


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
    _show_standing(_run(conway.top_up(_open(home, signs=True), amount)), as_json)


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
    show(f"Moved {_run(conway.withdraw(_open(home), address, dollars))} of credits to {address}.")


@commands.command()
def models(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """The models that Conway serves, in dollars per million tokens.

    \b
    Example:
      automaton conway models
    """
    listed = _run(_open(home).client.models())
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

    show(f"Registered as {_run(conway.register(_open(home, signs=True)))}.")


@sandbox.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Every sandbox in the account. Each bills until it is deleted.

    \b
    Example:
      automaton conway sandbox list
    """
    cloud = _open(home)
    listed, holders = _run(cloud.client.sandboxes()), cloud.sandboxes.holders()
    if as_json:
        return show_json([dict(each) | {"holder": holders.get(each.id)} for each in listed])
    rows = ((s.id, s.name or "", s.status, holders.get(s.id, "someone else")) for s in listed)
    show_table(("Id", "Name", "Status", "Rented for"), rows, empty="There are no sandboxes.")


@sandbox.command()
def create(
    name: Annotated[str, typer.Argument(help="The same name again rents no second one.")] = "shell",
    vcpu: Annotated[int, typer.Option(min=1, metavar="N", help="At least so many cores.")] = 1,
    memory_mb: Annotated[int, typer.Option(min=1, metavar="N", help="At least so much.")] = 512,
    disk_gb: Annotated[int, typer.Option(min=1, metavar="N", help="At least so much.")] = 5,
    yes: YesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rent a sandbox with credits, within the limits on transfers.

    \b
    Example:
      automaton conway sandbox create --memory-mb 1024
    """
    from automaton.conway.sandboxes import NAME_PATTERN, Holder, Wish

    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError("A sandbox's name is up to 40 lower-case letters, digits and dashes.")
    sandboxes, wish = _open(home).sandboxes, Wish(name, Holder.OWNER, vcpu, memory_mb, disk_gb)

    async def rent() -> str:
        size = await sandboxes.quote(wish)
        confirm(f"Rent a sandbox with {size}?", yes=yes)
        return await sandboxes.rent(wish, size)

    rented = _run(rent())
    if as_json:
        return show_json({"id": rented})
    show(f"Rented {rented}. To run the agent's commands there:")
    show(f"  automaton config set conway.sandbox_id {rented}")
    show("  automaton config set sandbox.backend conway")


@sandbox.command()
def delete(id: SandboxId, yes: YesOption = False, home: HomeOption = None) -> None:
    """Delete a sandbox and its files. Nothing is refunded.

    \b
    Example:
      automaton conway sandbox delete 5f2c9e0b7a4d4c1e8b3a6d9f0e1c2b7a
    """
    cloud = _open(home)
    confirm(f"Delete the sandbox {id} and all its files, a child's key included?", yes=yes)
    _run(cloud.sandboxes.delete(id))
    show(f"Conway has no sandbox {id} now.")


@sandbox.command()
def read(
    id: SandboxId,
    path: Annotated[str, typer.Argument(help="An absolute path in the sandbox.")],
    home: HomeOption = None,
) -> None:
    """Print a text file that is in a sandbox.

    \b
    Example:
      automaton conway sandbox read 5f2c9e0b7a4d4c1e8b3a6d9f0e1c2b7a /etc/os-release
    """
    show(_run(_open(home).client.read_file(id, path)).removesuffix("\n"))


@sandbox.command()
def port(
    id: SandboxId,
    number: Port,
    close: Annotated[bool, typer.Option("--close", help="Withdraw it instead.")] = False,
    home: HomeOption = None,
) -> None:
    """Open a sandbox's port to the world, and print its URL.

    \b
    Example:
      automaton conway sandbox port 5f2c9e0b7a4d4c1e8b3a6d9f0e1c2b7a 8402
    """
    client = _open(home).client
    if close:
        _run(client.remove_port(id, number))
    show(f"Port {number} is closed." if close else _run(client.expose_port(id, number)))


def _run(work: Coroutine[Any, Any, _Outcome]) -> _Outcome:
    import asyncio  # The help loads every command, and has no time to spare.

    return asyncio.run(work)


def _open(home: Path | None, *, signs: bool = False) -> "Conway":
    from automaton.owner.conway import open_conway

    core = open_core(home)
    return open_conway(core, passphrase_for(core) if signs else None)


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
