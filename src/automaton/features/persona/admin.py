"""Shows the owner the soul, its changes and the proposals, and carries out their decisions."""

from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.features.persona.change_log import Author, Change
from automaton.features.persona.changes import Changes
from automaton.features.persona.proposals import Fate, ProposalKind, Proposals
from automaton.features.persona.soul import SOUL, SoulFile, newborn_soul
from automaton.runtime.admin import change_setting
from automaton.runtime.hooks import ON_CREATE


def latest_changes(core: Core, most: int, *, before: int = NEWEST) -> list[Change]:
    return _caught_up(core).log.latest(most, before=before)


def change_with_diff(core: Core, number: int) -> tuple[Change, str]:
    changes = _caught_up(core)
    change = changes.log.get(number)
    return change, changes.diff(change)


def revert(core: Core, number: int, *, force: bool) -> Change:
    return Changes(core, Author.OWNER).revert(number, force=force)


def apply_proposal(core: Core, number: int) -> None:
    proposals = Proposals(core)
    proposal = proposals.undecided(number)
    if proposal.kind is not ProposalKind.GENESIS:
        raise AutomatonError(
            f"The runtime never applies a patch. Save it with `automaton proposals {number} > "
            f"{number}.patch`, read it, and apply it yourself."
        )
    # The agent must not hear of it before it is so.
    change_setting(core, "genesis", proposal.text)
    proposals.close(number, Fate.APPLIED)
    core.process.nudge()


def dismiss_proposal(core: Core, number: int) -> None:
    Proposals(core).close(number, Fate.DISMISSED)
    core.process.nudge()


def _caught_up(core: Core) -> Changes:
    """So that an edit by hand is listed, and can be reverted, at once."""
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
    """Why the file cannot be used. `text` is then the last sound version."""
    history: list[Change]


def view_soul(core: Core) -> SoulView:
    # So that an edit by hand is a version at once.
    Changes(core, Author.OWNER).catch_up()
    file = SoulFile(core)
    history = [change for _, change in file.history()]
    return SoulView(
        str(file.soul), len(history) + 1, file.alignment, file.tainted, file.problem, history
    )


@ON_CREATE
def begin_history(core: Core) -> None:
    Changes(core, Author.OWNER).begin_history({SOUL: newborn_soul(core.settings.name)})
