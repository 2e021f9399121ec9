"""One seeded run of the real treasury, tools and approvals, crashing as it goes."""

import asyncio
import json
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.clock import ManualClock
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.money import ZERO, Usd
from automaton.core.origin import Origin
from automaton.owner import actions
from automaton.owner.creation import Blueprint, create
from automaton.owner.wallet import open_bank, send_to_owner
from automaton.policy.approvals import Standing
from automaton.runtime.wiring import Parts
from automaton.tools.tool import Context
from automaton.treasury.tab import Tab
from automaton.wallet.networks import BASE_SEPOLIA, PRACTICE
from tests.simulation import auditor
from tests.simulation.world import Chain, Internet, NodeLimits

START = 1_800_000_000
ROUNDS = 8
NETWORKS = (PRACTICE, BASE_SEPOLIA)


class Crash(BaseException):
    pass


@dataclass
class Wish:
    """The model repeats it until it has seen it succeed. Its amount is unique."""

    amount: Usd
    payee: str | None
    done: bool = False


def make_templates(folder):
    for network in NETWORKS:
        blueprint = Blueprint("Sim", "Pay.", "ollama:none", ZERO, network=network.name)
        core = create(Home.at(folder / network.name), blueprint, ManualClock(START))
        settings = {f"treasury.{cap}": dollars for cap, dollars in auditor.CAPS.items()} | {
            "treasury.payees": auditor.LISTED,
            "treasury.require_confirmation_above": 100,
            "treasury.x402_allowed_domains": "shop.test",
            "chain.rpc_url": "http://node.test",
            "chain.facilitator_url": "http://facilitator.test",
            "upkeep_per_day": 0,
        }
        for key, value in settings.items():
            actions.change_setting(core, key, str(value))
        Parts(core, open_bank(core))
        core.database.close()


class Life:
    def __init__(self, seed, folder):
        network = NETWORKS[seed % 2]
        self.home = Home.at(shutil.copytree(folder / network.name, folder / f"seed-{seed}"))
        self.chance, self.clock = random.Random(seed), ManualClock(START)
        self.chain = Chain(self.clock, network)
        self.internet = Internet(self.chain, self.chance, self._step)
        self.wishes, self.approved, self.counts = [], set(), Counter()
        self._steps_to_crash, self._turn, self._cores = None, 0, []
        self._boot()
        self.me = self.parts.facilities.bank.wallet.connect().address.lower()

    async def run(self):
        """Returns the auditor's findings."""
        self.chain.deposit(self.me, self.chance.choice([25, 60, 200]) * auditor.MICROS)
        self.clock.advance(20)
        self.internet.trouble = self.chance.choice([0.02, 0.1, 0.25])
        self.internet.limits = NodeLimits(
            blocks_per_query=self.chance.choice([2000, 2000, 500, 10, 5]),
            requests_per_second=self.chance.choice([None, None, 5]),
            blocks_of_state=self.chance.choice([None, 1000]),
            logs=self.chance.choice(["true"] * 4 + ["empty", "refused"]),
        )
        for _ in range(ROUNDS):
            await self._round()
            self.clock.advance(self.chance.choice([1, 10, 10, 100, 400, 4000, 40_000]))
        self.internet.trouble, self._steps_to_crash = 0, None
        await self._catch_up()
        found = list(auditor.findings(self.chain, self.me, self.home.database, self.approved))
        if self._cores[0].database.value("SELECT count(*) FROM notices WHERE kind = 'frozen'"):
            found.append("a false freeze")
        self.counts["payments"] = sum(m.sender == self.me for m in self.chain.movements)
        self._shut_down()
        shutil.rmtree(self.home.root)
        return found

    async def _catch_up(self):
        bank, self.internet.limits = self.parts.facilities.bank, NodeLimits()
        for beat in range(40):
            self.clock.advance(1900)
            await bank.tend()
            if beat and bank.treasury.funds.readings.of(self.chain.network.name).scanned_to is None:
                break

    async def _round(self):
        chance = self.chance
        for _ in range(chance.randrange(3)):
            payee = chance.choice(
                [None, None, *[auditor.LISTED] * 3, auditor.UNLISTED, auditor.OWNER]
            )
            dollars = chance.randrange(24 if payee else 6)
            self.wishes.append(Wish(Usd(dollars * auditor.MICROS + len(self.wishes) + 1), payee))
        if chance.random() < 0.3:
            self.chain.deposit(self.me, chance.randrange(1, 40) * auditor.MICROS)
        self._steps_to_crash = chance.randrange(1, 150) if chance.random() < 0.5 else None
        undone = [wish for wish in self.wishes if not wish.done]
        work = [self._pursue(wish) for wish in chance.sample(undone, min(3, len(undone)))]
        work += [self.parts.facilities.bank.tend(), self._approve()]
        outcomes = await asyncio.gather(*work, return_exceptions=True)
        if self._steps_to_crash == 0:
            self.counts["crashes"] += 1
            return self._boot()
        for outcome in outcomes:
            if isinstance(outcome, BaseException) and not isinstance(outcome, AutomatonError):
                raise outcome

    async def _pursue(self, wish):
        if wish.payee == auditor.OWNER:
            await send_to_owner(self.owners_bank, wish.payee, wish.amount)
            wish.done = True
            return
        name, arguments = "x402_fetch", {"url": f"http://shop.test/{wish.amount.micros}"}
        if wish.payee:
            name = "transfer_usdc"
            arguments = {"to_address": wish.payee, "amount_usd": wish.amount.decimal}
        self._turn += 1
        facilities = self.parts.facilities
        context = Context(
            **vars(facilities), origin=Origin.SELF, tab=Tab("", ZERO), wake=1, turn=self._turn
        )
        outcome = await self.parts.executor.run(context, name, json.dumps(arguments), 0)
        assert f"{name} failed" not in outcome.text, outcome.text
        with facilities.core.database.transaction():
            outcome.once_saved()
        self.counts["unknown outcomes"] += "unknown" in outcome.text
        self.counts["refusals by a limit"] += "is refused" in outcome.text
        wish.done = outcome.text.startswith(("Sent", "Your earlier", "[paid", "This needs"))

    async def _approve(self):
        approvals = self.parts.facilities.approvals
        for request in approvals.live(Standing.PENDING):
            if request.tool == "transfer_usdc" and self.chance.random() < 0.5:
                self.approved.add(Usd.parse(request.terms["amount"]).micros)
                approvals.decide(request.id, approve=True)
        await self.parts.approved.carry_out()

    def _boot(self):
        self._shut_down()
        self._steps_to_crash = None
        # The owner's commands have a process, and so a connection, of their own.
        self._cores = [Core(self.home, self.clock) for _ in range(2)]
        agents, self.owners_bank = (open_bank(core, http=self.internet) for core in self._cores)
        self.parts = Parts(self._cores[0], agents)
        for core in self._cores:
            core.database.run("PRAGMA synchronous = OFF")
            core.database.run = self._crashing(core.database.run)

    def _crashing(self, run):
        def run_or_crash(sql, *values):
            if not sql.startswith("SELECT"):
                self._step()
            return run(sql, *values)

        return run_or_crash

    def _step(self):
        """Before every write, commit, request and reply. After a crash nothing gets through."""
        if self._steps_to_crash is None:
            return
        self._steps_to_crash = max(0, self._steps_to_crash - 1)
        if self._steps_to_crash == 0:
            self._shut_down()
            raise Crash

    def _shut_down(self):
        for core in self._cores:
            with suppress(sqlite3.Error):
                core.database.close()


def simulate(seeds, folder):
    """Returns the findings by seed, and counts of what happened."""
    make_templates(folder)
    findings, counts = {}, Counter()
    for seed in seeds:
        life = Life(seed, folder)
        if found := asyncio.run(life.run()):
            findings[seed] = found
        counts += life.counts
    return findings, counts
