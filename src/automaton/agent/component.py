"""Defines a feature's part in a running agent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from automaton.agent.catalogue import Catalogue
from automaton.agent.heartbeat import Task
from automaton.agent.journal import Turn, Wake
from automaton.agent.policy import Rule
from automaton.agent.subconversations import Subconversations
from automaton.agent.tool import Resources, ToolSource
from automaton.core.features import Hook
from automaton.core.inbox import Message
from automaton.core.routes import Route
from automaton.core.workers import Routine, Workers
from automaton.models.metered import Inference


@dataclass(frozen=True)
class Kernel:
    """Holds what the kernel gives each component."""

    resources: Resources
    inference: Inference
    catalogue: Catalogue
    subconversations: Subconversations
    routes: Callable[[], list[Route]]
    """Gives the routes of every component, to the one that serves them."""


@dataclass
class Instructions:
    """Collects what features add to the instructions that stay the same from turn to turn."""

    parent: str | None = None
    """The name of the agent that started this one."""
    before_genesis: list[str] = field(default_factory=list)
    after_genesis: list[str] = field(default_factory=list)


class BriefingView(Protocol):
    """Shows a component the prompt that is being written, so that it repeats nothing."""

    wake: Wake
    messages: Sequence[Message]
    """Those that this turn reads."""
    opens: bool
    """Whether this turn gets the briefing's sections, as a wake's first does."""

    @property
    def fresh(self) -> bool:
        """Say whether the owner has just asked for a new conversation."""

    @property
    def turns_shown(self) -> Sequence[Turn]:
        """List the turns that the model can see already."""

    def shows(self, text: str) -> bool:
        """Say whether the model can see this text already."""

    def was_refused(self, wake: int | None) -> bool:
        """Say whether the model refused that wake's work."""

    def stored_text(self, heading: str, lines: Sequence[str]) -> str:
        """Make a section of stored lines, and screen those that came from outside."""


class Component:
    """Is built once in the agent's process, and builds its feature's stores and workers once.

    Each method adds something to the agent, and adds nothing unless it is overridden.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.core = kernel.resources.core

    # What the model may do

    def tool_sources(self) -> Sequence[ToolSource]:
        """Offer tools that come and go. Fixed ones belong in the hook `tools`."""
        return ()

    def rules(self) -> Sequence[Rule]:
        """Add rules to the policy."""
        return ()

    # What the model reads

    def instruct(self, instructions: Instructions) -> None:
        """Add to the instructions. They are paid for at every turn."""

    def briefing(self, view: BriefingView) -> Sequence[str]:
        """Add sections to the first prompt of a wake."""
        return ()

    def recall(self, view: BriefingView) -> str:
        """Add what bears on the messages of this turn, after the briefing."""
        return ""

    def on_messages_read(self, wake: Wake, messages: Sequence[Message]) -> None:
        """Note what the model has read, in the transaction that saves its answer."""

    def on_turn_done(self, wake: Wake, *, tainted: bool) -> None:
        """Note the wake's last turn, in the transaction that saves its last result."""

    # Work in the background

    def tasks(self) -> Sequence[Task]:
        """Add tasks to the heartbeat, which runs them each minute or on a schedule."""
        return ()

    def routines(self, workers: Workers) -> Sequence[Routine]:
        """Add work that runs whenever something has happened."""
        return ()

    def routes(self) -> Sequence[Route]:
        """Add routes to the agent's public port."""
        return ()

    # The life of the process

    def start(self) -> None:
        """Clear up after the last process. It runs once, under the home's lock."""

    async def catch_up(self) -> None:
        """Fetch what the owner ordered while the process was down, before any work starts."""

    def before_tick(self) -> None:
        """Catch up with files and the clock, before each heartbeat."""

    def before_thinking(self) -> None:
        """Do what may keep the agent from thinking, before it looks for a reason to."""

    async def listen(self) -> None:
        """Open, move or close its ports to match the settings. Never with `--until-idle`."""

    async def serve(self) -> None:
        """Do what lasts until it is cancelled. Never with `--until-idle`."""

    async def stop_listening(self) -> None:
        """Close its ports."""

    async def finish(self) -> None:
        """Wait for work that it started outside its routines, so that the agent is idle."""

    async def aclose(self) -> None:
        """End whatever it started."""


COMPONENTS = Hook[type[Component]]("component")
