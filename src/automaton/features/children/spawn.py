"""Does a parent's own part: asks the root for a child, and funds it through the parent's gate."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from automaton.core.approvals import ApprovalNeededError
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.features.children import LINEAGE
from automaton.features.children.coordinator import require_room_for_child
from automaton.features.children.family_view import FamilyView
from automaton.features.children.hosts import cost_of_host
from automaton.features.children.protocol import (
    ROOT,
    AllowanceTransfer,
    ChildStage,
    Descendant,
    SpawnRequest,
    StageRequest,
)
from automaton.features.children.registry import new_id
from automaton.money import accounts
from automaton.money.bank import Bank, Sent
from automaton.money.gate import NotActiveError
from automaton.money.networks import ChainError
from automaton.money.payments import PaymentKind, PaymentState, Spend

_MIGRATIONS = [
    """
    CREATE TABLE unfunded_births (
        child TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        message TEXT NOT NULL,
        amount INTEGER NOT NULL,
        from_allowance INTEGER NOT NULL,
        turn INTEGER,
        approval INTEGER
    );
    CREATE TABLE last_approved_birth (approval INTEGER PRIMARY KEY, child TEXT NOT NULL);
    INSERT INTO unfunded_births
        SELECT json_extract(wish.value, '$.child'), json_extract(wish.value, '$.name'),
            json_extract(wish.value, '$.letter'), json_extract(wish.value, '$.gift.micros'),
            json_extract(wish.value, '$.gift.allowance'), json_extract(wish.value, '$.gift.turn'),
            json_extract(wish.value, '$.gift.approval')
        FROM state, json_each(state.value) AS wish WHERE state.key = 'wishes';
    INSERT INTO last_approved_birth
        SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]')
        FROM state WHERE key = 'last_approved_birth';
    DELETE FROM state WHERE key IN ('wishes', 'last_approved_birth');
    """
]


@dataclass(frozen=True)
class Gift:
    """Describes money that a parent means to give."""

    amount: Usd
    from_allowance: bool
    """Else it is USDC."""
    turn: int | None = None
    approval: int | None = None


@dataclass(frozen=True, kw_only=True)
class UnfundedBirth(Gift):
    """Keeps a child's first gift from the request until its wallet is verified."""

    child: str
    name: str
    message: str
    """The id of its `SpawnRequest`."""


class Spawner:
    def __init__(self, view: FamilyView, bank: Bank) -> None:
        view.core.database.migrate("births", _MIGRATIONS)
        self._view = view
        self._core = view.core
        self._database = view.core.database
        self._bank = bank
        self._gate = bank.gate
        self._one_at_a_time = asyncio.Lock()

    def pays_in_allowance(self, amount: Usd) -> bool:
        """Choose the purse that pays for thinking. Where both do, allowance while it lasts."""
        funds = self._gate.funds
        if funds.allowance_counts and funds.wallet_counts:
            spend = self._spend(Gift(amount, from_allowance=True), "")
            return amount <= self._gate.room_for(spend).left
        return funds.allowance_counts

    async def request_child(self, name: str, genesis: str, gift: Gift) -> str:
        """Ask the root for a child, and return its id.

        The checks here only refuse early. The root checks the limits again, and the gate the money.
        """
        if not gift.from_allowance:
            await self._bank.sync()
        with self._database.transaction():
            sql = "SELECT child FROM last_approved_birth WHERE approval = ?"
            if requested_before_a_crash := self._database.value(sql, gift.approval):
                return str(requested_before_a_crash)
            self._require_room(name)
            self._gate.check(self._spend(gift, name))
            self._require_approval(name, genesis, gift)
            child = new_id(name)
            message = self._view.send(ROOT, SpawnRequest(child=child, name=name, genesis=genesis))
            columns = vars(gift) | {"amount": gift.amount.micros}
            self._database.insert(
                "unfunded_births", child=child, name=name, message=message, **columns
            )
            if gift.approval is not None:
                self._database.run("DELETE FROM last_approved_birth")
                self._database.insert("last_approved_birth", approval=gift.approval, child=child)
            return child

    def unfunded(self) -> list[UnfundedBirth]:
        return self._database.records(UnfundedBirth, "SELECT * FROM unfunded_births ORDER BY rowid")

    async def fund_newborns(self) -> bool:
        """Fund each child whose wallet is verified. Say whether any birth has moved on."""
        async with self._one_at_a_time:
            before = self.unfunded()
            for birth in before:
                with self._database.transaction():
                    child = next((c for c in self._view.children() if c.id == birth.child), None)
                    undelivered = self._view.outbox.holds(birth.message)
                if child and child.stage is ChildStage.WALLET_VERIFIED:
                    # These pass. The root gives the child up if they last an hour.
                    with suppress(NotActiveError, ChainError):
                        await self._fund_newborn(child, birth)
                elif not (undelivered or (child and child.stage.being_born)):
                    self._forget(birth)
            return self.unfunded() != before

    def give_allowance(self, child: Descendant, gift: Gift, idempotency_key: str) -> bool:
        """Debit the gift and send it. Return False, and send nothing, if that was done before."""
        with self._database.transaction():
            if self._gate.spends.is_unacknowledged(idempotency_key):
                return False
            self._gate.move_allowance(self._spend_on(child, gift, idempotency_key))
            self._view.send(child.id, AllowanceTransfer(micros=gift.amount.micros))
            return True

    async def give_usdc(self, child: Descendant, gift: Gift, idempotency_key: str) -> Sent:
        if child.network != self._core.settings.network:
            raise AutomatonError(f"{child.name} lives on {child.network}, and you no longer do.")
        return await self._bank.send(self._spend_on(child, gift, idempotency_key))

    async def _fund_newborn(self, child: Descendant, birth: UnfundedBirth) -> None:
        idempotency_key = f"birth {child.id}"
        outcome = StageRequest(child=child.id, what="funded", reason=str(birth.amount))
        try:
            if birth.from_allowance:
                self.give_allowance(child, birth, idempotency_key)
            else:
                payment = (await self.give_usdc(child, birth, idempotency_key)).payment
                if payment.state is not PaymentState.SETTLED:
                    return
                self._core.inbox.withdraw(payment.news_slot)
        except (NotActiveError, ChainError):
            raise
        except AutomatonError as error:
            outcome = StageRequest(child=child.id, what="clean_up", reason=str(error))
        with self._database.transaction():
            self._view.send(ROOT, outcome)
            self._forget(birth)

    def _require_room(self, name: str) -> None:
        siblings = {child.id: child.name for child in self._view.children()}
        siblings |= {birth.child: birth.name for birth in self.unfunded()}
        depth = self._view.descent.depth + 1 if self._view.descent else 1
        require_room_for_child(LINEAGE.of(self._core.settings), name, [*siblings.values()], depth)

    def _require_approval(self, name: str, genesis: str, gift: Gift) -> None:
        if gift.approval is not None:
            return
        settings, host = self._core.settings, LINEAGE.of(self._core.settings).host
        if LINEAGE.of(settings).require_approval:
            reason = "lineage.require_approval is on"
        elif gift.amount > settings.treasury.require_confirmation_above:
            reason = "it is above treasury.require_confirmation_above"
        else:
            return
        purse = "allowance" if gift.from_allowance else f"USDC on {settings.network}"
        start = f"Start the child {name} with {gift.amount} of {purse}"
        action = ", ".join(filter(None, (start, cost_of_host(host))))
        terms = {"child": name, "amount": gift.amount.decimal, "purse": purse, "host": host}
        raise ApprovalNeededError(f"{action}. Its genesis: {genesis}", reason, terms)

    def _spend(self, gift: Gift, name: str) -> Spend:
        purse = accounts.in_allowance if gift.from_allowance else self._gate.funds.here
        return Spend(
            kind=PaymentKind.TRANSFER,
            account=purse(accounts.TO_CHILDREN),
            amount=gift.amount,
            memo=f"Funding for the child {name}",
            turn=gift.turn,
            approval=gift.approval,
            from_allowance=gift.from_allowance,
        )

    def _spend_on(self, child: Descendant, gift: Gift, idempotency_key: str) -> Spend:
        spend = self._spend(gift, child.name)
        return replace(spend, payee=child.address, idempotency_key=idempotency_key)

    def _forget(self, birth: UnfundedBirth) -> None:
        self._database.run("DELETE FROM unfunded_births WHERE child = ?", birth.child)
