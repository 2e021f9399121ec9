"""Lets the model read and write files."""

import codecs
import posixpath
from typing import Annotated

from pydantic import Field

from automaton.agent.outputs import CONVERSATION_FILE, MOST_RESULT_CHARACTERS
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.readers import page_asked, view_file
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.errors import AutomatonError
from automaton.core.text import Origin, count
from automaton.sandbox.files import Folder

_PAGE_CHARACTERS = MOST_RESULT_CHARACTERS - 200
FilePath = Annotated[str, Field(min_length=1, max_length=4096)]


@tool("computer", Risk.SAFE, OpenTo.STRANGERS, everyday=True)
async def read_file(
    context: Context, path: FilePath, from_line: Annotated[int, Field(ge=1)] = 1
) -> Result:
    """Read text, PDF, DOCX or XLSX, in pages, or look at an image."""
    asked, path = path, page_asked(path)[0]
    home, absolute = context.core.home, posixpath.normpath(context.workspace.root / path)
    hidden = context.origin is Origin.STRANGER or ".git" in absolute.lower().split("/")
    read_only = [] if hidden else [Folder(home.self_folder), Folder(home.records)]
    folder = next((each for each in read_only if each.holds(absolute)), None)
    content = folder.read(absolute) if folder else context.workspace.read(path)
    if view := await view_file(context, asked, content):
        return Result(page_of(view.text, from_line), Effect.OBSERVED, pictures=view.pictures)
    page = page_of(_text(path, content), from_line)
    if absolute == str(home.records / CONVERSATION_FILE):
        # Only the owner's words stand unquoted there.
        quoted = "\n".join(line for line in page.splitlines() if line.startswith(">"))
        return Result(page, Effect.OBSERVED, quoted=quoted)
    return Result(page, Effect.OBSERVED)


@tool("computer", Risk.CAUTION, OpenTo.STRANGERS, everyday=True)
async def write_file(context: Context, path: FilePath, content: str) -> Result:
    """Create or replace a file, making its folders."""
    context.workspace.write(path, content.encode())
    return Result("Written.", Effect.CHANGED)


@tool("computer", Risk.CAUTION, OpenTo.STRANGERS, everyday=True)
async def edit_file(
    context: Context, path: FilePath, old_text: Annotated[str, Field(min_length=1)], new_text: str
) -> Result:
    """Replace old_text, which must occur exactly once in the file."""
    # As bytes, so that nothing outside the edit changes.
    content, old, new = context.workspace.read(path), old_text.encode(), new_text.encode()
    _text(path, content)  # Or the file would end up with two encodings.
    if b"\r\n" in content and b"\r" not in old + new:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if (found := content.count(old)) != 1:
        advice = "Include more of the lines around it" if found else "Copy it exactly from the file"
        shown = repr(old_text[:60])
        raise AutomatonError(f"{shown} occurs {count(found, 'time')} in {path}. {advice}.")
    context.workspace.write(path, content.replace(old, new))
    return Result("Edited.", Effect.CHANGED)


def _text(path: str, content: bytes) -> str:
    """Decode a file, or say how to convert it. Its encoding is never guessed."""
    if b"\0" in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise AutomatonError(f"{path} is binary ({len(content):,} bytes). Inspect it with exec.")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise AutomatonError(
            f"{path} is not UTF-8 (line {line}), and is untouched. Convert a copy with exec, as in "
            "`iconv -f WINDOWS-1252 -t UTF-8 IN > OUT`, or with -f UTF-16 if it begins with the "
            "bytes FF FE or FE FF."
        ) from None


def page_of(text: str, from_line: int) -> str:
    if not text:
        return "[empty file]"
    lines = text.count("\n") + (not text.endswith("\n"))
    if from_line > lines:
        raise AutomatonError(f"The file has only {count(lines, 'line')}.")
    rest = text.split("\n", from_line - 1)[-1]
    if len(rest) <= _PAGE_CHARACTERS:
        return rest
    page, newline, _ = rest[:_PAGE_CHARACTERS].rpartition("\n")
    if not newline:
        return f"{rest[:_PAGE_CHARACTERS]}\n[line {from_line} of {lines} is cut; see it with exec]"
    following = from_line + page.count("\n") + 1
    return f"{page}\n[{lines} lines in all; continue with from_line={following}]"


TOOLS = (read_file, write_file, edit_file)
