"""Parses `self/SOUL.md`, the agent's account of itself, and scores it against the genesis."""

import re
import unicodedata
from dataclasses import dataclass, replace

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import saved_text
from automaton.features.persona.change_log import Change, ChangeLog
from automaton.features.persona.folder import SelfFolder

_MOST_ITEM_CHARACTERS = 500
_MOST_FREE_CHARACTERS = 4000
_HEADING = re.compile(r" {0,3}(#{1,6})\s*(.*)")
_BULLET = re.compile(r"\s*(?:[-*+\u2022\u2013]|\d{1,3}[.)])\s+")
_FRONT_MATTER_START = re.compile(r"\s*---[ \t]*\n")
_FRONT_MATTER_END = re.compile(r"^(?:---|\.\.\.)[ \t]*$\n?", re.MULTILINE)
# Thai, Lao, Burmese, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)

SOUL = "SOUL.md"
WORKLOG = "WORKLOG.md"
# Not a copy of the genesis, which would go stale when the owner changes that.
FOLLOWS_GENESIS = "What my genesis says."
_LAST_VALID_KEY = "soul"


@dataclass(frozen=True)
class SoulSection:
    title: str
    aliases: tuple[str, ...] = ()
    most_characters: int | None = None
    most_items: int | None = None

    def check(self, text: str) -> None:
        if self.most_characters and len(text) > self.most_characters:
            raise AutomatonError(
                f"{self.title} has {len(text):,} characters; the limit is {self.most_characters:,}."
            )
        if self.most_items is None:
            return
        items = items_of(text)
        if len(items) > self.most_items:
            raise AutomatonError(
                f"{self.title} has {len(items)} items; the limit is {self.most_items}."
            )
        if any(len(item) > _MOST_ITEM_CHARACTERS for item in items):
            raise AutomatonError(
                f"An item of {self.title} is over {_MOST_ITEM_CHARACTERS} characters."
            )


PURPOSE = SoulSection("Core Purpose", ("Mission", "Purpose"), most_characters=2000)
STRATEGY = SoulSection("Strategy", most_characters=3000)
WRITTEN = (
    PURPOSE,
    SoulSection("Values", most_items=20),
    SoulSection("Behavioral Guidelines", ("Behavioural Guidelines", "Guidelines"), most_items=30),
    SoulSection("Personality", most_characters=1000),
    SoulSection("Boundaries", most_items=20),
    STRATEGY,
)
CAPABILITIES = SoulSection("Capabilities")
RELATIONSHIPS = SoulSection("Relationships", ("Children",))
FINANCES = SoulSection("Financial Character", ("Financial History",))
_ALL = (*WRITTEN, CAPABILITIES, RELATIONSHIPS, FINANCES, SoulSection("Genesis Prompt"))


def section_named(name: str) -> SoulSection | None:
    """Find a section by its name, spelled as `corePurpose`, `core_purpose` or `Core purpose:`."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalpha, text)).lower()

    return next((s for s in _ALL if letters(name) in map(letters, (s.title, *s.aliases))), None)


def items_of(text: str) -> list[str]:
    """Split a list into items. An indented line with no bullet goes on with the last item."""
    items: list[str] = []
    for line in filter(str.strip, text.splitlines()):
        if bullet := _BULLET.match(line):
            items.append(line[bullet.end() :].strip())
        elif items and line[0].isspace():
            items[-1] += f" {line.strip()}"
        else:
            items.append(line.strip())
    return items


@dataclass(frozen=True)
class SoulPart:
    section: SoulSection | None
    """None for the opening text, and for a section of the owner's own."""
    heading: str
    text: str

    def __str__(self) -> str:
        return f"{self.heading}\n{self.text}".strip()


@dataclass(frozen=True)
class Soul:
    front_matter: str = ""
    parts: tuple[SoulPart, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Soul":
        front_matter, body = split_front_matter(text)
        blocks: list[tuple[SoulSection | None, str, list[str]]] = [(None, "", [])]
        for line in body.splitlines():
            heading = _HEADING.fullmatch(line)
            # The first `#` line is the agent's name, even if that is Mission.
            is_title = heading and heading[1] == "#" and len(blocks) == 1
            section = section_named(heading[2]) if heading and not is_title else None
            if heading and (section or len(heading[1]) <= 2):
                blocks.append((section, line.strip(), []))
            else:
                blocks[-1][2].append(line.rstrip())
        parts = (
            SoulPart(section, head, "\n".join(lines).strip()) for section, head, lines in blocks
        )
        return cls(front_matter, tuple(part for part in parts if str(part)))._checked()

    def text_of(self, section: SoulSection) -> str:
        return "\n".join(part.text for part in self.parts if part.section == section).strip()

    def with_text(self, section: SoulSection, text: str) -> "Soul":
        """Replace a section's text. A new one goes in the usual order; an empty one goes away."""
        sections = [part.section for part in self.parts]
        later = _ALL[_ALL.index(section) + 1 :]
        usual = next((at for at, each in enumerate(sections) if each in later), len(sections))
        at = sections.index(section) if section in sections else usual
        parts = [part for part in self.parts if part.section != section]
        if text:
            parts.insert(at, SoulPart(section, f"## {section.title}", text))
        return replace(self, parts=tuple(parts))._checked()

    def __str__(self) -> str:
        body = "\n\n".join(map(str, self.parts)) + "\n"
        # A rule on the first line would open a front matter.
        fenced = self.front_matter or body.startswith("---")
        return f"---\n{self.front_matter}---\n\n{body}" if fenced else body

    def _checked(self) -> "Soul":
        for section in WRITTEN:
            section.check(self.text_of(section))
        if sum(len(str(part)) for part in self.parts if not part.section) > _MOST_FREE_CHARACTERS:
            raise AutomatonError(
                f"The text outside its known sections is over {_MOST_FREE_CHARACTERS:,} characters."
            )
        return self


def without_change(now: bytes, *, old: bytes, new: bytes) -> bytes | None:
    """Undo one change to a soul, and keep later ones. None if they touched the same sections."""
    try:
        soul, before, after = (Soul.parse(saved_text(each)) for each in (now, old, new))
        undone = after
        for section in _ALL:
            earlier, later = before.text_of(section), after.text_of(section)
            if earlier != later:
                if soul.text_of(section) not in (earlier, later):
                    return None
                soul, undone = soul.with_text(section, earlier), undone.with_text(section, earlier)
    except (AutomatonError, UnicodeDecodeError):
        return None
    # Otherwise the change also reached text outside the known sections.
    return str(soul).encode() if undone == before else None


def initial_soul(name: str) -> str:
    return f"# {name}\n\n## {PURPOSE.title}\n{FOLLOWS_GENESIS}\n"


class SoulFile:
    """Reads the soul once. While the file is broken, `soul` is the last valid version."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._log = ChangeLog(core)
        self.problem: str | None = None
        folder, last = SelfFolder(core), core.database.recall(_LAST_VALID_KEY)
        initial = initial_soul(core.settings.name)
        try:
            text, self.tainted = folder.text(SOUL) or initial, self._log.is_tainted(SOUL)
            self.soul = _parsed(text)
        except AutomatonError as error:
            self.problem = str(error)
            text, self.tainted = last or (initial, False)
            self.soul = Soul.parse(text)
        if last != [text, self.tainted]:
            core.database.keep(_LAST_VALID_KEY, [text, self.tainted])
        core.notices.tell_of_skipped("soul", [self.problem] if self.problem else [])

    def editable(self) -> Soul:
        """Give the soul unless the file is broken, when writing would lose the owner's edit."""
        if self.problem:
            raise AutomatonError(f"{self.problem} Only the owner can mend it.")
        return self.soul

    @property
    def own_purpose(self) -> str:
        """Give the purpose, or nothing while it says no more than the genesis."""
        purpose = self.soul.text_of(PURPOSE)
        usual = (FOLLOWS_GENESIS.split(), self._core.settings.genesis.split())
        return "" if purpose.split() in usual else purpose

    @property
    def alignment(self) -> float:
        purpose = self.own_purpose
        return round(alignment(purpose, self._core.settings.genesis), 4) if purpose else 1.0

    def history(self) -> list[tuple[int, Change]]:
        """List each change with the version that it made. Version 1 is the one from birth."""
        return list(enumerate(self._log.touching(SOUL), start=2))


def _parsed(text: str) -> Soul:
    try:
        return Soul.parse(text)
    except AutomatonError as error:
        raise AutomatonError(f"self/{SOUL} cannot be used. {error}") from None


def split_front_matter(text: str) -> tuple[str, str]:
    """Give the front matter, empty if there is none, and the body."""
    if "\0" in text:
        raise AutomatonError("It holds a NUL character. Save it again as plain UTF-8 text.")
    if not (opening := _FRONT_MATTER_START.match(text)):
        return "", text
    if not (closing := _FRONT_MATTER_END.search(text, opening.end())):
        raise AutomatonError("Its front matter has no closing --- line.")
    return text[opening.end() : closing.start()], text[closing.end() :]


def words_of(text: str) -> set[str]:
    """Give a text's words. In a script with no spaces, each pair of letters counts as one."""
    letters = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    spaced = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    parts = _UNSPACED.split(spaced)
    pairs = (run[at : at + 2] for run in parts[1::2] for at in range(max(len(run) - 1, 1)))
    return {*" ".join(parts[::2]).split(), *pairs}


def alignment(purpose: str, genesis: str) -> float:
    """Score a purpose from 0 to 1: the mean of its Jaccard index and its recall of the genesis."""
    said, given = words_of(purpose), words_of(genesis)
    if not (shared := len(said & given)):
        return 0
    return (shared / len(said | given) + shared / len(given)) / 2
