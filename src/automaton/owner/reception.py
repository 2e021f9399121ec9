"""A child's side of the root's visit."""

import asyncio
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.lineage.errands import Report, Terms, Told, Visit
from automaton.lineage.inheritance import bequest, inherit
from automaton.lineage.kin import Kin, figures_of
from automaton.lineage.presence import Presence
from automaton.owner.actions import store_key
from automaton.owner.switching import resume_one
from automaton.owner.wallet import open_bank
from automaton.persona.constitution import Constitution, digest
from automaton.policy.approvals import Approvals, Standing
from automaton.treasury.gate import Treasury

_MOST_NOTICES = 50
_MOST_NOTICE_CHARACTERS = 4000


def receive(core: Core, visit: Visit) -> Report:
    kin, treasury = Kin(core), Treasury(core)
    _move_switch(core, visit)
    with core.database.transaction():
        relatives = kin.descendants()
        kin.postbox.remove(*visit.collected)
        kin.learn(visit.descendants)
        for letter in visit.letters:
            if kin.postbox.first_sight(letter):
                kin.open(letter)
        _decide(core, visit)
        inherit(core, visit.terms.settings if visit.terms else None, treasury.funds.given())
    if visit.terms:
        _accept(core, visit.terms, visit.constitution)
    if visit.read_chain:
        asyncio.run(open_bank(core).sync())
    stages = [[each.stage for each in family] for family in (relatives, visit.descendants)]
    if visit.letters or visit.decisions or visit.terms or stages[0] != stages[1]:
        core.process.nudge()
    return _report(core, kin, treasury, visit.notices_after)


def constitution_on_file(core: Core) -> str | None:
    with suppress(AutomatonError):
        return digest(Constitution(core).on_file())
    return None


def _move_switch(core: Core, visit: Visit) -> None:
    presence, switch = Presence(core), core.switch
    if visit.by_lineage:
        presence.hear()
    if visit.position is not Control.ACTIVE:
        presence.hand_switch_back()
    by_name = Control.ACTIVE if visit.owner_resumes else presence.halted_by_name
    position = visit.position.strictest(by_name)
    lifting = visit.release or visit.owner_resumes or (visit.by_lineage and presence.paused_itself)
    milder = position.strictest(switch.position) is not position
    if lifting and milder and switch.position is not Control.RETIRED:
        resume_one(core, by_owner=visit.owner_resumes)
    presence.note_halt_by_name(None if by_name is Control.ACTIVE else by_name)
    if position is Control.ACTIVE:
        return
    before = switch.position
    switch.engage(position)
    if switch.position is not before:
        core.audit.record("lineage", f"{switch.position}, with its family")
        core.process.nudge()


def _decide(core: Core, visit: Visit) -> None:
    approvals = Approvals(core)
    waiting = {(each.id, each.action) for each in approvals.live(Standing.PENDING)}
    for decision in visit.decisions:
        if (decision.number, decision.action) in waiting:
            approvals.decide(decision.number, approve=decision.approved)


def _accept(core: Core, terms: Terms, replaces: str | None) -> None:
    for variable, key in terms.keys.items():
        if core.home.stored_secret(variable) != key:
            store_key(core, variable, key)
    if constitution_on_file(core) == replaces != digest(terms.constitution):
        Constitution(core).found(terms.constitution)
        core.audit.record("lineage", f"inherited the constitution {digest(terms.constitution)}")


def _report(core: Core, kin: Kin, treasury: Treasury, notices_after: int) -> Report:
    treasury.survival.review()
    notices = core.notices.after(notices_after, _MOST_NOTICES)
    return Report(
        figures=figures_of(core, treasury.funds),
        running=core.process.running,
        answering=Presence(core).answering,
        constitution=constitution_on_file(core),
        settings=bequest(core.settings),
        paying=[p.authorization.payee for p in treasury.payments.open(core.settings.network)],
        letters=kin.postbox.waiting(),
        notices=[
            Told(id=n.id, kind=n.kind, text=n.text[:_MOST_NOTICE_CHARACTERS]) for n in notices
        ],
        approvals=Approvals(core).live(Standing.PENDING),
    )
