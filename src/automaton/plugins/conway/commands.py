"""`conway`."""

import re
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from automaton.commands.output import (
    DASHED_VALUES,
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    YesOption,
    confirm,
    indented,
    open_core,
    show,
    show_fields,
    show_json,
    show_table,
)
from automaton.commands.prompts import passphrase_for, read_key
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import parse_address
from automaton.core.usd import Usd
from automaton.plugins.conway import CONWAY

if TYPE_CHECKING:
    from automaton.plugins.conway.admin import AccountStatus
    from automaton.plugins.conway.cloud import Conway


_Outcome = TypeVar("_Outcome")

sandbox = typer.Typer(help="Rented machines.", no_args_is_help=True)
SandboxId = Annotated[str, typer.Argument(help="From `conway sandbox list`.")]
Port = Annotated[int, typer.Argument(min=1, max=65_535, help="A port in the sandbox.")]

app = typer.Typer()
commands = typer.Typer(help="Conway Cloud: credits, models and sandboxes.", no_args_is_help=True)


def run(work: Coroutine[Any, Any, _Outcome]) -> _Outcome:
    import asyncio  # The help loads every command, and has no time to spare.

    return asyncio.run(work)


def open_cloud(home: Path | None, *, signs: bool = False) -> "Conway":
    from automaton.plugins.conway.admin import open_conway

    core = open_core(home)
    return open_conway(core, passphrase_for(core) if signs else None)


@sandbox.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Every sandbox in the account, and the prices. Each bills until it is deleted.

    \b
    Example:
      automaton conway sandbox list
    """
    cloud = open_cloud(home)

    async def look() -> None:
        listed, holder = await cloud.client.sandboxes(), cloud.leases.holder_of
        if as_json:
            return show_json([dict(each) | {"holder": holder(each.id)} for each in listed])
        rows = ((s.id, s.name or "", s.status, holder(s.id) or "someone else") for s in listed)
        show_table(("Id", "Name", "Status", "Rented for"), rows, empty="There are no sandboxes.")
        for size in await cloud.client.sizes():
            show(f"For rent: {size}.")

    run(look())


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
    from automaton.plugins.conway.leases import Holder
    from automaton.plugins.conway.sandboxes import NAME_PATTERN, SandboxRequest

    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError("A sandbox's name is up to 40 lower-case letters, digits and dashes.")
    sandboxes, wish = (
        open_cloud(home).sandboxes,
        SandboxRequest(name, Holder.OWNER, vcpu, memory_mb, disk_gb),
    )

    async def rent() -> str:
        size = None
        if not await sandboxes.find(wish):
            size = await sandboxes.quote(wish)
            confirm(f"Rent a sandbox with {size}?", yes=yes)
        return await sandboxes.rent(wish, size)

    rented = run(rent())
    if as_json:
        return show_json({"id": rented})
    show(f"{name} is the sandbox {rented}. To run the agent's commands there:")
    show(f"  automaton config set conway.sandbox_id {rented}")
    show("  automaton config set sandbox.backend conway")


@sandbox.command()
def delete(
    id: SandboxId,
    lose_key: Annotated[
        bool, typer.Option("--lose-key", help="Even a child's, with whatever its wallet holds.")
    ] = False,
    yes: YesOption = False,
    home: HomeOption = None,
) -> None:
    """Delete a sandbox and its files. Nothing is refunded.

    \b
    Example:
      automaton conway sandbox delete 5f2c9e0b7a4d4c1e8b3a6d9f0e1c2b7a
    """
    from automaton.plugins.conway import admin
    from automaton.plugins.conway.leases import Holder

    cloud = open_cloud(home)
    if cloud.leases.holder_of(id) is Holder.CHILD and not lose_key:
        raise AutomatonError(
            "That sandbox has the only copy of a child's key. `automaton children clean-up NAME` "
            "takes the money out first; if that cannot work, add --lose-key."
        )
    confirm(f"Delete the sandbox {id} and all its files, any key in it included?", yes=yes)
    run(admin.delete_sandbox(cloud, id))
    show(f"Conway has no sandbox {id} now.")
    if id == CONWAY.of(cloud.core.settings).sandbox_id:
        show("`conway.sandbox_id` still names it. Change that, or `sandbox.backend`.")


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
    show(run(open_cloud(home).client.read_file(id, path)).removesuffix("\n"))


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
    client = open_cloud(home).client
    if close:
        run(client.remove_port(id, number))
        return show(f"Port {number} is closed.")
    show(indented(run(client.expose_port(id, number))))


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
    from automaton.plugins.conway import admin

    account = None if key_of is None else parse_address(key_of)
    cloud = open_cloud(home, signs=account is None)
    if left := admin.left_by_login(cloud, account):
        confirm(f"Give up the key of {left}? The agent could no longer reach them.", yes=yes)

    async def log_in() -> None:
        await (admin.use_key(cloud, read_key(), account) if account else admin.log_in(cloud))
        _show_standing(await admin.standing(cloud), as_json=False)
        with suppress(AutomatonError):
            if unserved := await admin.unserved_models(cloud):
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
    from automaton.plugins.conway import admin

    _show_standing(run(admin.standing(open_cloud(home), accept=accept)), as_json)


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
    from automaton.plugins.conway import admin
    from automaton.plugins.conway.top_ups import require_step

    require_step(amount := Usd.parse_positive(usd))
    confirm(f"Turn {amount} of USDC into Conway credits, for good?", yes=yes)
    _show_standing(run(admin.top_up(open_cloud(home, signs=True), amount)), as_json)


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
    from automaton.plugins.conway import admin

    address, dollars = parse_address(to), None if amount is None else Usd.parse_positive(amount)
    confirm(f"Move {dollars or 'all'} of the credits to the Conway account {address}?", yes=yes)
    moved = run(admin.withdraw(open_cloud(home), address, dollars))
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
    from automaton.plugins.conway import admin

    show(f"Registered as {run(admin.register(open_cloud(home, signs=True)))}.")


def _show_standing(standing: "AccountStatus", as_json: bool) -> None:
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
