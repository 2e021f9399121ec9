"""Searching every tool by words, since the prompt has room for only some of the names."""

import math
import re
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from automaton.core.text import excerpt
from automaton.policy.engine import Risk
from automaton.tools.tool import Context, Effect, Result, Tool, tool

_PAGE = 10
_NAME_WEIGHT = 3


def finder(every_tool: Callable[[], list[Tool]], built_in: Callable[[], list[Tool]]) -> Tool:
    @tool("catalogue", Risk.SAFE)
    async def find_tools(
        context: Context,
        query: Annotated[str, Field(max_length=300)],
        page: Annotated[int, Field(ge=1)] = 1,
    ) -> Result:
        """Search all tools, listed or not, by words in their names and descriptions."""
        found = _ranked(every_tool(), query)
        shown, later = found[(page - 1) * _PAGE : page * _PAGE], found[page * _PAGE :]
        lines = [f"{each.name}: {excerpt(each.description, 160)}" for each in shown]
        own = {each.name for each in built_in()}
        added = [line for line, each in zip(lines, shown, strict=True) if each.name not in own]
        if later:
            lines.append(f"[{len(later)} more; continue with page={page + 1}]")
        text = "\n".join(lines) or "No tool matches. Try other words."
        return Result(text, Effect.OBSERVED, quoted="\n".join(added))

    return find_tools


def _ranked(tools: list[Tool], query: str) -> list[Tool]:
    """A rare word counts for more. Parts of words match, so it works in scripts with no spaces."""
    texts = [(each.name.casefold(), each.description.casefold()) for each in tools]
    scores = [math.inf if name == query.strip().casefold() else 0.0 for name, _ in texts]
    for word in sorted(set(re.findall(r"[^\W_]+", query.casefold()))):
        stem = re.sub(r"(?<=\w{3})(ing|ed|es|s)$", "", word)
        hits = [_NAME_WEIGHT * (stem in name) + (stem in text) for name, text in texts]
        rarity = math.log(1 + len(tools) / (1 + sum(map(bool, hits))))
        scores = [score + hit * rarity for score, hit in zip(scores, hits, strict=True)]
    best_first = sorted(zip(scores, tools, strict=True), key=lambda pair: -pair[0])
    return [each for score, each in best_first if score]
