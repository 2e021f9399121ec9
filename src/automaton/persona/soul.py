"""The agent's account of itself, in `self/SOUL.md`."""

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.persona.change_log import Change, ChangeLog, mark
from automaton.persona.folder import SelfFolder
from automaton.persona.soul_format import PURPOSE, WRITTEN, Soul
from automaton.persona.words import alignment

SOUL = "SOUL.md"
# Not a copy of the genesis, which would go stale when the owner changes that.
FOLLOWS_GENESIS = "What my genesis says."
_LAST_SOUND = "soul"


def newborn_soul(name: str) -> str:
    return f"# {name}\n\n## {PURPOSE.title}\n{FOLLOWS_GENESIS}\n"


class SoulFile:
    """As it is now. While the file is broken, `soul` is the last version that was not."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._log = ChangeLog(core)
        self.problem: str | None = None
        folder, last = SelfFolder(core), core.database.recall(_LAST_SOUND)
        newborn = newborn_soul(core.settings.name)
        try:
            text, self.tainted = folder.text(SOUL) or newborn, self._log.is_tainted(SOUL)
            self.soul = _parsed(text)
        except AutomatonError as error:
            self.problem = str(error)
            text, self.tainted = last or (newborn, False)
            self.soul = Soul.parse(text)
        if last != [text, self.tainted]:
            core.database.keep(_LAST_SOUND, [text, self.tainted])
        folder.report_skipped("soul", [self.problem] if self.problem else [])

    def editable(self) -> Soul:
        """Writing over a broken file would lose what the owner was in the middle of."""
        if self.problem:
            raise AutomatonError(f"{self.problem} Only the owner can mend it.")
        return self.soul

    @property
    def own_purpose(self) -> str:
        """Empty while it says no more than the genesis."""
        purpose = self.soul.text_of(PURPOSE)
        usual = (FOLLOWS_GENESIS.split(), self._core.settings.genesis.split())
        return "" if purpose.split() in usual else purpose

    @property
    def alignment(self) -> float:
        purpose = self.own_purpose
        return round(alignment(purpose, self._core.settings.genesis), 4) if purpose else 1.0

    def history(self) -> list[tuple[int, Change]]:
        """Each change with the version that it made. Version 1 is the one from birth."""
        return list(enumerate(self._log.touching(SOUL), start=2))


def soul_section(core: Core) -> str:
    """For the prompt: only what was written, and is not said elsewhere."""
    file = SoulFile(core)
    shown = [
        str(part)
        for part in file.soul.parts
        if part.text
        and (part.section is None or part.section in WRITTEN)
        and (part.section != PURPOSE or file.own_purpose)
    ]
    return "\n".join([f"# Your soul{mark(file.tainted)}", *shown]) if shown else ""


def _parsed(text: str) -> Soul:
    try:
        return Soul.parse(text)
    except AutomatonError as error:
        raise AutomatonError(f"self/{SOUL} cannot be used. {error}") from None
