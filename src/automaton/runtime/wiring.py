"""Puts one agent together. The only place that knows every part."""

from automaton.core.base import Core
from automaton.heartbeat import tasks
from automaton.heartbeat.beat import Heartbeat
from automaton.heartbeat.schedules import Schedules
from automaton.inference.metered import Inference
from automaton.memory.facts import Facts
from automaton.mind.agenda import Agenda
from automaton.mind.journal import Journal
from automaton.mind.turns import Turns
from automaton.mind.wakes import Mind
from automaton.policy.approvals import Approvals
from automaton.policy.rules import BASIC_RULES
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell
from automaton.tools.approved import ApprovedActions
from automaton.tools.catalogue import BUILT_IN, Catalogue
from automaton.tools.executor import Executor
from automaton.tools.tool import Facilities
from automaton.treasury.bank import Bank


class Parts:
    def __init__(self, core: Core, bank: Bank) -> None:
        treasury, shell = bank.treasury, Shell(core)
        self.facilities = Facilities(
            core=core,
            treasury=treasury,
            bank=bank,
            approvals=Approvals(core),
            shell=shell,
            workspace=Folder(core.home.workspace.resolve()),
            facts=Facts(core.database, core.clock),
            schedules=Schedules(core.database, core.clock),
        )
        beats = [
            tasks.chain(core, bank),
            tasks.distress(core, treasury.funds),
            tasks.reminder(core),
            tasks.watcher(core, shell),
        ]
        self.heartbeat = Heartbeat(core, treasury.survival, self.facilities.schedules, beats)
        catalogue = Catalogue(BUILT_IN)
        self.executor = Executor(catalogue, BASIC_RULES)
        self.approved = ApprovedActions(self.facilities, self.executor)
        journal, inference = Journal(core.database, core.clock), Inference(core, bank)
        self.agenda = Agenda(core, treasury.funds)
        turns = Turns(self.facilities, journal, self.agenda, inference, catalogue, self.executor)
        self.mind = Mind(core, treasury, journal, self.agenda, turns)
