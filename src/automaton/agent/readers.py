"""Lets features turn files that are not plain text into text and pictures for the model."""

import re
from dataclasses import dataclass
from typing import Literal, Protocol

from automaton.agent.pictures import Picture
from automaton.agent.tool import Resources
from automaton.core.features import Hook

FileKind = Literal["picture", "document"]


@dataclass(frozen=True)
class FileView:
    """Holds what the model gets to see of a file."""

    text: str
    """All of a document, or one line about a picture."""
    pictures: tuple[Picture, ...] = ()


class FileReader(Protocol):
    def kind_of(self, content: bytes) -> FileKind | None:
        """Tell from the first bytes what it would read this as. It parses nothing."""

    async def view(self, resources: Resources, name: str, content: bytes) -> FileView:
        """Parse it in the sandbox, or raise an AutomatonError that says why it cannot be read."""


FILE_READERS = Hook[FileReader]("file_reader")


def page_asked(name: str) -> tuple[str, int | None]:
    """Split off a closing `#page=N`, which asks a reader for that page as a picture."""
    asked = re.search(r"#page=([1-9]\d{0,8})$", name)
    return (name[: asked.start()], int(asked[1])) if asked else (name, None)


async def view_file(
    resources: Resources, name: str, content: bytes, *, only: FileKind | None = None
) -> FileView | None:
    """Have the first reader that knows this kind of file read it. None if there is none."""
    for reader in FILE_READERS:
        if (kind := reader.kind_of(content)) and only in (None, kind):
            return await reader.view(resources, name, content)
    return None
