"""Checks the constitution against the seal that the database holds of it."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import resources

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import read_owners_file, write_atomically
from automaton.core.notices import NoticeKind
from automaton.core.text import unified_diff

_MOST_BYTES = 32_000
_KEY = "constitution"


class ConstitutionError(AutomatonError):
    """Keeps the agent from thinking. The owner has already been told."""


@dataclass(frozen=True)
class Seal:
    sha256: str
    text: str


def founding_constitution() -> str:
    return resources.files(__package__).joinpath("constitution.md").read_text(encoding="utf-8")


class Constitution:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._path = core.home.constitution

    def found(self, text: str) -> None:
        """Write and seal a newborn's constitution."""
        write_atomically(self._path, text)
        self._core.database.keep(_KEY, asdict(Seal(digest(text), text)))

    @property
    def seal(self) -> Seal | None:
        stored = self._core.database.recall(_KEY)
        return Seal(**stored) if stored else None

    def checked(self) -> str:
        """Give the text if it matches its seal, or raise. The file is read only once."""
        seal = self.seal
        try:
            text = self.on_file()
            if seal is None or digest(text) != seal.sha256:
                raise AutomatonError(f"{self._path} is not the text that was sealed.")
        except AutomatonError as error:
            problem = (
                f"{error} The agent does not think until `automaton constitution --restore` puts "
                "the sealed text back, or `automaton constitution --accept` seals your own edit."
            )
            self._core.notices.tell(NoticeKind.FAULT, problem, dedupe_key=_KEY)
            raise ConstitutionError(problem) from None
        self._core.notices.clear(_KEY)
        return text

    def review(self) -> None:
        """Warn the owner now, and not only when the agent next has a reason to think."""
        with suppress(ConstitutionError):
            self.checked()

    def on_file(self) -> str:
        try:
            return read_owners_file(self._path, _MOST_BYTES)
        except FileNotFoundError:
            raise AutomatonError(f"{self._path} is missing.") from None
        except OSError as error:
            raise AutomatonError(f"{self._path} cannot be read: {error.strerror}.") from None

    def restore(self) -> None:
        seal = self.seal
        if seal is None or digest(seal.text) != seal.sha256:
            raise AutomatonError(
                f"The database holds no intact sealed text. Check {self._path}, then seal it with "
                "`automaton constitution --accept`."
            )
        write_atomically(self._path, seal.text)
        self._settled(f"restored the constitution {seal.sha256}")

    def accept(self) -> None:
        text = self.on_file()
        if not text.strip():
            raise AutomatonError(f"{self._path} is empty. Write it, or use --restore.")
        with self._core.database.transaction():
            self._core.database.keep(_KEY, asdict(Seal(digest(text), text)))
            self._settled(f"sealed the constitution {digest(text)}:\n{text}")

    def _settled(self, act: str) -> None:
        self._core.audit.record("owner", act)
        self._core.notices.clear(_KEY)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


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
    difference = unified_diff("constitution.md", (sealed or "").encode(), on_file.encode())
    return ConstitutionView(False, sha256, sealed, difference)


def restore_constitution(core: Core) -> None:
    Constitution(core).restore()
    core.process.nudge()


def accept_constitution(core: Core) -> None:
    Constitution(core).accept()
    core.process.nudge()
