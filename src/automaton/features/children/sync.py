"""Syncs with a descendant: brings it its switch, terms and messages, and takes its report."""

import hashlib
import json
import shlex

from automaton.agent.constitution import Constitution, digest
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt, storable
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.hosts import LOCAL, Hosts, home_of
from automaton.features.children.inheritance import inherited_settings
from automaton.features.children.protocol import (
    ROOT,
    Decision,
    ForwardedNotice,
    SyncReport,
    SyncRequest,
    Terms,
    TextMessage,
)
from automaton.features.children.registry import Member, StopReason
from automaton.models.selection import key_variables
from automaton.money.facilitator_keys import facilitator_variables
from automaton.money.keys import Keyring
from automaton.runtime.hooks import API_KEYS

_MOST_TRIPS = 5
_TO_THE_PARENT = (NoticeKind.DISTRESS, NoticeKind.DEATH)


class ChildSync:
    """Acts for the root. `by` is whose process does so: the root's, or a local descendant's."""

    def __init__(self, coordinator: RootCoordinator, hosts: Hosts, *, by: str = ROOT) -> None:
        self._coordinator = coordinator
        self._core = coordinator.core
        self._registry = coordinator.registry
        self._hosts = hosts
        self._by = by
        self._approvals = Approvals(coordinator.core)

    def terms_for(self, member: Member) -> Terms:
        core, seal = self._core, Constitution(self._core).seal
        parents = None if member.parent == ROOT else self._registry.get(member.parent).settings
        # A descendant passes on the keys that it was given: the root's may be in its environment.
        home = core.home if self._by == ROOT else home_of(core.home, self._by)
        names = (*key_variables(core.settings.models), *facilitator_variables(core.settings))
        names += tuple(name for used in API_KEYS for name in used(core.settings))
        keys = {name: home.secret(name) for name in names}
        return Terms(
            settings=json.loads(parents) if parents else inherited_settings(core.settings),
            keys={name: key for name, key in keys.items() if key},
            constitution=seal.text if seal else "",
        )

    def has_updates_for(self, member: Member) -> bool:
        return bool(
            self._coordinator.outbox.waiting(member.id)
            or self._approvals.decided_for(member.id)
            or self._coordinator.position_due(member) is not member.imposed
            or _digest_of(self.terms_for(member)) != member.terms
        )

    async def run(
        self, member_id: str, *, read_chain: bool = False, owner_resumes: bool = False
    ) -> SyncReport:
        """Sync until neither side has anything more for the other. Hold the member's lock."""
        collected: list[str] = []
        for _ in range(_MOST_TRIPS):
            member = self._registry.get(member_id)
            request = self._request_for(member, collected, read_chain, owner_resumes)
            try:
                report = await self._hosts(member.host).sync(member.id, request)
            except AutomatonError as error:
                self._registry.update(member.id, unreached=storable(excerpt(str(error), 400)))
                raise
            with self._core.database.transaction():
                self._record(member, request, report)
            synced = self._registry.get(member_id)
            if report.letters or report.notices or synced.held is not member.held:
                self._core.process.nudge()
            collected = [message.id for message in report.letters]
            if not (collected or self.has_updates_for(synced)):
                break
        return report

    def _request_for(
        self, member: Member, collected: list[str], read_chain: bool, owner_resumes: bool
    ) -> SyncRequest:
        terms, due = self.terms_for(member), self._coordinator.position_due(member)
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
            descendants=[each.as_descendant for each in self._registry.listed(member.id)],
            letters=self._coordinator.outbox.waiting(member.id),
            collected=collected,
            decisions=decisions,
            notices_after=member.notices_after,
            read_chain=read_chain,
            owner_resumes=owner_resumes,
            wallets=self._wallets(member.network),
        )

    def _wallets(self, network: str) -> list[Address]:
        roots = Keyring(self._core).addresses().get(network)
        return [each for each in (roots, *(m.address for m in self._registry.listed())) if each]

    def _record(self, member: Member, request: SyncRequest, report: SyncReport) -> None:
        self._coordinator.outbox.remove(*(message.id for message in request.letters))
        for notice in report.notices:
            self._forward(member, notice)
        self._approvals.mirror(member.id, member.name, report.approvals)
        self._registry.update(
            member.id,
            visited_at=self._core.clock.now(),
            unreached=None,
            imposed=request.position,
            figures=report.figures.model_dump_json(),
            settings=json.dumps(report.settings),
            terms=_digest_of(request.terms) if request.terms else member.terms,
            notices_after=max((n.id for n in report.notices), default=member.notices_after),
        )
        self._coordinator.note_profits()
        self._check_constitution(self._registry.get(member.id), report.constitution)
        # Last, so that what it asks for is judged by this very report.
        for message in report.letters:
            self._coordinator.collect(member, message)

    def _check_constitution(self, member: Member, found: str | None) -> None:
        """Stop it unless it has the one that it was given, or that the owner has sealed since."""
        if found in (member.constitution, digest(self.terms_for(member).constitution)):
            return self._registry.update(member.id, constitution=found)
        if member.held in (None, StopReason.PARENT):
            self._registry.update(member.id, held=StopReason.CONSTITUTION.name)
            self._coordinator.tell_parent(member, f"is stopped: {StopReason.CONSTITUTION}.")
            self._core.notices.tell(
                NoticeKind.FAULT,
                f"{member.name} is stopped: {StopReason.CONSTITUTION}. Put it back with `automaton "
                f"constitution --restore` {self._where(member)}, then `automaton resume` here.",
            )

    def _forward(self, member: Member, notice: ForwardedNotice) -> None:
        # The root's copy of a request has a notice of its own, and one digest a day is enough.
        if notice.kind in (NoticeKind.APPROVAL, NoticeKind.DIGEST):
            return
        # The root's `message` notices are read back to it as its own words.
        kind = NoticeKind.FAMILY if notice.kind is NoticeKind.MESSAGE else notice.kind
        text = f"From the child {member.name}: {notice.text}"
        if kind is not NoticeKind.FAMILY and "`automaton " in notice.text:
            text += f" Run any such command {self._where(member)}."
        self._core.notices.tell(kind, text)
        if notice.kind in _TO_THE_PARENT and not member.leaving:
            body = TextMessage(text=excerpt(notice.text, 1500))
            self._coordinator.send(member.parent, body, sender=member.id)

    def _where(self, member: Member) -> str:
        if member.host != LOCAL:
            return f"on its host, {member.host}"
        return f"with `--home {shlex.quote(str(home_of(self._core.home, member.id).root))}`"


def _digest_of(terms: Terms) -> str:
    return hashlib.sha256(terms.model_dump_json().encode()).hexdigest()
