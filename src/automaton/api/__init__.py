"""The face for Python programs. `automaton` hands these names on."""

from automaton.api.agent import Agent
from automaton.core.errors import AutomatonError
from automaton.core.money import Usd
from automaton.core.notices import Notice
from automaton.core.settings import Settings
from automaton.ledger.books import Entry
from automaton.mind.journal import Turn
from automaton.owner.family import Child
from automaton.owner.views import Status
from automaton.persona.skills import Skill
from automaton.policy.approvals import Approval
from automaton.policy.engine import Risk
from automaton.sandbox.command import Completed
from automaton.tools.extensions.context import Identity, ToolContext
from automaton.tools.extensions.definition import ExtensionTool, tool
from automaton.tools.extensions.store import Store
from automaton.tools.tool import Effect, Result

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
