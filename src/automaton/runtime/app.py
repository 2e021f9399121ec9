"""Builds a running agent once, from the kernel's parts and each feature's component."""

from collections.abc import Callable, Sequence

from automaton.agent import command_tools, file_tools, heartbeat, money_tools, survival_tools
from automaton.agent.approved import ApprovedActions
from automaton.agent.background import Background
from automaton.agent.catalogue import TOOLS, Catalogue
from automaton.agent.component import COMPONENTS, Component, Kernel
from automaton.agent.delegation import delegate_tool
from automaton.agent.executor import Executor
from automaton.agent.extension_api import ExtensionTool
from automaton.agent.extensions import Extensions
from automaton.agent.heartbeat import Heartbeat
from automaton.agent.hints import ToolHints
from automaton.agent.journal import Journal
from automaton.agent.loop import Loop
from automaton.agent.policy import BASIC_RULES
from automaton.agent.subconversations import Subconversations
from automaton.agent.tool import Resources, Tool
from automaton.agent.wake_queue import WakeQueue
from automaton.agent.wakes import Wakes
from automaton.core.approvals import Approvals
from automaton.core.base import Core
from automaton.core.features import Choice
from automaton.core.routes import Route
from automaton.core.schedules import Schedules
from automaton.models.metered import Inference
from automaton.money.bank import Bank
from automaton.runtime.retention import retention
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import RemoteShell, Shell

REMOTE_SHELLS = Choice[Callable[[Core, Bank], RemoteShell]]("sandbox.backend")
_KERNEL_TOOLS = (*command_tools.TOOLS, *file_tools.TOOLS, *survival_tools.TOOLS, *money_tools.TOOLS)


def built_in_tools() -> list[Tool]:
    return [*_KERNEL_TOOLS, *(tool for tools in TOOLS for tool in tools)]


class App:
    def __init__(self, core: Core, bank: Bank, extensions: Sequence[ExtensionTool] = ()) -> None:
        # Each of these three is filled below, by components that need the parts that hold it.
        self.components: list[Component] = []
        rules = [*BASIC_RULES, money_tools.frozen_wallet_rule(bank.gate)]
        self.catalogue = Catalogue(core)

        shell = Shell(core, lambda name: REMOTE_SHELLS.get(name)(core, bank), halts=True)
        self.resources = resources = Resources(
            core=core,
            gate=bank.gate,
            bank=bank,
            approvals=Approvals(core),
            shell=shell,
            workspace=Folder(core.home.workspace.resolve()),
            schedules=Schedules(core),
            components=self.components,
        )
        self.journal = journal = Journal(core.database, core.clock)
        inference = Inference(core, bank)
        self.executor = Executor(self.catalogue, rules)
        loop = Loop(core, journal, inference, self.executor)
        journal.end_interrupted_subconversations()
        subconversations = Subconversations(core, journal, loop)

        kernel = Kernel(resources, inference, self.catalogue, subconversations, self._routes)
        self.components += (component(kernel) for component in (Background, *COMPONENTS, ToolHints))
        self.catalogue.add(*built_in_tools())
        self.catalogue.add(delegate_tool(subconversations, self.catalogue, self.components))
        self.catalogue.add_source(Extensions(inference, extensions))
        tasks = [
            heartbeat.chain(core, bank),
            heartbeat.distress(core, bank.gate.funds),
            heartbeat.reminder(core),
            heartbeat.watcher(core, shell),
            retention(core),
        ]
        for component in self.components:
            rules += component.rules()
            tasks += component.tasks()
            for source in component.tool_sources():
                self.catalogue.add_source(source)

        self.heartbeat = Heartbeat(core, bank.gate.survival, resources.schedules, tasks)
        self.approved = ApprovedActions(resources, self.executor)
        self.wake_queue = WakeQueue(core, bank.gate.funds)
        self.wakes = Wakes(
            resources, journal, self.wake_queue, self.catalogue, loop, self.components
        )

    def _routes(self) -> list[Route]:
        return [route for component in self.components for route in component.routes()]
