"""A parent's own part: asking for a child, and paying for it through its own gate."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from automaton.core.approvals import ApprovalNeededError
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.features.children import LINEAGE
from automaton.features.children.coordinator import require_room_for_child
from automaton.features.children.family_view import FamilyView
from automaton.features.children.messages import ROOT, Allowance, Spawn, SwitchRequest, Wire
from automaton.features.children.protocol import Descendant
from automaton.features.children.registry import new_id
from automaton.features.children.stages import ChildStage
from automaton.money import accounts
from automaton.money.bank import Bank, Sent
from automaton.money.gate import NotActiveError
from automaton.money.networks import ChainError
from automaton.money.payments import PaymentKind, PaymentState, Spend

_COSTS = {
    "conway": ", in a Conway sandbox with 1 GB, for which the root's credits pay rent every month "
    "(`automaton conway sandbox list` has the prices)"
}


class Gift(Wire):
    """Money that a parent means to give."""

    micros: int
    allowance: bool
    """Else USDC."""
    turn: int | None
    approval: int | None


class SpawnRequest(Wire):
    """For a child that is not funded yet."""

    child: str
    name: str
    letter: str
    gift: Gift


class Spawner:
    def __init__(self, core: Core, bank: Bank, kin: FamilyView) -> None:
        self._core = core
        self._bank = bank
        self._gate = bank.gate
        self._kin = kin
        self._one_at_a_time = asyncio.Lock()

    def pays_in_allowance(self, amount: Usd) -> bool:
        """The purse that pays for thinking. Where both do, allowance while it lasts."""
        funds = self._gate.funds
        if funds.allowance_counts and funds.wallet_counts:
            gift = Gift(micros=amount.micros, allowance=True, turn=None, approval=None)
            return amount <= self._gate.room_for(self._spend(gift, "")).left
        return funds.allowance_counts

    async def wish_for(self, name: str, genesis: str, gift: Gift) -> str:
        """Returns the child's id. The root checks the limits again, and the gate the money."""
        core, amount = self._core, Usd(gift.micros)
        if not gift.allowance:
            await self._bank.sync()
        with core.database.transaction():
            again = core.database.recall("last_approved_birth")
            if again and again[0] == gift.approval:
                return str(again[1])
            known = {child.id: child.name for child in self._kin.children()}
            siblings = known | {wish.child: wish.name for wish in self.wishes()}
            depth = self._kin.descent.depth + 1 if self._kin.descent else 1
            require_room_for_child(LINEAGE.of(core.settings), name, [*siblings.values()], depth)
            self._gate.check(self._spend(gift, name))
            if gift.approval is None and (reason := self._reason_to_ask(amount)):
                purse = "allowance" if gift.allowance else f"USDC on {core.settings.network}"
                host = LINEAGE.of(core.settings).host
                action = f"Start the child {name} with {amount} of {purse}{_COSTS.get(host, '')}. "
                action += f"Its genesis: {genesis}"
                terms = {"child": name, "amount": amount.decimal, "purse": purse, "host": host}
                raise ApprovalNeededError(action, reason, terms)
            child = new_id(name)
            letter = self._kin.write(ROOT, Spawn(child=child, name=name, genesis=genesis))
            self._keep(
                [*self.wishes(), SpawnRequest(child=child, name=name, letter=letter, gift=gift)]
            )
            if gift.approval is not None:
                core.database.keep("last_approved_birth", [gift.approval, child])
            return child

    def wishes(self) -> list[SpawnRequest]:
        return [
            SpawnRequest.model_validate(each) for each in self._core.database.recall("wishes") or []
        ]

    async def fund_newborns(self) -> bool:
        """Says whether there is now something to tell the root."""
        async with self._one_at_a_time:
            before = self.wishes()
            for wish in before:
                with self._core.database.transaction():
                    child = next((c for c in self._kin.children() if c.id == wish.child), None)
                    asking = wish.letter in (letter.id for letter in self._kin.postbox.waiting())
                if child and child.stage is ChildStage.WALLET_VERIFIED:
                    # These pass. The root gives the child up if they last an hour.
                    with suppress(NotActiveError, ChainError):
                        await self._fund_newborn(child, wish)
                elif not (asking or (child and child.stage.being_born)):
                    self._forget(wish)
            return self.wishes() != before

    def give_allowance(self, child: Descendant, gift: Gift, idempotency_key: str) -> bool:
        """False if this wish was carried out before, and nothing more was sent."""
        with self._core.database.transaction():
            if self._gate.spends.is_unacknowledged(idempotency_key):
                return False
            spend = replace(
                self._spend(gift, child.name), payee=child.address, idempotency_key=idempotency_key
            )
            self._gate.move_allowance(spend)
            self._kin.write(child.id, Allowance(micros=gift.micros))
            return True

    async def give_usdc(self, child: Descendant, gift: Gift, idempotency_key: str) -> Sent:
        if child.network != self._core.settings.network:
            raise AutomatonError(f"{child.name} lives on {child.network}, and you no longer do.")
        spend = replace(
            self._spend(gift, child.name), payee=child.address, idempotency_key=idempotency_key
        )
        return await self._bank.send(spend)

    async def _fund_newborn(self, child: Descendant, wish: SpawnRequest) -> None:
        idempotency_key, gift = f"birth {child.id}", wish.gift
        order = SwitchRequest(child=child.id, what="funded", reason=str(Usd(gift.micros)))
        try:
            if gift.allowance:
                self.give_allowance(child, gift, idempotency_key)
            else:
                payment = (await self.give_usdc(child, gift, idempotency_key)).payment
                if payment.state is not PaymentState.SETTLED:
                    return
                self._core.inbox.withdraw(payment.news_slot)
        except (NotActiveError, ChainError):
            raise
        except AutomatonError as error:
            order = SwitchRequest(child=child.id, what="clean_up", reason=str(error))
        with self._core.database.transaction():
            self._kin.write(ROOT, order)
            self._forget(wish)

    def _reason_to_ask(self, amount: Usd) -> str | None:
        settings = self._core.settings
        if LINEAGE.of(settings).require_approval:
            return "lineage.require_approval is on"
        if amount > settings.treasury.require_confirmation_above:
            return "it is above treasury.require_confirmation_above"
        return None

    def _spend(self, gift: Gift, name: str) -> Spend:
        purse = accounts.in_allowance if gift.allowance else self._gate.funds.here
        return Spend(
            kind=PaymentKind.TRANSFER,
            account=purse(accounts.TO_CHILDREN),
            amount=Usd(gift.micros),
            memo=f"Funding for the child {name}",
            turn=gift.turn,
            approval=gift.approval,
            from_allowance=gift.allowance,
        )

    def _forget(self, wish: SpawnRequest) -> None:
        self._keep([each for each in self.wishes() if each != wish])

    def _keep(self, wishes: list[SpawnRequest]) -> None:
        self._core.database.keep("wishes", [wish.model_dump() for wish in wishes] or None)
