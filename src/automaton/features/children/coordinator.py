"""Decides for the family at its root: births, permits, and where each switch belongs."""

from collections.abc import Iterator

from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children import LINEAGE, LineageSettings
from automaton.features.children.family_view import FamilyView
from automaton.features.children.permits import issue_permit
from automaton.features.children.protocol import (
    ROOT,
    AllowanceTransfer,
    ChildNews,
    ChildStage,
    FamilyMessage,
    Permit,
    SpawnRequest,
    StageRequest,
)
from automaton.features.children.registry import Member, StopReason, require_id


def require_room_for_child(
    limits: LineageSettings, name: str, siblings: list[str], depth: int
) -> None:
    """Raise unless a parent may have another child, which would be at `depth`."""
    if name.lower() in (each.lower() for each in siblings):
        raise AutomatonError(f"You already have a child called {name}. See list_children.")
    if len(siblings) >= limits.max_children:
        raise AutomatonError(
            f"lineage.max_children allows {limits.max_children} children, counted until they are "
            "cleaned up."
        )
    if depth > limits.max_depth:
        raise AutomatonError(f"lineage.max_depth allows {limits.max_depth} generations, no more.")


class RootCoordinator(FamilyView):
    """Adds to the root's view of its family what only the root does."""

    def route(self, message: FamilyMessage) -> None:
        """Act at once on a message for the root, and queue any other for its recipient."""
        if message.recipient != ROOT:
            return self.outbox.put(message)
        with self.core.database.transaction():
            match message.body:
                case SpawnRequest() as request:
                    self._admit_child(message.sender, request)
                case StageRequest() as request:
                    self._move_child(message.sender, request)
                case Permit() as request:
                    self._answer_permit(message, request)
                case _:
                    self.receive(message)

    def collect(self, sender: Member, message: FamilyMessage) -> None:
        """Take over a message from a sync. Its sender is whoever answered, whatever it claims."""
        if self.outbox.mark_seen(message):
            self.route(message.model_copy(update={"sender": sender.id}))

    def route_leftovers(self) -> None:
        """Act on what releases up to 0.2.0 queued for the root itself, and left undelivered."""
        if self.descent is None and self.outbox.waiting(ROOT):
            with self.core.database.transaction():
                for message in self._take_queued(ROOT):
                    self.route(message)

    def return_undelivered(self, member: Member) -> None:
        """Drop what was on its way to one who is gone, and send any allowance to its heir."""
        heir = self.heir_of(member)
        for message in self._take_queued(member.id):
            if isinstance(message.body, AllowanceTransfer):
                returned = message.body.model_copy(update={"returned": True})
                self.send(heir.id if heir else ROOT, returned, sender=member.id)

    def tell_parent(self, member: Member, text: str) -> None:
        news = ChildNews(child=member.id, text=f"Your child {member.name} {text}")
        self.send(member.parent, news)

    def position_due(self, member: Member) -> Control:
        """Give the strictest switch above it. The owner may have halted any ancestor by name."""
        position = self.core.switch.position
        for each in (member, *self.registry.ancestors(member.id)):
            if each.held:
                position = position.strictest(Control.STOPPED)
            if each is not member and each.figures:
                position = position.strictest(each.figures.control)
        return position

    def heir_of(self, member: Member) -> Member | None:
        """Find the nearest ancestor that stays. None is the root."""
        return next((a for a in self.registry.ancestors(member.id) if not a.leaving), None)

    def mark_for_clean_up(self, member: Member, reason: str, payee: Address | None = None) -> None:
        """Mark it and all below it. That cannot be undone."""
        with self.core.database.transaction():
            for each in (member, *self.registry.living(member.id)):
                if payee:
                    self.registry.update(each.id, payee=payee)
                if not each.leaving:
                    self.registry.update(
                        each.id, held=StopReason.LEAVING.name, failures=0, retry_at=0
                    )
                    if each.stage.being_born:
                        self.registry.move(each.id, ChildStage.FAILED, reason)
            self.update_relatives()

    def _take_queued(self, recipient: str) -> Iterator[FamilyMessage]:
        while messages := self.outbox.waiting(recipient):
            self.outbox.remove(*(message.id for message in messages))
            yield from messages

    def _admit_child(self, parent: str, request: SpawnRequest) -> None:
        """Check the limits and record the child together, so they hold whoever asks at once."""
        try:
            self._require_room(parent, request)
        except AutomatonError as error:
            text = f"Your child {request.name} was not born. {error}"
            self.send(parent, ChildNews(child=request.child, text=text))
        else:
            self.registry.add(request.child, parent, request.name, request.genesis)

    def _require_room(self, parent: str, request: SpawnRequest) -> None:
        limits, living = LINEAGE.of(self.core.settings), self.registry.living()
        if parent != ROOT and self.registry.get(parent).held:
            raise AutomatonError("You are stopped.")
        if self.core.switch.position.ends_process:
            raise AutomatonError("The family is stopped.")
        require_id(request.child)
        siblings = [member.name for member in living if member.parent == parent]
        depth = 1 if parent == ROOT else len(self.registry.ancestors(parent)) + 2
        require_room_for_child(limits, request.name, siblings, depth)
        if len(living) + 1 >= limits.max_family:
            raise AutomatonError(f"lineage.max_family allows {limits.max_family} agents in all.")
        if self.registry.births_since(self.core.clock.now() - DAY) >= limits.max_family:
            raise AutomatonError(f"lineage.max_family allows {limits.max_family} births a day.")

    def _move_child(self, parent: str, request: StageRequest) -> None:
        children = {m.id: m for m in self.registry.living(parent) if m.parent == parent}
        if (member := children.get(request.child)) is None or member.leaving:
            return
        match request.what:
            case "funded" if member.stage is ChildStage.WALLET_VERIFIED:
                self.registry.move(member.id, ChildStage.FUNDED, request.reason)
                self.registry.update(member.id, failures=0, retry_at=0)
            case "clean_up" if self._kept_for_the_owner(member):
                self.tell_parent(member, "stays as it is until your owner has looked at it.")
            case "clean_up":
                self.registry.update(member.id, problem=request.reason or None)
                self.mark_for_clean_up(member, request.reason or "its parent gave it up")
            case "stop" if member.held is None:
                self.registry.update(member.id, held=StopReason.PARENT.name)
            case "start" if member.held is StopReason.PARENT:
                self.registry.update(member.id, held=None)

    def _kept_for_the_owner(self, member: Member) -> bool:
        return any(
            each.held is StopReason.CONSTITUTION or (each.figures and each.figures.halted_by_owner)
            for each in (member, *self.registry.living(member.id))
        )

    def _answer_permit(self, message: FamilyMessage, request: Permit) -> None:
        refusal = None
        try:
            issue_permit(self.core, Usd(request.micros))
        except AutomatonError as error:
            refusal = f"For the whole family: {error}"
        answer = request.model_copy(update={"answers": message.id, "refusal": refusal})
        self.send(message.sender, answer)
