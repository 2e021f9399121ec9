"""What happens in a run. Each seed has one theme, which keeps it cheap."""

import asyncio

from tests.simulation.agent import SimulatedAgent
from tests.simulation.buyers import CHEATING, FAIR, Buyers
from tests.simulation.chain import LISTED, OWNER
from tests.simulation.spending import Spending

_SIGNATURE_SECONDS = 600
_PAYING_CHEATS = Buyers.settles_first, Buyers.pays_after_a_refusal


async def spending(life):
    """The agent transfers and buys while its owner approves and withdraws."""
    life.start_trouble()
    life.internet.seller.refunds, wishes = True, Spending(life)
    for _ in range(5):
        await life.round(*wishes.activities())
    await life.calm_down()


async def selling(life):
    """Buyers of every kind come, some of them often, and the owner may take all that is free."""
    life.start_trouble()
    luck, buyers = life.luck, life.buyers
    regulars = [buyers.new_account() for _ in range(2)]
    for _ in range(2):
        activities = _returning_buyers(life)
        for _ in range(luck.randrange(1, 4)):
            manner = luck.choice(luck.choice([FAIR, FAIR, CHEATING]))
            account = luck.choice(regulars) if luck.random() < 0.7 else buyers.new_account()
            activities.append(buyers.arrive(manner, buyers.errand(account)))
        if luck.happens("owner: withdraws all", 0.15):
            activities.append(_withdraw_all(life))
        if luck.happens("owner: pause", 0.15):
            activities.append(_pause(life))
        await life.round(*activities)
    await life.calm_down()


async def siege(life):
    """Only the node's limits and the cheats are in the way, so honest buyers must be served."""
    life.limit_the_node()
    luck, buyers = life.luck, life.buyers
    cheat, honest = buyers.new_account(), buyers.new_account()
    service = luck.choice(["command", "instructions"])
    manners = luck.choices(CHEATING, k=2) if luck.random() < 0.8 else [Buyers.wastes_work] * 10
    fails = True if Buyers.wastes_work in manners else None
    await life.round(
        _expect_service(life, buyers.errand(honest, service, seconds=2, fails=False)),
        *(
            buyers.arrive(m, buyers.errand(cheat, service, seconds=29, fails=fails))
            for m in manners
        ),
    )
    await life.round(_expect_service(life, buyers.errand(honest, service, seconds=2, fails=False)))
    await life.calm_down()


async def thinking(life):
    """The agent pays a gateway for each answer, and asks again until it has one."""
    life.start_trouble()
    life.internet.gateway.remembers = life.luck.random() < 0.5
    unanswered = []

    async def ask(question):
        if await life.in_agent(SimulatedAgent.think, question):
            life.luck.counts["gateway: answer"] += 1
            unanswered.remove(question)

    for number in range(3):
        unanswered.append(f"Question {number}")
        await life.round(*map(ask, unanswered[:2]))
    await life.calm_down()


async def family(life):
    """The agent funds its child while the owner recalls the child's wallet."""
    life.start_trouble()
    life.record.child = life.owner.childs_address()
    wishes = Spending(life, [life.record.child] * 4 + [LISTED])

    async def recall(after=0):
        await asyncio.sleep(after)
        if not life.owner.child_is_gone():
            await life.as_owner(life.owner.clean_up_child())
        return life.owner.child_is_gone()

    await life.round(*wishes.activities())
    await life.round(*wishes.activities(), recall(life.luck.choice([0, 1, 4, 20])))
    await life.calm_down(recall)


async def restoring(life):
    """The agent spends and sells, and goes back to a backup that was taken in the midst of it."""
    luck, buyers, owner = life.luck, life.buyers, life.owner
    await life.start_agent()
    life.start_trouble()
    wishes, done_in_backup = Spending(life), []

    def activities():
        manner = luck.choice([Buyers.is_honest, Buyers.vanishes, Buyers.races, *_PAYING_CHEATS])
        return [*wishes.activities(), buyers.arrive(manner, buyers.errand(buyers.new_account()))]

    async def back_up():
        for _ in range(luck.choice([3, 40, 40])):
            if not owner.has_open_orders():
                await asyncio.sleep(1)
        await asyncio.sleep(luck.choice([0, 0, 3, 15]))
        owner.back_up()
        done_in_backup.extend(wish for wish in wishes.wishes if wish.done)
        life.record.in_backup = set(owner.statement().orders)

    async def restore():
        await asyncio.sleep(luck.choice([1, 1, 100, 5000]))
        life.record.lose_all_since_backup()
        owner.restore()
        luck.counts["restore: done"] += 1
        # The agent has forgotten what it paid. The owner has not, and orders nothing again.
        for wish in wishes.wishes:
            wish.done = wish in done_in_backup or wish.payee == OWNER
        wishes.owner_approves_from = life.clock.now() + _SIGNATURE_SECONDS
        await life.as_owner(owner.catch_up())

    async def answer_questions():
        """The owner asks each buyer whether they have the result."""
        for order in owner.orders_asked_about():
            served = any(e.has_result for e in buyers.errands if _paid_by(e, order.nonce))
            luck.counts["restore: order in doubt"] += 1
            await life.as_owner(owner.close_order(order.id, refund=not served))
        return True

    await life.round(*activities(), back_up())
    if luck.random() < 0.5:
        await life.round(*activities())
    await life.stop_agent(restore())
    await life.round(*_returning_buyers(life), *activities())
    await life.calm_down(answer_questions)
    await life.round(*wishes.activities())
    await life.calm_down()


def _returning_buyers(life):
    returning = (errand for errand in life.buyers.errands if life.luck.random() < 0.3)
    return [life.buyers.arrive(Buyers.comes_back, errand) for errand in returning]


async def _pause(life):
    await asyncio.sleep(life.luck.choice([3, 5, 10]))
    await life.owner.pause(life.luck.choice([2, 30]))


async def _withdraw_all(life):
    await asyncio.sleep(life.luck.choice([3, 10, 30]))
    await life.as_owner(life.owner.withdraw(None))


async def _expect_service(life, errand):
    await asyncio.sleep(life.luck.choice([1, 5, 35]))
    errand.must_be_served = True
    await life.buyers.arrive(Buyers.is_honest, errand)
    life.luck.counts["shop: served beside a cheat"] += errand.has_result


def _paid_by(errand, nonce):
    return any(signed["nonce"] == nonce for signed, _ in errand.payments)
