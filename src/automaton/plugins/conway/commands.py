"""Declares `conway` and its commands. All of them work while the agent's process is down."""

import os
import re
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import YesOption, confirm, fields, indented, show, show_json, table
from automaton.commands.prompts import passphrase_for, read_key
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address, parse_address
from automaton.core.usd import ZERO, Usd
from automaton.plugins.conway import CONWAY, KEY_VARIABLE

if TYPE_CHECKING:
    from automaton.plugins.conway.cloud import AccountStatus, Conway

T = TypeVar("T")
SandboxId = Annotated[str, typer.Argument(help="From `conway sandbox list`.")]

CONWAY_GROUP = Group("conway", "Conway Cloud: credits, models and sandboxes.")
SANDBOX_GROUP = Group("conway sandbox", "Rented machines.")


@command("conway login", changes=True)
def login(
    core: Core,
    key_of: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Use this account's key, from a hidden prompt or standard input.",
        ),
    ] = None,
    yes: YesOption = False,
) -> str:
    """Sign in with the agent's wallet, and store the API key.

    \b
    Example:
      automaton conway login
    """
    account = None if key_of is None else parse_address(key_of)
    conway = _open(core, signs=account is None)
    if os.environ.get(KEY_VARIABLE, "").strip():
        raise AutomatonError(
            f"The key in the environment would be used instead. Unset {KEY_VARIABLE}, also "
            "for the agent's process, and log in again."
        )
    if lost := _lost_by_login(conway, account):
        confirm(f"Give up the key of {lost}? The agent could no longer reach them.", yes=yes)

    async def log_in() -> str:
        await (conway.use_key(read_key(), account) if account else conway.log_in())
        text = _shown(await conway.reconcile()).text
        with suppress(AutomatonError):
            if unserved := ", ".join(await conway.unserved_models()):
                text += f"\nConway does not serve {unserved}: see `automaton conway models`."
        return text

    return _run(log_in())


@command("conway status", changes=True)
def status(core: Core) -> Shown["AccountStatus"]:
    """The account and its credits.

    \b
    Example:
      automaton conway status
    """
    return _shown(_run(_open(core).reconcile()))


@command("conway reconcile", changes=True)
def reconcile(
    core: Core,
    accept: Annotated[
        bool, typer.Option("--accept", help="Write off what is missing, and unfreeze top-ups.")
    ] = False,
) -> Shown["AccountStatus"]:
    """Compare the books with Conway's balance.

    \b
    Example:
      automaton conway reconcile --accept
    """
    return _shown(_run(_open(core).reconcile(accept=accept)))


@command("conway top-up", changes=True, dashed=True)
def top_up(
    core: Core,
    usd: Annotated[str, typer.Argument(help="5, 25, 100, 500, 1000 or 2500.")],
    yes: YesOption = False,
) -> Shown["AccountStatus"]:
    """Buy credits with the wallet's USDC.

    \b
    Example:
      automaton conway top-up 25
    """
    from automaton.plugins.conway.top_ups import require_step

    require_step(amount := Usd.parse_positive(usd))
    confirm(f"Turn {amount} of USDC into Conway credits, for good?", yes=yes)
    conway = _open(core, signs=True)

    async def buy() -> "AccountStatus":
        payment = await conway.top_ups.buy(amount)
        assert payment
        if not (payment.acknowledged or payment.reply):
            raise AutomatonError(
                f"{amount} is signed ({payment.receipt}), and its credits have not arrived. No "
                "other top-up is made until they do: see `automaton conway reconcile`."
            )
        return await conway.reconcile()

    return _shown(_run(buy()))


@command("conway withdraw", changes=True)
def withdraw(
    core: Core,
    to: Annotated[str, typer.Option(metavar="ADDRESS", help="Whose Conway account gets them.")],
    amount: Annotated[str | None, typer.Option(metavar="USD", help="All, if left out.")] = None,
    yes: YesOption = False,
) -> str:
    """Move credits to another Conway account, even from a retired agent.

    \b
    Example:
      automaton conway withdraw --to 0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf
    """
    address, dollars = parse_address(to), None if amount is None else Usd.parse_positive(amount)
    confirm(f"Move {dollars or 'all'} of the credits to the Conway account {address}?", yes=yes)
    moved = _run(_open(core).withdraw_credits(address, dollars))
    if moved.earlier:
        return f"Your earlier withdrawal of {moved.amount} has arrived; no new one was made."
    if moved.amount:
        return f"Moved {moved.amount} of credits to {address}."
    return "There are no credits left to move."


@command("conway models")
def models(core: Core) -> Shown[list[dict[str, Any]]]:
    """The models that Conway serves, in dollars per million tokens.

    \b
    Example:
      automaton conway models
    """
    listed = _run(_open(core).client.models())
    rows = ((m.id, m.provider, m.input or "?", m.output or "?") for m in listed)
    text = table(("Model", "Maker", "Input", "Output"), rows, empty="Conway lists no models.")
    return Shown([dict(model) for model in listed], text)


@command("conway register")
def register(core: Core) -> str:
    """Give Conway the agent's name, address and creator, and a hash of its genesis.

    \b
    Example:
      automaton conway register
    """
    return f"Registered as {_run(_open(core, signs=True).register())}."


@command("conway sandbox list")
def list_sandboxes(core: Core, as_json: bool) -> None:
    """Every sandbox in the account, and the prices. Each bills until it is deleted.

    \b
    Example:
      automaton conway sandbox list
    """
    conway = _open(core)

    async def print_them() -> None:
        listed, holder = await conway.client.sandboxes(), conway.leases.holder_of
        if as_json:
            return show_json([dict(each) | {"holder": holder(each.id)} for each in listed])
        rows = ((s.id, s.name or "", s.status, holder(s.id) or "someone else") for s in listed)
        show(table(("Id", "Name", "Status", "Rented for"), rows, empty="There are no sandboxes."))
        # Asked for last, so that the owner sees what bills even if the prices cannot be read.
        for size in await conway.client.sizes():
            show(f"For rent: {size}.")

    _run(print_them())


@command("conway sandbox create")
def create_sandbox(
    core: Core,
    name: Annotated[str, typer.Argument(help="The same name again rents no second one.")] = "shell",
    vcpu: Annotated[int, typer.Option(min=1, metavar="N", help="At least so many cores.")] = 1,
    memory_mb: Annotated[int, typer.Option(min=1, metavar="N", help="At least so much.")] = 512,
    disk_gb: Annotated[int, typer.Option(min=1, metavar="N", help="At least so much.")] = 5,
    yes: YesOption = False,
) -> Shown[dict[str, str]]:
    """Rent a sandbox with credits, within the limits on transfers.

    \b
    Example:
      automaton conway sandbox create --memory-mb 1024
    """
    from automaton.plugins.conway.leases import Holder
    from automaton.plugins.conway.sandboxes import NAME_PATTERN, SandboxRequest

    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError("A sandbox's name is up to 40 lower-case letters, digits and dashes.")
    sandboxes = _open(core).sandboxes
    request = SandboxRequest(name, Holder.OWNER, vcpu, memory_mb, disk_gb)

    async def rent() -> str:
        size = None
        if not await sandboxes.find(request):
            size = await sandboxes.quote(request)
            confirm(f"Rent a sandbox with {size}?", yes=yes)
        return await sandboxes.rent(request, size)

    rented = _run(rent())
    return Shown(
        {"id": rented},
        f"{name} is the sandbox {rented}. To run the agent's commands there:\n"
        f"  automaton config set conway.sandbox_id {rented}\n"
        "  automaton config set sandbox.backend conway",
    )


@command("conway sandbox delete")
def delete_sandbox(
    core: Core,
    id: SandboxId,
    lose_key: Annotated[
        bool, typer.Option("--lose-key", help="Even a child's, with whatever its wallet holds.")
    ] = False,
    yes: YesOption = False,
) -> str:
    """Delete a sandbox and its files. Nothing is refunded.

    \b
    Example:
      automaton conway sandbox delete 5f2c9e0b7a4d4c1e8b3a6d9f0e1c2b7a
    """
    from automaton.plugins.conway.leases import Holder

    conway = _open(core)
    if conway.leases.holder_of(id) is Holder.CHILD and not lose_key:
        raise AutomatonError(
            "That sandbox has the only copy of a child's key. `automaton children clean-up NAME` "
            "takes the money out first; if that cannot work, add --lose-key."
        )
    confirm(f"Delete the sandbox {id} and all its files, any key in it included?", yes=yes)
    _run(conway.sandboxes.delete_if_known(id))
    text = f"Conway has no sandbox {id} now."
    if id == CONWAY.of(core.settings).sandbox_id:
        text += "\n`conway.sandbox_id` still names it. Change that, or `sandbox.backend`."
    return text


@command("conway sandbox read")
def read_file(
    core: Core,
    id: SandboxId,
    path: Annotated[str, typer.Argument(help="An absolute path in the sandbox.")],
) -> None:
    """Print a text file that is in a sandbox.

    \b
    Example:
      automaton conway sandbox read 5f2c9e0b7a4d4c1e8b3a6d9f0e1c2b7a /etc/os-release
    """
    show(_run(_open(core).client.read_file(id, path)).removesuffix("\n"))


@command("conway sandbox port")
def expose_port(
    core: Core,
    id: SandboxId,
    number: Annotated[int, typer.Argument(min=1, max=65_535, help="A port in the sandbox.")],
    close: Annotated[bool, typer.Option("--close", help="Withdraw it instead.")] = False,
) -> str:
    """Open a sandbox's port to the world, and print its URL.

    \b
    Example:
      automaton conway sandbox port 5f2c9e0b7a4d4c1e8b3a6d9f0e1c2b7a 8402
    """
    client = _open(core).client
    if close:
        _run(client.remove_port(id, number))
        return f"Port {number} is closed."
    return indented(_run(client.expose_port(id, number)))


def _open(core: Core, *, signs: bool = False) -> "Conway":
    from automaton.plugins.conway.cloud import open_conway

    return open_conway(core, passphrase_for(core) if signs else None)


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio  # The help loads every command, and has no time to spare.

    return asyncio.run(work)


def _lost_by_login(conway: "Conway", account: Address | None) -> str | None:
    """Describe what a key of `account`, or else of the wallet, would put out of reach."""
    present, credits, sandboxes = conway.account, conway.credits, conway.leases.running()
    if present in (None, account or conway.identity.address):
        return None
    if credits.booked <= ZERO and not sandboxes and not credits.unfinished_top_up:
        return None
    rented = " and its sandboxes" if sandboxes else ""
    return f"the account {present}, with {credits.booked} of credits{rented}"


def _shown(status: "AccountStatus") -> Shown["AccountStatus"]:
    text = fields(
        [
            ("Account", status.account or "unknown, so no top-ups: `automaton conway login`"),
            ("Credits", status.credits),
            ("Stale", status.stale),
            ("Missing", status.missing or None),
            ("Unfinished top-up", status.unfinished_top_up),
        ]
    )
    if status.frozen:
        text += "\nTop-ups are frozen. `automaton conway reconcile --accept` writes the loss off."
    return Shown(status, text)
