"""The face for Python programs. `automaton` hands these names on."""

from automaton.agent.extension_api import ExtensionTool, Identity, Store, ToolContext, tool
from automaton.agent.journal import Turn
from automaton.agent.policy import Risk
from automaton.agent.tool import Effect, Result
from automaton.api.agent import Agent
from automaton.core.approvals import Approval
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice
from automaton.core.settings import Settings
from automaton.core.usd import Usd
from automaton.features.children.admin import Child
from automaton.features.skills.library import Skill
from automaton.money.books import Entry
from automaton.runtime.views import Status
from automaton.sandbox.confinement import Completed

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
