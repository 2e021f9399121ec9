"""The soul, as the owner sees it."""

from dataclasses import dataclass

from automaton.core.base import Core
from automaton.persona.change_log import Author, Change
from automaton.persona.changes import Changes
from automaton.persona.soul import SoulFile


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
