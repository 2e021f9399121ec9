"""Declares `children`, and `kin` for the hosts that children run on."""

import os
import sys
from typing import Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import YesOption, confirm, indented, show, show_error, table
from automaton.commands.prompts import passphrase_for
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.features.children.control import refresh
from automaton.features.children.registry import Transition
from automaton.features.children.tree import Child, history, tree
from automaton.money.keys import PASSPHRASE_VARIABLE
from automaton.money.report import beside_play_money
from automaton.runtime.control import require_reached

Name = Annotated[str, typer.Argument(metavar="NAME", help="From `automaton children`.")]


@command("children")
def list_children(core: Core) -> Shown[list[Child]]:
    """The family tree. Shows each child's balance, tier, profit and drift from its genesis.

    \b
    Example:
      automaton children
    """
    for problem in refresh(core):
        show_error(f"Not reached, so its figures are old: {problem}")
    children = tree(core)
    rows = [
        (
            "· " * (child.depth - 1) + child.name,
            (child.trouble or child.status) + (", paused" if child.control == "paused" else ""),
            *("-" if each is None else each for each in (child.balance, child.tier)),
            "-" if child.profit is None else beside_play_money(child.profit, child.play_profit),
            "-" if child.drift is None else f"{child.drift:.0%}",
            child.home or child.host,
        )
        for child in children
    ]
    headings = ("Name", "Status", "Balance", "Tier", "Profit", "Drift", "Where")
    problems = (indented(f"{child.name}: {child.problem}") for child in children if child.problem)
    lines = (table(headings, rows, empty="It has no children."), *problems)
    return Shown(children, "\n".join(lines))


@command("children history")
def show_history(core: Core, name: Name) -> Shown[list[Transition]]:
    """Each step of one child's lifecycle.

    \b
    Example:
      automaton children history Bo
    """
    steps = history(core, name)
    rows = [(core.zone.second(step.at), step.stage, step.reason) for step in steps]
    return Shown(steps, table(("When", "Status", "Why"), rows, empty=""))


@command("children clean-up")
def clean_up(core: Core, name: Name, yes: YesOption = False) -> str:
    """End one child and all below it for good. What they have left returns to its parent.

    \b
    Example:
      automaton children clean-up Bo --yes
    """
    from automaton.features.children import withdrawals

    confirm(f"End {name} and its descendants for good, and delete their workspaces?", yes=yes)
    payouts = withdrawals.clean_up(core, name, passphrase_for(core))
    for each in payouts.paid:
        show(f"{each.name} returned {each.amount} of USDC ({each.receipt}).")
    require_reached(f"{name} is being cleaned up", payouts.unreached)
    return f"{name} is cleaned up, and what it had left is back with its parent."


@command("kin")
def kin(home: Home) -> None:
    """Carry out one errand of the root's, from JSON on standard input. Hosts run this.

    \b
    Example:
      automaton kin
    """
    from automaton.features.children import rpc_server

    print(rpc_server.answer(home, sys.stdin.read(), os.environ.get(PASSPHRASE_VARIABLE)))


@command("visit", button=[], on_command_line=False)
def visit(core: Core) -> str:
    """Bring every descendant's figures up to date."""
    if unreached := refresh(core):
        raise AutomatonError(f"Not reached, so the figures are old: {' '.join(unreached)}")
    return "The figures are current."
