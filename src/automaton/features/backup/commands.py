"""Declares `backup`, `restore` and `close-order`."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import indented, show_error
from automaton.commands.prompts import (
    NoPassphraseError,
    backups_passphrase,
    new_passphrase,
    passphrase_for,
)
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home, expanded
from automaton.core.text import count
from automaton.money.keys import PASSPHRASE_VARIABLE, Keyring

if TYPE_CHECKING:
    from automaton.features.backup.post_restore import RestoredAgent
    from automaton.features.backup.restore import Restored

_AFTER_KEPT_BOOKS = (
    "Its own files, memories and workspace are the backup's. Its money, orders, history "
    "and settings\nare kept, and of two values of a limit the stricter. Its approvals are "
    "void. Go on with\n`automaton resume`."
)
_AFTER_LOST_BOOKS = (
    "Its approvals are void. Its allowance is as it was then: take back what "
    "it has\nthought away since with `automaton fund --take USD`. Make sure that no other copy "
    "of it runs\nbefore `automaton resume`. For ten minutes it makes no transfer or purchase, "
    "in case one from\nbefore is still on its way."
)


@command("backup")
def backup(
    core: Core,
    file: Annotated[Path, typer.Argument(help="A new file, outside the home.")],
    without_workspace: Annotated[
        bool, typer.Option("--without-workspace", help="Leave the agent's working files out.")
    ] = False,
) -> Shown[dict[str, object]]:
    """Write the whole agent to one encrypted file. It may be running.

    \b
    Example:
      automaton backup ~/ada.age
    """
    from automaton.features.backup.archive import back_up

    file = expanded(file)
    core.home.require_new_file_outside(file)
    chosen = passphrase_for(core) or new_passphrase("the backup")
    if not chosen and Keyring(core).encrypted:
        raise NoPassphraseError("The key")
    passphrase = chosen or secrets.token_urlsafe(18)
    taken = back_up(core, file, passphrase, workspace=not without_workspace)
    for remark in taken.remarks:
        show_error(remark)
    family = f", with the homes of {count(taken.children, 'descendant')}" if taken.children else ""
    lines = [
        f"Wrote {count(taken.files, 'file')} to {file} ({count(taken.bytes, 'byte')}){family}.",
        "It holds the wallet's key. Keep it and its passphrase away from this machine.",
    ]
    if made := None if chosen else passphrase:
        lines.append(
            f"{PASSPHRASE_VARIABLE} was not set, so this passphrase was made for it: {made}"
        )
    return Shown(vars(taken) | {"made_passphrase": made}, "\n".join(lines))


@command("restore")
def restore_backup(
    home: Home,
    file: Annotated[Path, typer.Argument(help="From `automaton backup`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Set the same agent's present files aside.")
    ] = False,
    rpc_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The chain's node, kept as `chain.rpc_url`.")
    ] = None,
) -> Shown["Restored"]:
    """Bring an agent back from a backup. It is paused, with its books level with the chain.

    \b
    Example:
      automaton restore ~/ada.age
    """
    from automaton.features.backup.restore import restore, zone_of

    if not (file := expanded(file)).is_file():
        raise AutomatonError(f"There is no file {file}. Give one that `automaton backup` wrote.")
    restored = restore(home, file, backups_passphrase(), replace=replace, rpc_url=rpc_url)
    opening = f"Restored the backup of {zone_of(home).minute(restored.taken_at)} to {home.root}."
    if restored.replaced:
        opening += f"\nThe files that were there are in {restored.replaced}."
    closing = _AFTER_KEPT_BOOKS if restored.books_kept else _AFTER_LOST_BOOKS
    return Shown(restored, "\n\n".join([opening, *map(_describe, restored.agents), closing]))


@command("close-order", changes=True)
def close_order(
    core: Core,
    order: Annotated[int, typer.Argument(help="Its number.", min=1, max=10**15)],
    delivered: Annotated[bool, typer.Option("--delivered", help="Book it as a sale.")] = False,
    refund: Annotated[bool, typer.Option("--refund", help="Pay the buyer back.")] = False,
) -> str:
    """Settle an order that was open in a restored backup.

    \b
    Example:
      automaton close-order 7 --refund
    """
    from automaton.features.backup import post_restore
    from automaton.features.shop.public import OrderStage

    if delivered == refund:
        raise InputError("Give either --delivered or --refund.")
    passphrase = passphrase_for(core) if refund else None
    closed = post_restore.close_order(core, order, refund=refund, passphrase=passphrase)
    if closed.stage is OrderStage.FAILED:
        return f"Order {order} is refunded while the agent runs. See `automaton status`."
    return f"Order {order} is {closed.stage}."


def _describe(agent: "RestoredAgent") -> str:
    lines = [f"{agent.name} is {agent.control}."]
    if problem := agent.problem:
        lines.append(f"Its wallet spends nothing until `automaton reconcile` succeeds. {problem}")
    elif agent.wallet is not None:
        held = f", of which {agent.held} is held for open payments" if agent.held else ""
        lines.append(f"Its books and the chain agree: the wallet has {agent.wallet}{held}.")
    return "\n".join([*lines, *map(indented, agent.notices)])
