"""A visit: the root brings a descendant its letters and orders, and takes its news away."""

import hashlib
import json
import shlex

from automaton.agent.constitution import Constitution, digest
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.hosts import Hosts
from automaton.features.children.inheritance import inherited_settings
from automaton.features.children.local_host import LOCAL, home_of
from automaton.features.children.messages import ROOT, Words
from automaton.features.children.protocol import (
    Decision,
    ForwardedNotice,
    SyncReport,
    SyncRequest,
    Terms,
)
from automaton.features.children.registry import Member, StopReason
from automaton.models.selection import key_variables
from automaton.money.facilitator_keys import facilitator_variables

_MOST_TRIPS = 5
_TO_THE_PARENT = (NoticeKind.DISTRESS, NoticeKind.DEATH)


class ChildSync:
    def __init__(self, head: RootCoordinator, hosts: Hosts, *, by: str = ROOT) -> None:
        self._head = head
        self._core = head.core
        self._hosts = hosts
        self._by = by
        self._approvals = Approvals(head.core)

    def terms_for(self, member: Member) -> Terms:
        core, seal = self._core, Constitution(self._core).seal
        parents = None if member.parent == ROOT else self._head.register.get(member.parent).settings
        # A descendant passes on the keys that it was given: the root's may be in its environment.
        home = core.home if self._by == ROOT else home_of(core.home, self._by)
        names = (*key_variables(core.settings.models), *facilitator_variables(core.settings))
        keys = {name: home.secret(name) for name in names}
        return Terms(
            settings=json.loads(parents) if parents else inherited_settings(core.settings),
            keys={name: key for name, key in keys.items() if key},
            constitution=seal.text if seal else "",
        )

    def has_something_for(self, member: Member) -> bool:
        return bool(
            self._head.postbox.waiting(member.id)
            or self._approvals.decided_for(member.id)
            or self._head.position_due(member) is not member.imposed
            or _digest_of(self.terms_for(member)) != member.terms
        )

    async def pay(
        self, member_id: str, *, read_chain: bool = False, owner_resumes: bool = False
    ) -> SyncReport:
        """Goes back until neither side has anything more for the other. Hold the member's lock."""
        collected: list[str] = []
        for _ in range(_MOST_TRIPS):
            member = self._head.register.get(member_id)
            visit = self._pack(member, collected, read_chain, owner_resumes)
            report = await self._hosts(member.host).status(member.id, visit)
            with self._core.database.transaction():
                self._unpack(member, visit, report)
                opened = self._head.sort_post()
            if opened or report.letters or report.notices:
                self._core.process.nudge()
            collected = [letter.id for letter in report.letters]
            if not (collected or self.has_something_for(self._head.register.get(member_id))):
                break
        return report

    def _pack(
        self, member: Member, collected: list[str], read_chain: bool, owner_resumes: bool
    ) -> SyncRequest:
        terms, due = self.terms_for(member), self._head.position_due(member)
        decisions = [
            Decision(
                number=each.number_there or 0,
                action=each.action.removeprefix(f"{member.name}: "),
                approved=each.state is ApprovalState.APPROVED,
            )
            for each in self._approvals.decided_for(member.id)
        ]
        return SyncRequest(
            by_lineage=self._by != member.id,
            position=due,
            release=due.strictest(member.imposed) is not due,
            terms=None if _digest_of(terms) == member.terms else terms,
            constitution=member.constitution,
            descendants=[each.as_descendant for each in self._head.register.listed(member.id)],
            letters=self._head.postbox.waiting(member.id),
            collected=collected,
            decisions=decisions,
            notices_after=member.notices_after,
            read_chain=read_chain,
            owner_resumes=owner_resumes,
        )

    def _unpack(self, member: Member, visit: SyncRequest, report: SyncReport) -> None:
        head, core = self._head, self._core
        head.postbox.remove(*(letter.id for letter in visit.letters))
        for letter in report.letters:
            head.collect(member, letter)
        for told in report.notices:
            self._pass_on(member, told)
        self._approvals.mirror(member.id, member.name, report.approvals)
        head.register.note(
            member.id,
            visited_at=core.clock.now(),
            imposed=visit.position,
            figures=report.figures.model_dump_json(),
            settings=json.dumps(report.settings),
            terms=_digest_of(visit.terms) if visit.terms else member.terms,
            notices_after=max((t.id for t in report.notices), default=member.notices_after),
        )
        head.kin.note_profits()
        self._check_constitution(head.register.get(member.id), report.constitution)

    def _check_constitution(self, member: Member, found: str | None) -> None:
        """It must be the one that it was given, or the one that the owner has sealed since."""
        if found in (member.constitution, digest(self.terms_for(member).constitution)):
            return self._head.register.note(member.id, constitution=found)
        if member.held in (None, StopReason.PARENT):
            self._head.register.note(member.id, held=StopReason.CONSTITUTION.name)
            self._head.tell_parent(member, f"is stopped: {StopReason.CONSTITUTION}.")
            self._core.notices.tell(
                NoticeKind.FAULT,
                f"{member.name} is stopped: {StopReason.CONSTITUTION}. Put it back with `automaton "
                f"constitution --restore` {self._where(member)}, then `automaton resume` here.",
            )

    def _pass_on(self, member: Member, told: ForwardedNotice) -> None:
        # The root's copy of a request has a notice of its own, and one digest a day is enough.
        if told.kind in (NoticeKind.APPROVAL, NoticeKind.DIGEST):
            return
        # The root's `message` notices are read back to it as its own words.
        kind = NoticeKind.FAMILY if told.kind is NoticeKind.MESSAGE else told.kind
        text = f"From the child {member.name}: {told.text}"
        if kind is not NoticeKind.FAMILY and "`automaton " in told.text:
            text += f" Run any such command {self._where(member)}."
        self._core.notices.tell(kind, text)
        if told.kind in _TO_THE_PARENT and not member.leaving:
            self._head.postbox.post(member.id, member.parent, Words(text=excerpt(told.text, 1500)))

    def _where(self, member: Member) -> str:
        if member.host != LOCAL:
            return f"on its host, {member.host}"
        return f"with `--home {shlex.quote(str(home_of(self._core.home, member.id).root))}`"


def _digest_of(terms: Terms) -> str:
    return hashlib.sha256(terms.model_dump_json().encode()).hexdigest()
