"""SOUL.md: its sections, their other names and their limits. What is not known is kept as it is."""

import re
from dataclasses import dataclass, replace

from automaton.core.errors import AutomatonError
from automaton.persona.front_matter import split_front_matter

_MOST_ITEM_CHARACTERS = 500
_MOST_FREE_CHARACTERS = 4000
_HEADING = re.compile(r" {0,3}(#{1,6})\s*(.*)")
_BULLET = re.compile(r"\s*(?:[-*+\u2022\u2013]|\d{1,3}[.)])\s+")


@dataclass(frozen=True)
class Section:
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


PURPOSE = Section("Core Purpose", ("Mission", "Purpose"), most_characters=2000)
STRATEGY = Section("Strategy", most_characters=3000)
WRITTEN = (
    PURPOSE,
    Section("Values", most_items=20),
    Section("Behavioral Guidelines", ("Behavioural Guidelines", "Guidelines"), most_items=30),
    Section("Personality", most_characters=1000),
    Section("Boundaries", most_items=20),
    STRATEGY,
)
CAPABILITIES = Section("Capabilities")
RELATIONSHIPS = Section("Relationships", ("Children",))
FINANCES = Section("Financial Character", ("Financial History",))
_ALL = (*WRITTEN, CAPABILITIES, RELATIONSHIPS, FINANCES, Section("Genesis Prompt"))


def section_named(name: str) -> Section | None:
    """`corePurpose`, `core_purpose` and `Core purpose:` are one name."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalpha, text)).lower()

    return next((s for s in _ALL if letters(name) in map(letters, (s.title, *s.aliases))), None)


def items_of(text: str) -> list[str]:
    """A line is an item, unless it is indented and has no bullet: then it goes on with the last."""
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
class Part:
    section: Section | None
    """None for the opening text, and for a section of the owner's own."""
    heading: str
    text: str

    def __str__(self) -> str:
        return f"{self.heading}\n{self.text}".strip()


@dataclass(frozen=True)
class Soul:
    front_matter: str = ""
    parts: tuple[Part, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Soul":
        front_matter, body = split_front_matter(text)
        blocks: list[tuple[Section | None, str, list[str]]] = [(None, "", [])]
        for line in body.splitlines():
            heading = _HEADING.fullmatch(line)
            # The first `#` line is the agent's name, even if that is Mission.
            is_title = heading and heading[1] == "#" and len(blocks) == 1
            section = section_named(heading[2]) if heading and not is_title else None
            if heading and (section or len(heading[1]) <= 2):
                blocks.append((section, line.strip(), []))
            else:
                blocks[-1][2].append(line.rstrip())
        parts = (Part(section, head, "\n".join(lines).strip()) for section, head, lines in blocks)
        return cls(front_matter, tuple(part for part in parts if str(part)))._checked()

    def text_of(self, section: Section) -> str:
        return "\n".join(part.text for part in self.parts if part.section == section).strip()

    def with_text(self, section: Section, text: str) -> "Soul":
        """A new section takes its place in the usual order. Empty text removes one."""
        sections = [part.section for part in self.parts]
        later = _ALL[_ALL.index(section) + 1 :]
        usual = next((at for at, each in enumerate(sections) if each in later), len(sections))
        at = sections.index(section) if section in sections else usual
        parts = [part for part in self.parts if part.section != section]
        if text:
            parts.insert(at, Part(section, f"## {section.title}", text))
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
