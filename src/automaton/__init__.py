"""A runtime for an AI agent that pays its own way, and its API for tools and host programs."""

import logging

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "Agent",
    "Approval",
    "AutomatonError",
    "Child",
    "Completed",
    "Effect",
    "Entry",
    "ExtensionTool",
    "Identity",
    "Notice",
    "Result",
    "Risk",
    "Settings",
    "Skill",
    "Status",
    "Store",
    "ToolContext",
    "Turn",
    "Usd",
    "tool",
]

# Every command imports this file, so it loads neither the API nor even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from automaton.exports import (
        Agent,
        Approval,
        AutomatonError,
        Child,
        Completed,
        Effect,
        Entry,
        ExtensionTool,
        Identity,
        Notice,
        Result,
        Risk,
        Settings,
        Skill,
        Status,
        Store,
        ToolContext,
        Turn,
        Usd,
        tool,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from automaton import exports

        return getattr(exports, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
