"""`backup`, `restore` and `close-order`."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    indented,
    open_core,
    show,
    show_error,
    show_json,
)
from automaton.commands.prompts import (
    NoPassphraseError,
    backups_passphrase,
    new_passphrase,
    passphrase_for,
    show_made_passphrase,
)
from automaton.core.clock import minute
from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home, expanded
from automaton.core.text import count
from automaton.money.keys import Keyring

if TYPE_CHECKING:
    from automaton.features.backup.post_restore import RestoredAgent

app = typer.Typer()
RpcOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The chain's node, kept as `chain.rpc_url`.")
]


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, outside the home.")],
    without_workspace: Annotated[
        bool, typer.Option("--without-workspace", help="Leave the agent's working files out.")
    ] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the whole agent to one encrypted file. It may be running.

    \b
    Example:
      automaton backup ~/ada.age
    """
    from automaton.features.backup.archive import back_up

    core, file = open_core(home), expanded(file)
    core.home.require_new_file_outside(file)
    chosen = passphrase_for(core) or new_passphrase("the backup")
    if not chosen and Keyring(core).encrypted:
        raise NoPassphraseError("The key")
    passphrase = chosen or secrets.token_urlsafe(18)
    taken = back_up(core, file, passphrase, workspace=not without_workspace)
    if as_json:
        return show_json(vars(taken) | {"made_passphrase": None if chosen else passphrase})
    for remark in taken.remarks:
        show_error(remark)
    family = f", with the homes of {count(taken.children, 'descendant')}" if taken.children else ""
    show(f"Wrote {count(taken.files, 'file')} to {file} ({count(taken.bytes, 'byte')}){family}.")
    show("It holds the wallet's key. Keep it and its passphrase away from this machine.")
    if not chosen:
        show_made_passphrase(passphrase)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="From `automaton backup`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Set the same agent's present files aside.")
    ] = False,
    rpc_url: RpcOption = None,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring an agent back from a backup. It is paused, with its books level with the chain.

    \b
    Example:
      automaton restore ~/ada.age
    """
    from automaton.features.backup import restore as backup_restore

    if not (file := expanded(file)).is_file():
        raise AutomatonError(f"There is no file {file}. Give one that `automaton backup` wrote.")
    folder, passphrase = Home.at(home), backups_passphrase()
    restored = backup_restore.restore(folder, file, passphrase, replace=replace, rpc_url=rpc_url)
    if as_json:
        return show_json(restored)
    show(f"Restored the backup of {minute(restored.taken_at.timestamp())} to {folder.root}.")
    if restored.replaced:
        show(f"The files that were there are in {restored.replaced}.")
    for outcome in restored.agents:
        _show_outcome(outcome)
    if restored.books_kept:
        return show(
            "\nIts own files, memories and workspace are the backup's. Its money, orders, history "
            "and settings\nare kept, and of two values of a limit the stricter. Its approvals are "
            "void. Go on with\n`automaton resume`."
        )
    show(
        "\nIts approvals are void. Its allowance is as it was then: take back what "
        "it has\nthought away since with `automaton fund --take USD`. Make sure that no other copy "
        "of it runs\nbefore `automaton resume`. For ten minutes it makes no transfer or purchase, "
        "in case one from\nbefore is still on its way."
    )


@app.command("close-order")
def close_order(
    order: Annotated[int, typer.Argument(help="Its number.", min=1, max=10**15)],
    delivered: Annotated[bool, typer.Option("--delivered", help="Book it as a sale.")] = False,
    refund: Annotated[bool, typer.Option("--refund", help="Pay the buyer back.")] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
) -> None:
    """Settle an order that was open in a restored backup.

    \b
    Example:
      automaton close-order 7 --refund
    """
    from automaton.features.backup import post_restore
    from automaton.features.shop.public import OrderStage

    if delivered == refund:
        raise InputError("Give either --delivered or --refund.")
    core = open_core(home)
    passphrase = passphrase_for(core) if refund else None
    closed = post_restore.close_order(core, order, refund=refund, passphrase=passphrase)
    if closed.stage is OrderStage.FAILED:
        return show(f"Order {order} is refunded while the agent runs. See `automaton status`.")
    show(f"Order {order} is {closed.stage}.")


def _show_outcome(outcome: "RestoredAgent") -> None:
    show(f"\n{outcome.name} is {outcome.control}.")
    if outcome.problem:
        show(f"Its wallet spends nothing until `automaton reconcile` succeeds. {outcome.problem}")
    elif outcome.wallet is not None:
        held = f", of which {outcome.held} is held for open payments" if outcome.held else ""
        show(f"Its books and the chain agree: the wallet has {outcome.wallet}{held}.")
    for notice in outcome.notices:
        show(indented(notice))
