"""`children`, and `kin` for the hosts that they run on."""

import os
import sys
from typing import Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    JsonOption,
    YesOption,
    confirm,
    hand_on,
    indented,
    open_core,
    show,
    show_error,
    show_json,
    show_table,
)
from automaton.commands.prompts import passphrase_for
from automaton.core.clock import iso
from automaton.core.home import Home
from automaton.money.keys import PASSPHRASE_VARIABLE
from automaton.money.report import profit_in_words

app = typer.Typer()
children = typer.Typer()
app.add_typer(children, name="children")
Name = Annotated[str, typer.Argument(metavar="NAME", help="From `automaton children`.")]


@children.callback(invoke_without_command=True)
def show_children(
    context: typer.Context, home: HomeOption = None, as_json: JsonOption = False
) -> None:
    """The family tree. Shows each child's balance, tier, profit and drift from its genesis.

    \b
    Example:
      automaton children
    """
    from automaton.features.children import admin

    if context.invoked_subcommand:
        return hand_on(home)
    core = open_core(home)
    for problem in admin.refresh(core):
        show_error(f"Not reached, so its figures are old: {problem}")
    tree = admin.tree(core)
    if as_json:
        return show_json(tree)
    rows = [
        (
            "· " * (child.depth - 1) + child.name,
            child.status + (", paused" if child.control == "paused" else ""),
            *("-" if each is None else each for each in (child.balance, child.tier)),
            "-" if child.profit is None else profit_in_words(child.profit, child.play_profit),
            "-" if child.drift is None else f"{child.drift:.0%}",
            child.home or child.host,
        )
        for child in tree
    ]
    headings = ("Name", "Status", "Balance", "Tier", "Profit", "Drift", "Where")
    show_table(headings, rows, empty="It has no children.")
    for child in tree:
        if child.problem:
            show(indented(f"{child.name}: {child.problem}"))


@children.command()
def history(name: Name, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Each step of one child's lifecycle.

    \b
    Example:
      automaton children history Bo
    """
    from automaton.features.children import admin

    steps = admin.history(open_core(home), name)
    if as_json:
        return show_json(steps)
    rows = [(iso(step.at), step.stage, step.reason) for step in steps]
    show_table(("When", "Status", "Why"), rows, empty="")


@children.command("clean-up")
def clean_up(name: Name, yes: YesOption = False, home: HomeOption = None) -> None:
    """End one child and all below it for good. What they have left returns to its parent.

    \b
    Example:
      automaton children clean-up Bo --yes
    """
    from automaton.features.children import withdrawals
    from automaton.runtime import control

    core = open_core(home)
    confirm(f"End {name} and its descendants for good, and delete their workspaces?", yes=yes)
    taken = withdrawals.clean_up(core, name, passphrase_for(core))
    for each in taken.paid:
        show(f"{each.name} returned {each.amount} of USDC ({each.receipt}).")
    control.require_reached(f"{name} is being cleaned up", taken.unreached)
    show(f"{name} is cleaned up, and what it had left is back with its parent.")


@app.command(hidden=True)
def kin(home: HomeOption = None) -> None:
    """Carry out one errand of the root's, from JSON on standard input. Hosts run this.

    \b
    Example:
      automaton kin
    """
    from automaton.features.children import rpc_server

    print(rpc_server.answer(Home.at(home), sys.stdin.read(), os.environ.get(PASSPHRASE_VARIABLE)))
