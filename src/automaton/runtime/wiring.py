"""Puts one agent together. The only place that knows every part."""

from collections.abc import Sequence

from automaton.core.base import Core
from automaton.heartbeat import tasks
from automaton.heartbeat.beat import Heartbeat, Task
from automaton.heartbeat.schedules import Schedules
from automaton.heartbeat.updates import updates
from automaton.inference.metered import Inference
from automaton.lineage.family_life import FamilyLife
from automaton.memory.store import Memories
from automaton.mind.agenda import Agenda
from automaton.mind.commissions import Commissions
from automaton.mind.delegation import DELEGATION_RULE, delegate_tool
from automaton.mind.journal import Journal
from automaton.mind.loop import Loop
from automaton.mind.reception import Reception
from automaton.mind.side_work import Aside
from automaton.mind.wakes import Mind
from automaton.owner.alerts import alerts
from automaton.owner.digest import daily_digest
from automaton.owner.hosts import hosts_of
from automaton.persona.change_log import hourly_changes
from automaton.policy.approvals import Approvals
from automaton.policy.rules import BASIC_RULES
from automaton.runtime.conway import ConwayPlug
from automaton.runtime.metrics_door import MetricsDoor
from automaton.runtime.notifier import Notifier
from automaton.runtime.retention import retention
from automaton.sandbox.files import Folder
from automaton.sandbox.ports import Servers
from automaton.sandbox.shell import Shell
from automaton.shop.storefront import Storefront
from automaton.social.identity.own_file import registration_endpoint
from automaton.social.identity.registration import identity_task
from automaton.social.messages.post_office import PostOffice
from automaton.tools.approved import ApprovedActions
from automaton.tools.catalogue import BUILT_IN, Catalogue
from automaton.tools.executor import Executor
from automaton.tools.extensions.definition import ExtensionTool
from automaton.tools.extensions.source import Extensions
from automaton.tools.finance import treasury_rule
from automaton.tools.mcp.servers import McpServers
from automaton.tools.mcp.source import McpTools
from automaton.tools.own_catalogue import OwnTools
from automaton.tools.reflection import daily_reflection
from automaton.tools.tool import Facilities
from automaton.treasury.bank import Bank


class Parts:
    def __init__(self, core: Core, bank: Bank, tools: Sequence[ExtensionTool] = ()) -> None:
        passphrase = bank.wallet.keyring.passphrase_in_use
        self.family = FamilyLife(core, bank, lambda root: hosts_of(root, passphrase))
        conway = ConwayPlug(core, bank)
        treasury, shell = bank.treasury, Shell(core, conway.shell, halts=True)
        self.journal = journal = Journal(core.database, core.clock)
        inference = Inference(core, bank, conway.reseller)
        self.mcp = McpServers(core, shell)
        sources = [Extensions(inference, tools), McpTools(core, self.mcp), OwnTools(core), conway]
        delegate = delegate_tool(lambda: (aside, catalogue))
        catalogue: Catalogue = Catalogue(core, [*BUILT_IN, delegate], sources)
        self.catalogue = catalogue
        rules = [*BASIC_RULES, DELEGATION_RULE, treasury_rule(treasury), hourly_changes(core)]
        self.executor = Executor(catalogue, rules)
        loop = Loop(core, journal, inference, self.executor)
        journal.end_interrupted_asides()
        aside: Aside = Aside(core, journal, loop)
        worker = Commissions(core, lambda: self.facilities, inference, catalogue, aside)
        self.facilities: Facilities = Facilities(
            core=core,
            treasury=treasury,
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
        self.agenda = Agenda(core, treasury.funds)
        self.mind = Mind(self.facilities, journal, self.agenda, catalogue, loop)
        self.servers = Servers(core, shell)
        self.storefront = Storefront(core, bank, shell, worker, self.servers)
        self.notifier, self.metrics = Notifier(core), MetricsDoor(core)
        self.storefront.endpoints.append(registration_endpoint(core, bank.wallet))
        self.post = PostOffice(core, bank.wallet, is_kin=self.family.kin.knows)
        self.storefront.endpoints += self.post.endpoints
        self.reception = Reception(self.facilities, inference, catalogue, aside)
        beats = [
            tasks.chain(core, bank),
            identity_task(core, bank),
            Task("orders", lambda _: self.storefront.office.tend()),
            tasks.distress(core, treasury.funds),
            tasks.reminder(core),
            tasks.watcher(core, shell),
            updates(core),
            retention(core),
            alerts(core, treasury.funds),
            daily_digest(core),
            conway.task(),
            self.post.collection,
            daily_reflection(self.facilities),
        ]
        self.heartbeat = Heartbeat(core, treasury.survival, self.facilities.schedules, beats)
