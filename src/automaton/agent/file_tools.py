"""Lets the model run commands, and read and write files."""

import posixpath
from typing import Annotated

from pydantic import Field

from automaton.agent.outputs import CONVERSATION_FILE, MOST_RESULT_CHARACTERS
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.errors import AutomatonError
from automaton.core.text import Origin, count
from automaton.sandbox.files import Folder

_PAGE_CHARACTERS = MOST_RESULT_CHARACTERS - 200
FilePath = Annotated[str, Field(min_length=1, max_length=4096)]


@tool("computer", Risk.CAUTION, OpenTo.STRANGERS, everyday=True)
async def exec(
    context: Context,
    command: str,
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120,
    secrets: tuple[str, ...] = (),
) -> Result:
    """Run a shell command in the workspace (120 s by default). Returns its output, and the exit
    status unless 0."""
    done = await context.shell.run(command, timeout_seconds, secrets=secrets)
    return Result(done.report or "[no output]", Effect.OBSERVED, failed=not done.succeeded)


@tool("computer", Risk.SAFE, OpenTo.STRANGERS, everyday=True)
async def read_file(
    context: Context, path: FilePath, from_line: Annotated[int, Field(ge=1)] = 1
) -> Result:
    """Read a text file. A long one comes in pages."""
    home, absolute = context.core.home, posixpath.normpath(context.workspace.root / path)
    hidden = context.origin is Origin.STRANGER or ".git" in absolute.lower().split("/")
    read_only = [] if hidden else [Folder(home.self_folder), Folder(home.records)]
    folder = next((each for each in read_only if each.holds(absolute)), None)
    content = folder.read(absolute) if folder else context.workspace.read(path)
    if b"\0" in content:
        raise AutomatonError(f"{path} is binary ({len(content):,} bytes). Inspect it with exec.")
    page = page_of(content.decode(errors="replace"), from_line)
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
    if b"\r\n" in content and b"\r" not in old + new:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if (found := content.count(old)) != 1:
        advice = "Include more of the lines around it" if found else "Copy it exactly from the file"
        shown = repr(old_text[:60])
        raise AutomatonError(f"{shown} occurs {count(found, 'time')} in {path}. {advice}.")
    context.workspace.write(path, content.replace(old, new))
    return Result("Edited.", Effect.CHANGED)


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


TOOLS = (exec, read_file, write_file, edit_file)
