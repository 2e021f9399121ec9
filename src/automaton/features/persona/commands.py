"""Declares `soul`, `changes`, `revert` and `proposals`."""

from typing import Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    TailOption,
    open_core,
    show,
    show_fields,
    show_json,
    show_table,
)
from automaton.core.clock import iso
from automaton.core.errors import AutomatonError, InputError
from automaton.core.text import excerpt, mark
from automaton.features.persona import admin
from automaton.features.persona.proposals import Proposal, Proposals

app = typer.Typer()
Shown = Annotated[int | None, typer.Argument(metavar="[ID]", help="Show this one in full.")]


@app.command()
def soul(
    history: Annotated[bool, typer.Option("--history", help="List its versions.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Its purpose, values and strategy. To change them, edit self/SOUL.md.

    \b
    Example:
      automaton soul --history
    """
    from automaton.features.persona.admin import view_soul

    view = view_soul(open_core(home))
    if as_json:
        show_json(view.history if history else view)
    elif history:
        rows = [(c.id, iso(c.at), c.author, c.summary + mark(c.tainted)) for c in view.history]
        show_table(("Change", "When", "Who", "What"), rows, empty="It is as it was at birth.")
    else:
        show(view.text)
        show(
            f"Version {view.version}{mark(view.tainted)}. "
            f"Alignment with the genesis: {view.alignment:.2f} of 1."
        )
    if view.problem:
        raise AutomatonError(f"{view.problem} Until it is mended, the last sound version holds.")


@app.command()
def changes(
    number: Shown = None,
    tail: TailOption = 50,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Changes to its soul, tools, skills, schedules and work log.

    \b
    Example:
      automaton changes
      automaton changes 12
    """
    core = open_core(home)
    if number is None:
        latest = admin.latest_changes(core, tail)
        if as_json:
            return show_json(latest)
        rows = [(c.id, iso(c.at), c.author, c.summary + mark(c.tainted)) for c in latest]
        return show_table(("ID", "When", "Who", "What"), rows, empty="Nothing has changed yet.")
    change, diff = admin.change_with_diff(core, number)
    if as_json:
        return show_json(vars(change) | {"diff": diff})
    show_fields(
        [
            (f"Change {change.id}", change.summary + mark(change.tainted)),
            ("  by", f"the {change.author}, {iso(change.at)}"),
            ("  commit", change.commit),
        ]
    )
    show("\n" + diff.removesuffix("\n"))


@app.command()
def revert(
    number: Annotated[int, typer.Argument(metavar="ID", help="From `automaton changes`.")],
    force: Annotated[
        bool, typer.Option("--force", help="Also undo later changes to the same files.")
    ] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
) -> None:
    """Undo one change. That is a change too, and can be undone.

    \b
    Example:
      automaton revert 12
    """
    made = admin.revert(open_core(home), number, force=force)
    show(f"Reverted change {number}, as change {made.id}.")


@app.command()
def proposals(
    number: Shown = None,
    apply: Annotated[bool, typer.Option("--apply", help="Adopt a proposed genesis.")] = False,
    dismiss: Annotated[bool, typer.Option("--dismiss", help="Drop it.")] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Patches and new purposes that the agent suggests. Save a patch with `> FILE`.

    \b
    Example:
      automaton proposals
      automaton proposals 2 --dismiss
    """
    if (apply and dismiss) or ((apply or dismiss) and number is None):
        raise InputError("Give a proposal's ID, and one of --apply and --dismiss.")
    core = open_core(home)
    if number is None:
        waiting = Proposals(core).open()
        if as_json:
            return show_json(waiting)
        rows = [(p.id, iso(p.at), p.kind + mark(p.tainted), excerpt(p.reason, 80)) for p in waiting]
        return show_table(("ID", "When", "Kind", "Why"), rows, empty="No proposal waits for you.")
    if apply:
        admin.apply_proposal(core, number)
    elif dismiss:
        admin.dismiss_proposal(core, number)
    proposal = Proposals(core).get(number)
    if as_json:
        return show_json(proposal)
    if apply or dismiss:
        return show(f"Proposal {number} is {proposal.state}. The agent is told.")
    _show_proposal(proposal)


def _show_proposal(proposal: Proposal) -> None:
    """`patch` and `git apply` pass over the heading."""
    show_fields(
        [
            (f"Proposal {proposal.id}", f"{proposal.kind}{mark(proposal.tainted)}"),
            ("State", f"{proposal.state}, made {iso(proposal.at)}"),
            ("Why", proposal.reason),
        ]
    )
    show("\n" + proposal.text.removesuffix("\n"))
