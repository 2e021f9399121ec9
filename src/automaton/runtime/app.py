"""Puts one agent together. The only place that knows every part."""

from collections.abc import Sequence

from automaton.agent import heartbeat
from automaton.agent.approved import ApprovedActions
from automaton.agent.catalogue import BUILT_IN, Catalogue
from automaton.agent.delegation import DELEGATION_RULE, delegate_tool
from automaton.agent.executor import Executor
from automaton.agent.extension_api import ExtensionTool
from automaton.agent.extensions import Extensions
from automaton.agent.heartbeat import Heartbeat, Task
from automaton.agent.journal import Journal
from automaton.agent.loop import Loop
from automaton.agent.money_tools import treasury_rule
from automaton.agent.policy import BASIC_RULES
from automaton.agent.side_work import Subconversations
from automaton.agent.tool import Facilities
from automaton.agent.wake_queue import WakeQueue
from automaton.agent.wakes import Wakes
from automaton.core.approvals import Approvals
from automaton.core.base import Core
from automaton.core.schedules import Schedules
from automaton.features.children.host_choice import hosts_of
from automaton.features.children.service import Family
from automaton.features.mcp.servers import McpServers
from automaton.features.mcp.tools import McpTools
from automaton.features.memory.store import Memories
from automaton.features.messages.auto_reply import AutoReply
from automaton.features.messages.service import PostOffice
from automaton.features.ops.alerts import alerts, daily_digest
from automaton.features.ops.metrics_server import MetricsServer
from automaton.features.ops.notifier import Notifier
from automaton.features.ops.updates import updates
from automaton.features.persona.change_log import hourly_changes
from automaton.features.persona.own_tools import OwnTools
from automaton.features.persona.reflection import daily_reflection
from automaton.features.shop.order_agent import OrderAgent
from automaton.features.shop.ports import Servers
from automaton.features.shop.server import ShopServer
from automaton.models.metered import Inference
from automaton.money.bank import Bank
from automaton.plugins.conway.service import ConwayPlug
from automaton.plugins.erc8004.registration import identity_task, registration_endpoint
from automaton.runtime.retention import retention
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell


class App:
    def __init__(self, core: Core, bank: Bank, tools: Sequence[ExtensionTool] = ()) -> None:
        passphrase = bank.wallet.keyring.passphrase_in_use
        self.family = Family(core, bank, lambda root: hosts_of(root, passphrase))
        conway = ConwayPlug(core, bank)
        gate, shell = bank.gate, Shell(core, conway.shell, halts=True)
        self.journal = journal = Journal(core.database, core.clock)
        inference = Inference(core, bank, conway.reseller)
        self.mcp = McpServers(core, shell)
        sources = [Extensions(inference, tools), McpTools(core, self.mcp), OwnTools(core), conway]
        delegate = delegate_tool(lambda: (aside, catalogue))
        catalogue: Catalogue = Catalogue(core, [*BUILT_IN, delegate], sources)
        self.catalogue = catalogue
        rules = [*BASIC_RULES, DELEGATION_RULE, treasury_rule(gate), hourly_changes(core)]
        self.executor = Executor(catalogue, rules)
        loop = Loop(core, journal, inference, self.executor)
        journal.end_interrupted_asides()
        aside: Subconversations = Subconversations(core, journal, loop)
        worker = OrderAgent(core, lambda: self.facilities, inference, catalogue, aside)
        self.facilities: Facilities = Facilities(
            core=core,
            gate=gate,
            bank=bank,
            approvals=Approvals(core),
            shell=shell,
            workspace=Folder(core.home.workspace.resolve()),
            memories=Memories(core),
            schedules=Schedules(core.database, core.clock),
            worker=worker,
            family=self.family,
        )
        self.approved = ApprovedActions(self.facilities, self.executor)
        self.wake_queue = WakeQueue(core, gate.funds)
        self.mind = Wakes(self.facilities, journal, self.wake_queue, catalogue, loop)
        self.servers = Servers(core, shell)
        self.storefront = ShopServer(core, bank, shell, worker, self.servers)
        self.notifier, self.metrics = Notifier(core), MetricsServer(core)
        self.storefront.endpoints.append(registration_endpoint(core, bank.wallet))
        self.post = PostOffice(core, bank.wallet, is_kin=self.family.kin.knows)
        self.storefront.endpoints += self.post.endpoints
        self.reception = AutoReply(self.facilities, inference, catalogue, aside)
        beats = [
            heartbeat.chain(core, bank),
            identity_task(core, bank),
            Task("orders", lambda _: self.storefront.office.poll()),
            heartbeat.distress(core, gate.funds),
            heartbeat.reminder(core),
            heartbeat.watcher(core, shell),
            updates(core),
            retention(core),
            alerts(core, gate.funds),
            daily_digest(core),
            conway.task(),
            self.post.collection,
            daily_reflection(self.facilities),
        ]
        self.heartbeat = Heartbeat(core, gate.survival, self.facilities.schedules, beats)
