"""What any agent knows of its family, and what a letter to it does."""

import sqlite3
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.inbox import Reason
from automaton.core.switch import Control
from automaton.core.text import Origin
from automaton.core.usd import ZERO, Usd
from automaton.features.children.liveness import Liveness
from automaton.features.children.messages import (
    ROOT,
    Allowance,
    Body,
    FamilyMessage,
    FamilyOutbox,
    News,
    Permit,
    Words,
)
from automaton.features.children.permits import Permits
from automaton.features.children.protocol import Descendant, Descent, Figures
from automaton.features.children.registry import ADOPTED, FamilyRegistry
from automaton.features.children.stages import ChildStage
from automaton.features.persona.public import SoulFile
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.gate import Gate
from automaton.money.relatives import Relatives
from automaton.money.report import ChildProfits
from automaton.runtime.hooks import BEFORE_REPORT

_PERMIT_ANSWERS = "permit_answers"
_MOST_PERMIT_ANSWERS = 10


def news_slot(child: str) -> str:
    """Only the latest news of a child waits, and a tool that reports it withdraws that."""
    return f"child:{child}"


def figures_of(core: Core, funds: Funds) -> Figures:
    books = funds.profit_and_loss()
    return Figures(
        control=core.switch.position,
        halted_by_owner=Liveness(core).halted_by_name is not Control.ACTIVE,
        balance_micros=funds.balance().micros,
        profit_micros=books.profit.micros,
        play_profit_micros=None if books.play_profit is None else books.play_profit.micros,
        tier=funds.tier(),
        drift=round(1 - SoulFile(core).alignment, 4),
    )


class FamilyView:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.postbox = FamilyOutbox(core)
        self.descent = Descent.of(core)
        self.id = self.descent.id if self.descent else ROOT

    def descendants(self) -> list[Descendant]:
        """Depth first. Below the root, as of the last visit."""
        if self.descent is None:
            return [member.as_descendant for member in FamilyRegistry(self._core).listed()]
        stored = self._core.database.recall("descendants") or []
        return [Descendant.model_validate(each) for each in stored]

    def living(self) -> list[Descendant]:
        gone = ChildStage.CLEANED_UP
        return [d for d in self.descendants() if d.stage is not gone and d.host != ADOPTED]

    def children(self) -> list[Descendant]:
        """Those that count against the limit."""
        return [each for each in self.living() if each.parent == self.id]

    def write(self, recipient: str, body: Body) -> str:
        return self.postbox.post(self.id, recipient, body)

    def learn(self, descendants: list[Descendant]) -> None:
        known = [each.model_dump(mode="json") for each in descendants]
        if known != (self._core.database.recall("descendants") or []):
            self._core.database.keep("descendants", known)
        self.tell_treasury()

    def tell_treasury(self) -> None:
        fundable = [c.address for c in self.children() if c.address and not c.leaving]
        everyone = [d.address for d in self.descendants() if d.address and d.host != ADOPTED]
        parent = self.descent.parent_address if self.descent else None
        Relatives(parent, [*fundable], [*everyone]).keep_in(self._core.database)
        self.note_profits()

    def note_profits(self) -> None:
        """Count each child's latest figures, which include its descendants', in this agent's."""
        profits = ChildProfits(self._core.database, self._core.clock)
        for each in self.descendants():
            if each.parent == self.id and (figures := each.figures):
                profits.note(each.id, figures.profit, figures.play_profit or ZERO)

    def open(self, letter: FamilyMessage) -> None:
        """Call it in the transaction that takes the letter off its way."""
        core = self._core
        match letter.body:
            case Words(text=text):
                text = f"{self._signature(letter.sender)} writes:\n{text}"
                core.inbox.post(Reason.MESSAGE, text, origin=Origin.KIN)
            case News(child=child, text=text):
                core.inbox.post(Reason.NEWS, text, slot=news_slot(child))
            case Allowance() as allowance:
                self._credit(letter, allowance)
            case Permit() as permit:
                if permit.refusal is None:
                    Permits(core.database, core.clock).receive(Usd(permit.micros), permit.asked_at)
                answers = [*(core.database.recall(_PERMIT_ANSWERS) or []), permit.model_dump()]
                core.database.keep(_PERMIT_ANSWERS, answers[-_MOST_PERMIT_ANSWERS:])

    def answer_to(self, letter_id: str) -> Permit | None:
        answers = map(Permit.model_validate, self._core.database.recall(_PERMIT_ANSWERS) or [])
        return next((answer for answer in answers if answer.answers == letter_id), None)

    def _credit(self, letter: FamilyMessage, allowance: Allowance) -> None:
        gate = Gate(self._core)
        funds, returned = gate.funds, accounts.in_allowance(accounts.FROM_CHILDREN)
        with gate.survival.reviewing():
            funds.books.enter(
                Usd(allowance.micros),
                debit=accounts.ALLOWANCE,
                credit=returned if allowance.returned else accounts.GRANTS,
                memo=f"Allowance from {letter.sender}",
                reference=f"letter:{letter.id}",
            )
            funds.books.enter(
                Usd(allowance.debt_micros),
                debit=funds.here(accounts.FROM_CHILDREN),
                credit=funds.here(accounts.INHERITED_DEBT),
                memo=f"What {letter.sender} owed the owner",
            )

    def _signature(self, sender: str) -> str:
        if self.descent and sender == self.descent.parent:
            return f"Your parent {self.descent.parent_name}"
        return f"Your child {next((d.name for d in self.descendants() if d.id == sender), sender)}"


@BEFORE_REPORT
def note_profits(core: Core) -> None:
    """Book the children's figures. A family that has not run since an upgrade has not yet."""
    with suppress(sqlite3.OperationalError):
        FamilyView(core).note_profits()
