"""Lets features turn files that are not plain text into text and pictures for the model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from automaton.agent.outputs import FILES_FOLDER
from automaton.agent.pictures import MOST_PICTURES_AT_ONCE, Picture
from automaton.agent.tool import Resources
from automaton.core.errors import AutomatonError
from automaton.core.features import Hook
from automaton.core.inbox import Message
from automaton.core.text import Origin
from automaton.sandbox.files import Folder

FileKind = Literal["picture", "document"]


@dataclass(frozen=True)
class FileView:
    """Holds what the model gets to see of a file."""

    text: str
    """All of a document, or one line about a picture."""
    pictures: tuple[Picture, ...] = ()


NO_PICTURES = FileView("")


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


async def handed_in_pictures(resources: Resources, messages: Sequence[Message]) -> FileView:
    """Read the first pictures that came with the owner's messages, with a line about each."""
    core, pictures, lines = resources.core, list[Picture](), []
    originals = Folder(core.home.records / FILES_FOLDER)
    from_owner = (message for message in messages if message.origin is Origin.OWNER)
    for name in (name for message in from_owner for name in core.inbox.files_of(message)):
        if len(pictures) >= MOST_PICTURES_AT_ONCE:
            lines.append("[No more pictures are shown at once. read_file shows any other.]")
            break
        try:
            view = await view_file(resources, name, originals.read(name), only="picture")
        except AutomatonError as error:
            lines.append(f"[Not shown: {error}]")
        else:
            for picture in view.pictures if view else ():
                pictures.append(picture)
                lines.append(f"[Picture {len(pictures)} below is {name}]")
    return FileView("\n".join(lines), tuple(pictures))
