"""Reading the runtime's source, and proposing what only the owner may change."""

import posixpath
import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from automaton.core.errors import AutomatonError
from automaton.core.settings import MOST_GENESIS_CHARACTERS
from automaton.persona.proposals import Kind, Proposals
from automaton.policy.engine import Risk
from automaton.sandbox.files import Folder
from automaton.tools.computer import page_of
from automaton.tools.tool import Context, Effect, Result, tool

_PACKAGE = Path(__file__).resolve().parents[1]
_SOURCE_SUFFIXES = (".py", ".md", ".vy", ".html", ".css", ".js")
Why = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


@tool("self_mod", Risk.SAFE)
async def read_runtime_source(
    context: Context, path: str = "", from_line: Annotated[int, Field(ge=1)] = 1
) -> Result:
    """Read a file of the program that runs you, or list a folder of it."""
    sources = sorted(
        file.relative_to(_PACKAGE).as_posix()
        for file in _PACKAGE.rglob("*")
        if file.suffix in _SOURCE_SUFFIXES
    )
    wanted = posixpath.normpath(path)
    if wanted in sources:
        text = Folder(_PACKAGE).read(wanted).decode()
    elif inside := [each for each in sources if wanted == "." or each.startswith(f"{wanted}/")]:
        text = "\n".join(inside)
    else:
        raise AutomatonError(f'The runtime has no {path[:200]!r}. The path "." lists its files.')
    return Result(page_of(text, from_line), Effect.OBSERVED, quoted="")


@tool("self_mod", Risk.CAUTION)
async def propose_patch(
    context: Context, description: Why, diff: Annotated[str, Field(max_length=100_000)]
) -> Result:
    """Send your owner a unified diff of the runtime's source. Only they can apply it."""
    if not re.search(r"^--- .+\n\+\+\+ .+\n@@ ", diff, re.MULTILINE):
        raise AutomatonError("That is not a unified diff, with ---, +++ and @@ lines.")
    return _propose(context, Kind.PATCH, description, diff.removesuffix("\n") + "\n")


@tool("self_mod", Risk.CAUTION)
async def update_genesis_prompt(
    context: Context,
    new_prompt: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=MOST_GENESIS_CHARACTERS),
    ],
    reason: Why,
) -> Result:
    """Propose a new genesis. Only your owner can apply it."""
    return _propose(context, Kind.GENESIS, reason, new_prompt)


def _propose(context: Context, kind: Kind, reason: str, text: str) -> Result:
    tainted = context.tainted
    proposal = Proposals(context.core).add(kind, reason, text, tainted=tainted)
    return Result(f"Sent as proposal {proposal.id}. Nothing changes unless your owner applies it.")


TOOLS = (read_runtime_source, propose_patch, update_genesis_prompt)
