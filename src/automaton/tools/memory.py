"""Remembering and recalling."""

from typing import Annotated

from pydantic import Field

from automaton.memory.facts import Fact
from automaton.policy.engine import Risk
from automaton.tools.tool import Context, Effect, Result, tool

Label = Annotated[str, Field(min_length=1, max_length=200)]
_MOST_RECALLED = 10


@tool("memory", Risk.SAFE, everyday=True)
async def remember_fact(
    context: Context, category: Label, key: Label, value: Annotated[str, Field(max_length=4000)]
) -> Result:
    """Keep a fact for later wakes. The same category and key replaces it."""
    context.facts.remember(Fact(category, key, value, context.tainted), context.origin)
    return Result("Kept.", Effect.CHANGED)


@tool("memory", Risk.SAFE, everyday=True)
async def recall_facts(context: Context, query: str = "") -> Result:
    """Search your facts by words; with no query, the newest."""
    facts = context.facts
    found = facts.search(query, _MOST_RECALLED) if query.strip() else facts.latest(_MOST_RECALLED)
    return Result("\n".join(map(str, found)) or "No fact matches.")


TOOLS = (remember_fact, recall_facts)
