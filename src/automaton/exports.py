"""Gathers what `import automaton` gives: the kernel's API, with the built-in features' parts."""

from typing import TYPE_CHECKING

from automaton.agent.extension_api import ExtensionTool, Identity, Store, ToolContext, tool
from automaton.agent.journal import Turn
from automaton.agent.policy import Risk
from automaton.agent.tool import Effect, Result
from automaton.api.agent import BaseAgent
from automaton.core.approvals import Approval
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice
from automaton.core.settings import settings_model
from automaton.core.usd import Usd
from automaton.features.children.public import Child, tree
from automaton.features.skills.public import Skill, Skills
from automaton.money.books import Entry
from automaton.runtime.views import Status
from automaton.sandbox.confinement import Completed

if TYPE_CHECKING:
    from automaton.core.settings import Settings
else:
    Settings = settings_model()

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


class Agent(BaseAgent):
    """Acts with the owner's authority. Any thread may use it, whether or not the agent runs."""

    def skills(self) -> list[Skill]:
        return Skills(self._core).all()

    def children(self) -> list[Child]:
        """List every descendant, depth first, as of the root's last visit."""
        return tree(self._core)
