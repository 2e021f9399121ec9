"""Turns a server's reply into what the model reads and sees. Its files go to the workspace."""

import hashlib
import mimetypes
from dataclasses import dataclass

from automaton.agent.outputs import OUTPUTS_FOLDER, remove_oldest
from automaton.agent.pictures import MOST_PICTURES_AT_ONCE, Picture
from automaton.agent.readers import FileKind, FileView, view_file
from automaton.agent.tool import Effect, Resources, Result
from automaton.core.errors import AutomatonError
from automaton.core.text import count

MOST_FILES = 20
# Each is read by a process of its own.
_MOST_FILES_READ = 2 * MOST_PICTURES_AT_ONCE


@dataclass(frozen=True)
class Attachment:
    content: bytes
    media_type: str
    """What the server says it is. That chooses only the file's extension."""

    @property
    def path(self) -> str:
        kind = self.media_type.partition(";")[0].strip()
        # Python knows some only by their older names, such as audio/x-wav.
        known = map(mimetypes.guess_extension, (kind, kind.replace("/", "/x-")))
        extension = next(filter(None, known), ".bin")
        return f"{OUTPUTS_FOLDER}/mcp-{hashlib.sha256(self.content).hexdigest()[:12]}{extension}"


@dataclass(frozen=True)
class McpReply:
    parts: list[str | Attachment]
    failed: bool


async def result_of(resources: Resources, reply: McpReply) -> Result:
    lines, pictures, files = list[str](), list[Picture](), 0
    for part in reply.parts:
        if isinstance(part, str):
            lines.append(part)
        elif (files := files + 1) <= MOST_FILES:
            room = MOST_PICTURES_AT_ONCE - len(pictures)
            view = await _saved_and_read(resources, part, room, read=files <= _MOST_FILES_READ)
            lines.append(view.text)
            pictures += view.pictures
    if files > MOST_FILES:
        lines.append(f"[{count(files - MOST_FILES, 'more file')} left out: {MOST_FILES} are kept]")
    if files:
        remove_oldest(resources.workspace)
    text = "\n".join(lines) or "[no output]"
    if reply.failed:
        return Result(f"Error: {text}", Effect.REFUSED, pictures=tuple(pictures))
    return Result(text, Effect.OBSERVED, pictures=tuple(pictures))


async def _saved_and_read(
    resources: Resources, file: Attachment, room: int, *, read: bool
) -> FileView:
    """Save a file and show it, with `room` pictures at most.

    A fault is told and not raised, since the call has taken effect.
    """
    path, size = file.path, count(len(file.content), "byte")
    try:
        resources.workspace.write(path, file.content)
        place = f"{size} saved as {path}"
    except AutomatonError as error:
        place = f"{size} could not be saved: {error}"
    try:
        only: FileKind | None = None if room else "document"
        view = await view_file(resources, path, file.content, only=only) if read else None
    except AutomatonError as error:
        return FileView(f"[{place}; not shown: {error}]")
    if view is None:
        why = "" if read and room else "; not shown, since this result is full: use read_file"
        return FileView(f"[{place}{why}]")
    if left_out := view.pictures[room:]:
        place += f"; {count(len(left_out), 'picture')} of it not shown: use read_file"
    return FileView(f"[{place}]\n{view.text}", view.pictures[:room])
