"""What the agent and its owner set out to pay, and repeat until they have seen it succeed."""

import asyncio
import itertools
from dataclasses import dataclass

from tests.simulation.agent import SimulatedAgent
from tests.simulation.chain import LISTED, MICROS, OWNER, SELLER, UNLISTED
from tests.simulation.homes import CHILD

USUAL_PAYEES = [SELLER, SELLER, LISTED, LISTED, LISTED, UNLISTED, OWNER]


@dataclass
class Wish:
    micros: int
    """Unique in its run, so an amount that is paid twice is a double payment."""
    payee: str
    done: bool = False


class Spending:
    def __init__(self, life, payees=USUAL_PAYEES):
        self._life, self._payees = life, payees
        self.wishes, self._turns = [], itertools.count(1)
        self.owner_approves_from = 0

    def activities(self):
        life, luck = self._life, self._life.luck
        for _ in range(luck.choice([0, 1, 1, 2, 2])):
            payee = luck.choice(self._payees)
            micros = luck.randrange(6 if payee == SELLER else 24) * MICROS + len(self.wishes) + 1
            self.wishes.append(Wish(micros, payee))
            life.record.wished.add(micros)
        if luck.happens("owner: deposit", 0.3):
            life.chain.deposit(life.me, luck.randrange(1, 40) * MICROS)
        undone = [wish for wish in self.wishes if not wish.done]
        return [*map(self._pursue, luck.sample(undone, min(3, len(undone)))), self._approve()]

    async def _pursue(self, wish):
        life, counts = self._life, self._life.luck.counts
        await asyncio.sleep(life.luck.choice([0, 0, 3]))
        if wish.payee == OWNER:
            if not wish.done and await life.as_owner(life.owner.withdraw(wish.micros)):
                wish.done = True
            return
        dollars = f"{wish.micros // MICROS}.{wish.micros % MICROS:06}"
        if wish.payee == SELLER:
            call = "x402_fetch", {"url": f"http://seller.test/{wish.micros}"}
        elif wish.payee == life.record.child:
            call = "fund_child", {"name": CHILD, "amount_usd": dollars, "purse": "usdc"}
        else:
            call = "transfer_usdc", {"to_address": wish.payee, "amount_usd": dollars}
        text = await life.in_agent(SimulatedAgent.use_tool, *call, next(self._turns)) or ""
        counts["payment: outcome unknown"] += "unknown" in text
        counts["payment: refused by a limit"] += "is refused" in text
        counts["payment: repeat recognised"] += text.startswith("Your earlier")
        wish.done = text.startswith(("Sent", "Your earlier", "[paid", "This needs"))

    async def _approve(self):
        life = self._life

        def agrees(micros):
            """The owner looks at the chain first."""
            paid = any(movement.micros == micros for movement in life.chain.movements)
            if paid or not life.luck.happens("payment: approved", 0.5):
                return False
            life.record.approved.add(micros)
            return True

        if life.clock.now() >= self.owner_approves_from:
            life.chain.head()
            life.owner.approve_transfers(agrees)
        await life.in_agent(SimulatedAgent.carry_out_approvals)
