"""Declares `soul`, `changes`, `revert` and `proposals`, and gives a new agent its first soul."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import TailOption, fields, table
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.text import excerpt, mark
from automaton.features.persona.change_log import Author, Change
from automaton.features.persona.changes import Changes
from automaton.features.persona.proposals import ProposalKind, Proposals, ProposalState
from automaton.features.persona.soul import SOUL, SoulFile, initial_soul
from automaton.runtime.hooks import ON_CREATE
from automaton.web.page import Id

OptionalId = Annotated[int | None, typer.Argument(metavar="[ID]", help="Show this one in full.")]


@ON_CREATE
def begin_history(core: Core) -> None:
    Changes(core, Author.OWNER).begin_history({SOUL: initial_soul(core.settings.name)})


def current_changes(core: Core) -> Changes:
    """Commit any edit by hand first, so that it is listed and can be reverted at once."""
    changes = Changes(core, Author.OWNER)
    changes.catch_up()
    return changes


@dataclass(frozen=True)
class SoulView:
    text: str
    version: int
    alignment: float
    tainted: bool
    problem: str | None
    """Why the file cannot be used. `text` is then the last valid version."""
    history: list[Change]

    @classmethod
    def of(cls, file: SoulFile) -> "SoulView":
        history = [change for _, change in file.history()]
        version = len(history) + 1
        return cls(str(file.soul), version, file.alignment, file.tainted, file.problem, history)


@command("soul")
def show_soul(
    core: Core,
    history: Annotated[bool, typer.Option("--history", help="List its versions.")] = False,
) -> Shown[SoulView | list[Change]]:
    """Its purpose, values and strategy. To change them, edit self/SOUL.md.

    \b
    Example:
      automaton soul --history
    """
    current_changes(core)
    view = SoulView.of(SoulFile(core))
    problem = view.problem and f"{view.problem} Until it is mended, the last sound version holds."
    if history:
        versions = _change_table(core, "Change", view.history, empty="It is as it was at birth.")
        return Shown(view.history, versions, problem)
    footer = (
        f"Version {view.version}{mark(view.tainted)}. "
        f"Alignment with the genesis: {view.alignment:.2f} of 1."
    )
    return Shown(view, f"{view.text}\n{footer}", problem)


@command("changes")
def show_changes(core: Core, number: OptionalId = None, tail: TailOption = 50) -> Shown[object]:
    """Changes to its soul, tools, skills, schedules and work log.

    \b
    Example:
      automaton changes
      automaton changes 12
    """
    changes = current_changes(core)
    if number is None:
        latest = changes.log.latest(tail)
        return Shown(latest, _change_table(core, "ID", latest, empty="Nothing has changed yet."))
    change = changes.log.get(number)
    diff = changes.diff(change)
    heading = [
        (f"Change {change.id}", change.summary + mark(change.tainted)),
        ("  by", f"the {change.author}, {core.zone.second(change.at)}"),
        ("  commit", change.commit),
    ]
    return Shown(vars(change) | {"diff": diff}, _under_heading(heading, diff))


@command("revert")
def revert(
    core: Core,
    number: Annotated[int, typer.Argument(metavar="ID", help="From `automaton changes`.")],
    force: Annotated[
        bool, typer.Option("--force", help="Also undo later changes that are in the way.")
    ] = False,
) -> str:
    """Undo one change. That is a change too, and can be undone.

    \b
    Example:
      automaton revert 12
    """
    made = Changes(core, Author.OWNER).revert(number, force=force)
    return f"Reverted change {number}, as change {made.id}."


@command("revert", button=["id", "along_with"], on_command_line=False)
def revert_button(core: Core, id: Id, along_with: str = "") -> Shown[None]:
    """Undo one change, and those in its way only if the page listed them all in `along_with`."""
    changes = Changes(core, Author.OWNER)
    in_the_way = changes.in_the_way_of(changes.log.get(id))
    if in_the_way and along_with != listed(in_the_way):
        raise AutomatonError("It was changed again meanwhile, so nothing was reverted. Look again.")
    return Shown(None, revert.function(core, id, force=bool(in_the_way)), next_page="/soul")


def listed(in_the_way: dict[str, list[Change]]) -> str:
    return json.dumps({path: [each.id for each in later] for path, later in in_the_way.items()})


@command("proposals")
def show_proposals(
    core: Core,
    number: OptionalId = None,
    apply: Annotated[bool, typer.Option("--apply", help="Adopt a proposed genesis.")] = False,
    dismiss: Annotated[bool, typer.Option("--dismiss", help="Drop it.")] = False,
) -> Shown[object]:
    """Patches and new purposes that the agent suggests. Save a patch with `> FILE`.

    \b
    Example:
      automaton proposals
      automaton proposals 2 --dismiss
    """
    if (apply and dismiss) or ((apply or dismiss) and number is None):
        raise InputError("Give a proposal's ID, and one of --apply and --dismiss.")
    proposals = Proposals(core)
    if number is None:
        waiting = proposals.open()
        rows = [
            (p.id, core.zone.second(p.at), p.kind + mark(p.tainted), excerpt(p.reason, 80))
            for p in waiting
        ]
        headings = ("ID", "When", "Kind", "Why")
        return Shown(waiting, table(headings, rows, empty="No proposal waits for you."))
    if apply or dismiss:
        (adopt_proposal if apply else dismiss_proposal).run(core.home, id=number)
        proposal = proposals.get(number)
        return Shown(proposal, f"Proposal {number} is {proposal.state}. The agent is told.")
    proposal = proposals.get(number)
    heading = [
        (f"Proposal {proposal.id}", f"{proposal.kind}{mark(proposal.tainted)}"),
        ("State", f"{proposal.state}, made {core.zone.second(proposal.at)}"),
        ("Why", proposal.reason),
    ]
    return Shown(proposal, _under_heading(heading, proposal.text))


@command("adopt", changes=True, button=["id"], on_command_line=False)
def adopt_proposal(core: Core, id: Id) -> str:
    """Make a proposed genesis the agent's own."""
    from automaton.runtime.admin import change_setting

    proposals = Proposals(core)
    proposal = proposals.undecided(id)
    if proposal.kind is not ProposalKind.GENESIS:
        raise AutomatonError(
            f"The runtime never applies a patch. Save it with `automaton proposals {id} > "
            f"{id}.patch`, read it, and apply it yourself."
        )
    # In this order, so that the agent is not told before it is true.
    change_setting(core, "genesis", proposal.text)
    proposals.close(id, ProposalState.APPLIED)
    return "That is its genesis now."


@command("dismiss", changes=True, button=["id"], on_command_line=False)
def dismiss_proposal(core: Core, id: Id) -> str:
    """Drop a proposal."""
    Proposals(core).close(id, ProposalState.DISMISSED)
    return f"Proposal {id} is dismissed."


def _change_table(core: Core, id_heading: str, changes: list[Change], *, empty: str) -> str:
    rows = [(c.id, core.zone.second(c.at), c.author, c.summary + mark(c.tainted)) for c in changes]
    return table((id_heading, "When", "Who", "What"), rows, empty=empty)


def _under_heading(heading: Sequence[tuple[str, object]], text: str) -> str:
    """Put labelled values above a text. `patch` and `git apply` pass over them."""
    return fields(heading) + "\n\n" + text.removesuffix("\n")
