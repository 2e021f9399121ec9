"""`conway sandbox`."""

import re
from typing import Annotated

import typer

from automaton.cli.common import (
    HomeOption,
    JsonOption,
    YesOption,
    confirm,
    indented,
    show,
    show_json,
    show_table,
)
from automaton.cli.conway_common import open_cloud, run
from automaton.core.errors import AutomatonError, InputError

sandbox = typer.Typer(help="Rented machines.", no_args_is_help=True)
SandboxId = Annotated[str, typer.Argument(help="From `conway sandbox list`.")]
Port = Annotated[int, typer.Argument(min=1, max=65_535, help="A port in the sandbox.")]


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
    from automaton.conway.leases import Holder
    from automaton.conway.sandboxes import NAME_PATTERN, Wish

    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError("A sandbox's name is up to 40 lower-case letters, digits and dashes.")
    sandboxes, wish = open_cloud(home).sandboxes, Wish(name, Holder.OWNER, vcpu, memory_mb, disk_gb)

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
    from automaton.conway.leases import Holder
    from automaton.owner import conway

    cloud = open_cloud(home)
    if cloud.leases.holder_of(id) is Holder.CHILD and not lose_key:
        raise AutomatonError(
            "That sandbox has the only copy of a child's key. `automaton children clean-up NAME` "
            "takes the money out first; if that cannot work, add --lose-key."
        )
    confirm(f"Delete the sandbox {id} and all its files, any key in it included?", yes=yes)
    run(conway.delete_sandbox(cloud, id))
    show(f"Conway has no sandbox {id} now.")
    if id == cloud.core.settings.conway.sandbox_id:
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
