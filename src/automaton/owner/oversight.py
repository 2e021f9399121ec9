"""The owner's say over what the agent is. Each works whether or not the process is up."""

from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.owner.actions import change_setting
from automaton.persona.change_log import Author, Change
from automaton.persona.changes import Changes
from automaton.persona.constitution import Constitution
from automaton.persona.diffs import unified
from automaton.persona.proposals import Fate, Kind, Proposals


@dataclass(frozen=True)
class ConstitutionView:
    intact: bool
    sha256: str | None
    text: str | None
    """As sealed."""
    difference: str | None
    """How the file differs, or why it cannot be read."""


def view_constitution(core: Core) -> ConstitutionView:
    constitution = Constitution(core)
    seal = constitution.seal
    sha256, sealed = (seal.sha256, seal.text) if seal else (None, None)
    try:
        on_file = constitution.on_file()
    except AutomatonError as error:
        return ConstitutionView(False, sha256, sealed, str(error))
    if on_file == sealed:
        return ConstitutionView(True, sha256, sealed, None)
    difference = unified("constitution.md", (sealed or "").encode(), on_file.encode())
    return ConstitutionView(False, sha256, sealed, difference)


def restore_constitution(core: Core) -> None:
    Constitution(core).restore()
    core.process.nudge()


def accept_constitution(core: Core) -> None:
    Constitution(core).accept()
    core.process.nudge()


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
    if proposal.kind is not Kind.GENESIS:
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
