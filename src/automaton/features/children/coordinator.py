"""What the root decides for its family: births, permits, and where each switch belongs."""

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children import LINEAGE, LineageSettings
from automaton.features.children.family_view import FamilyView
from automaton.features.children.messages import (
    ROOT,
    Allowance,
    FamilyMessage,
    News,
    Permit,
    Spawn,
    SwitchRequest,
)
from automaton.features.children.permits import issue_permit
from automaton.features.children.registry import FamilyRegistry, Member, StopReason, require_id
from automaton.features.children.stages import ChildStage


def require_room_for_child(
    limits: LineageSettings, name: str, siblings: list[str], depth: int
) -> None:
    """`depth` is the child's."""
    if name.lower() in (each.lower() for each in siblings):
        raise AutomatonError(f"You already have a child called {name}. See list_children.")
    if len(siblings) >= limits.max_children:
        raise AutomatonError(
            f"lineage.max_children allows {limits.max_children} children, counted until they are "
            "cleaned up."
        )
    if depth > limits.max_depth:
        raise AutomatonError(f"lineage.max_depth allows {limits.max_depth} generations, no more.")


class RootCoordinator:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.register = FamilyRegistry(core)
        self.kin = FamilyView(core)
        self.postbox = self.kin.postbox

    def position_due(self, member: Member) -> Control:
        """The strictest of its ancestors'. The owner may have halted any one of them by name."""
        position = self.core.switch.position
        for each in (member, *self.register.ancestors(member.id)):
            if each.held:
                position = position.strictest(Control.STOPPED)
            if each is not member and each.figures:
                position = position.strictest(each.figures.control)
        return position

    def heir_of(self, member: Member) -> Member | None:
        """The nearest ancestor that stays. None is the root."""
        return next((a for a in self.register.ancestors(member.id) if not a.leaving), None)

    def send_off(self, member: Member, reason: str, payee: Address | None = None) -> None:
        """Mark it and all below it for cleaning up, which cannot be undone."""
        with self.core.database.transaction():
            for each in (member, *self.register.living(member.id)):
                if payee:
                    self.register.note(each.id, payee=payee)
                if not each.leaving:
                    self.register.note(
                        each.id, held=StopReason.LEAVING.name, failures=0, retry_at=0
                    )
                    if each.stage.being_born:
                        self.register.move(each.id, ChildStage.FAILED, reason)
            self.kin.tell_treasury()

    def tell_parent(self, member: Member, text: str) -> None:
        news = News(child=member.id, text=f"Your child {member.name} {text}")
        self.postbox.post(ROOT, member.parent, news)

    def collect(self, sender: Member, letter: FamilyMessage) -> None:
        """The sender is whoever was visited, whatever the letter says."""
        if self.postbox.first_sight(letter):
            self.postbox.put(letter.model_copy(update={"sender": sender.id}))

    def sort_post(self) -> bool:
        """Open what is for the root, and says whether there was any."""
        if not self.postbox.waiting(ROOT):
            return False
        with self.core.database.transaction():
            while letters := self.postbox.waiting(ROOT):
                for letter in letters:
                    self.postbox.remove(letter.id)
                    self._open(letter)
        return True

    def forward_post(self, member: Member) -> None:
        """What was on its way to one who is gone: money goes to its heir, and the rest nowhere."""
        heir = self.heir_of(member)
        while letters := self.postbox.waiting(member.id):
            for letter in letters:
                self.postbox.remove(letter.id)
                if isinstance(letter.body, Allowance):
                    body = letter.body.model_copy(update={"returned": True})
                    self.postbox.post(member.id, heir.id if heir else ROOT, body)

    def _open(self, letter: FamilyMessage) -> None:
        match letter.body:
            case Spawn() as spawn:
                self._admit(letter.sender, spawn)
            case SwitchRequest() as order:
                self._obey(letter.sender, order)
            case Permit() as permit:
                self._judge(letter, permit)
            case _:
                self.kin.open(letter)

    def _admit(self, parent: str, spawn: Spawn) -> None:
        """In one transaction with the record, so that the limits hold whoever asks at once."""
        limits, living = LINEAGE.of(self.core.settings), self.register.living()
        siblings = [member.name for member in living if member.parent == parent]
        depth = 1 if parent == ROOT else len(self.register.ancestors(parent)) + 2
        try:
            if parent != ROOT and self.register.get(parent).held:
                raise AutomatonError("You are stopped.")
            if self.core.switch.position.ends_process:
                raise AutomatonError("The family is stopped.")
            require_id(spawn.child)
            require_room_for_child(limits, spawn.name, siblings, depth)
            if len(living) + 1 >= limits.max_family:
                raise AutomatonError(
                    f"lineage.max_family allows {limits.max_family} agents in all."
                )
            if self.register.births_since(self.core.clock.now() - DAY) >= limits.max_family:
                raise AutomatonError(f"lineage.max_family allows {limits.max_family} births a day.")
        except AutomatonError as error:
            news = News(child=spawn.child, text=f"Your child {spawn.name} was not born. {error}")
            self.postbox.post(ROOT, parent, news)
        else:
            self.register.add(spawn.child, parent, spawn.name, spawn.genesis)

    def _obey(self, parent: str, order: SwitchRequest) -> None:
        own = (m for m in self.register.living(parent) if (m.id, m.parent) == (order.child, parent))
        if (member := next(own, None)) is None or member.leaving:
            return
        match order.what:
            case "funded" if member.stage is ChildStage.WALLET_VERIFIED:
                self.register.move(member.id, ChildStage.FUNDED, order.reason)
                self.register.note(member.id, failures=0, retry_at=0)
            case "clean_up" if self._kept_for_the_owner(member):
                self.tell_parent(member, "stays as it is until your owner has looked at it.")
            case "clean_up":
                self.register.note(member.id, problem=order.reason or None)
                self.send_off(member, order.reason or "its parent gave it up")
            case "stop" if member.held is None:
                self.register.note(member.id, held=StopReason.PARENT.name)
            case "start" if member.held is StopReason.PARENT:
                self.register.note(member.id, held=None)

    def _kept_for_the_owner(self, member: Member) -> bool:
        return any(
            each.held is StopReason.CONSTITUTION or (each.figures and each.figures.halted_by_owner)
            for each in (member, *self.register.living(member.id))
        )

    def _judge(self, letter: FamilyMessage, permit: Permit) -> None:
        refusal = None
        try:
            issue_permit(self.core, Usd(permit.micros))
        except AutomatonError as error:
            refusal = f"For the whole family: {error}"
        answer = permit.model_copy(update={"answers": letter.id, "refusal": refusal})
        self.postbox.post(ROOT, letter.sender, answer)
