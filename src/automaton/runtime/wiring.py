"""Puts one agent together. The only place that knows every part."""

from automaton.core.base import Core
from automaton.heartbeat import tasks
from automaton.heartbeat.beat import Heartbeat, Task
from automaton.heartbeat.schedules import Schedules
from automaton.heartbeat.updates import updates
from automaton.inference.metered import Inference
from automaton.memory.store import Memories
from automaton.mind.agenda import Agenda
from automaton.mind.commissions import Commissions
from automaton.mind.journal import Journal
from automaton.mind.own_turns import OwnTurns
from automaton.mind.turns import Turns
from automaton.mind.wakes import Mind
from automaton.persona.change_log import hourly_changes
from automaton.policy.approvals import Approvals
from automaton.policy.rules import BASIC_RULES
from automaton.sandbox.files import Folder
from automaton.sandbox.ports import Servers
from automaton.sandbox.shell import Shell
from automaton.shop.storefront import Storefront
from automaton.tools.approved import ApprovedActions
from automaton.tools.catalogue import BUILT_IN
from automaton.tools.executor import Executor
from automaton.tools.finance import treasury_rule
from automaton.tools.own_catalogue import CatalogueWithOwnTools
from automaton.tools.tool import Facilities
from automaton.treasury.bank import Bank


class Parts:
    def __init__(self, core: Core, bank: Bank) -> None:
        treasury, shell = bank.treasury, Shell(core)
        catalogue = CatalogueWithOwnTools(core, BUILT_IN)
        rules = [*BASIC_RULES, treasury_rule(treasury), hourly_changes(core)]
        self.executor = Executor(catalogue, rules)
        journal, inference = Journal(core.database, core.clock), Inference(core, bank)
        turns = Turns(core, journal, inference, self.executor)
        worker = Commissions(core, lambda: self.facilities, journal, inference, catalogue, turns)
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
        )
        self.approved = ApprovedActions(self.facilities, self.executor)
        self.agenda = Agenda(core, treasury.funds)
        own_turns = OwnTurns(self.facilities, journal, self.agenda, catalogue, turns)
        self.mind = Mind(core, treasury, journal, self.agenda, own_turns)
        self.servers = Servers(core, shell)
        self.storefront = Storefront(core, bank, shell, worker, self.servers)
        beats = [
            tasks.chain(core, bank),
            Task("orders", lambda _: self.storefront.office.tend()),
            tasks.distress(core, treasury.funds),
            tasks.reminder(core),
            tasks.watcher(core, shell),
            updates(core),
        ]
        self.heartbeat = Heartbeat(core, treasury.survival, self.facilities.schedules, beats)
