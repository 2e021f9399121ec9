"""Makes the homes that each run starts from a copy of."""

import shutil

from automaton.core.base import Core
from automaton.core.clock import ManualClock
from automaton.core.home import Home
from automaton.core.usd import ZERO, Usd
from automaton.features.children.local_host import hosts_of
from automaton.features.children.protocol import ROOT, ChildStage
from automaton.features.children.reconciler import FamilyReconciler
from automaton.features.children.registry import StopReason
from automaton.features.shop.services import Service, Services
from automaton.money.bank import open_bank
from automaton.money.networks import BASE, BASE_SEPOLIA, PRACTICE
from automaton.runtime import admin
from automaton.runtime.app import App
from automaton.runtime.creation import Blueprint, create
from tests.simulation.auditor import CAPS
from tests.simulation.buyers import PRICES
from tests.simulation.chain import LISTED, OWNER
from tests.simulation.isolation import isolated
from tests.simulation.virtual_time import VirtualLoop

START = 1_800_000_000
NETWORKS = (PRACTICE, BASE_SEPOLIA, BASE)
FAMILY, CHILD, CHILD_ID = "family", "Kid", "kid-00000000"


def make_templates(folder):
    """Makes one for each network, by its name, and `FAMILY`, on Base and with a stopped child."""
    loop = VirtualLoop(START)
    with isolated("templates", loop, None, []):
        for network in NETWORKS:
            make_template(folder, network)
        core = Core(Home.at(shutil.copytree(folder / BASE.name, folder / FAMILY)), loop)
        loop.run_until_complete(_bear_child(core))
        core.database.close()


def make_template(folder, network):
    blueprint = Blueprint("Sim", "Pay.", "ollama:none", ZERO, network=network.name, creator=OWNER)
    core = create(Home.at(folder / network.name), blueprint, ManualClock(START))
    settings = {f"treasury.{cap}": dollars for cap, dollars in CAPS.items()} | {
        "treasury.payees": LISTED,
        "treasury.require_confirmation_above": 100,
        "treasury.x402_allowed_domains": "seller.test",
        "chain.rpc_url": "http://node.test",
        "chain.facilitator_url": "http://facilitator.test",
        "upkeep_per_day": 0,
    }
    if network is not BASE_SEPOLIA:
        settings |= {"models.base_url": "http://gateway.test/v1", "models.payment": "x402"}
        settings |= {
            f"models.{tier}": "openai:gpt-5.2"
            for tier in ("high", "normal", "low_compute", "critical")
        }
    for key, value in settings.items():
        admin.change_setting(core, key, str(value))
    for name, micros in PRICES.items():
        how = ("work", None) if name == "command" else (None, "Work.")
        service = Service(name, "Works.", Usd(micros), *how, "", slow=name == "slow")
        Services(core.database).put(service, [], {})
    App(core, open_bank(core))
    core.database.close()


async def _bear_child(core):
    reconciler = FamilyReconciler(core, hosts_of(core))
    register = reconciler.registry
    register.add(CHILD_ID, ROOT, CHILD, "Help.")
    await reconciler.lifecycle.advance(CHILD_ID)
    for stage in (ChildStage.FUNDED, ChildStage.STARTING, ChildStage.STOPPED):
        register.move(CHILD_ID, stage, "")
    register.update(CHILD_ID, held=StopReason.PARENT.name, failures=0, retry_at=0)
    await reconciler.sync.run(CHILD_ID)
