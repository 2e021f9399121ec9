"""Writes `busy/0.2.0.tar.gz`: a home that was shut down in the middle of its business.

It is written for the code and the test support of release 0.2.0, and is run in an export of that
release: `PYTHONPATH=src:. python -P make_busy_0_2_0.py ARCHIVE`. Never change the archive. All
keys are throwaway ones, and the money is the practice network's.

| In the archive | What it is |
|---|---|
| `home/` | Ada with her child Bo, as `do_business` leaves them, after one more transfer |
| `backup.age` | Her backup from before that transfer |
| `restored/` | That backup, just restored by 0.2.0 |
| `chain.db` | The practice network |
| `seen.json` | What 0.2.0 showed of both homes, and who the buyers are |
"""

import gc
import json
import os
import re
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

from tests.homes.make import checkpoint, without_owner
from tests.support import practice
from tests.support.family import Family
from tests.support.market import Buyer, Relay, Seller
from tests.support.owner import Owner, SharedClock
from tests.support.provider import HANG_UP, Provider, Raw, Server, call, say

PAYEE, STRANGER, CREATOR = ("0x" + digits * 20 for digits in ("0b", "0c", "0d"))
VIEWS = ("status", "report", "ledger", "orders", "approvals", "notices", "audit", "logs")
# `children` comes first, since it notes that Bo's process has ended.
ROOT_VIEWS = ("children", "children history Bo", *VIEWS, "services", "notify list", "wallet show")
# Stands for every server, until a test puts its own in that place.
NOWHERE = "127.0.0.1:1"


class Failing(Server):
    def respond(self, *_):
        return Raw(500, {})


class Facilitator(Relay):
    """Holds back each settlement whose request has one of the texts in `stuck`."""

    def __init__(self, target):
        super().__init__(target)
        self.stuck, self.held = [], {}

    def respond(self, method, path, headers, body):
        send = partial(super().respond, method, path, headers, body)
        for text in self.stuck:
            if "settle" in path and text in body.decode().replace(" ", "").lower():
                self.held[text] = send
                return HANG_UP
        return send()


def send(owner, dollars, to=PAYEE):
    return owner.use("transfer_usdc", to_address=to, amount_usd=dollars)


def settle_in(ada, family, failing):
    ada.set(treasury__payees=PAYEE, upkeep_per_day="0.24", updates_url=failing.origin)
    ada.do("notify", "add", failing.origin.replace("http", "json"), "--kinds", "approval")
    ada.set(lineage__require_approval="false")
    assert "healthy" in family.spawn("Bo")
    ada.set(lineage__require_approval="true")
    assert ada.use("fund_child", name="Bo", amount_usd="10", purse="usdc").startswith("Sent")
    ada.wait(2 * 3600)
    family.settle()
    assert send(ada, "2").startswith("Sent")
    assert "goods" in ada.use("x402_fetch", url=Seller(ada.chain).url)
    ada.use("message_child", name="Bo", content="Count the spoons.")


def do_business(ada, family, facilitator, buyers):
    """Leave four orders, three transfers and three requests open, each in another state."""
    assert "request" in send(ada, "1", STRANGER)
    assert "request" in family.spawn("Cy", "3")
    assert "request" in send(family["Bo"], "0.75", STRANGER)
    ada.use("publish_service", name="echo", description="E.", price_usd="0.10", command="cat")
    ada.use("publish_service", name="haiku", description="H.", price_usd="0.50", instructions="Go.")
    shop = f"{ada.open_shop()}/services"

    def buy(buyer, service):
        reply = ada.during(buyers[buyer].buy, f"{shop}/{service}", "Autumn.")
        ada.settle()
        return reply

    assert buy("served", "echo").text == "Autumn."
    facilitator.stuck.append(f'"to":"{buyers["declined"].address.lower()}"')
    ada.provider.script = [say("DECLINE: no.")]
    buy("declined", "haiku")
    facilitator.stuck.append(f'"from":"{buyers["unsettled"].address.lower()}"')
    assert buy("unsettled", "echo").status_code == 202
    # The process ends before it gets to these two, and in the middle of the first.
    office = import_module("automaton.shop.back_office").BackOffice
    office._work_through_queue = mock.AsyncMock()
    assert [buy(buyer, "haiku").status_code for buyer in ("cut off", "waiting")] == [202, 202]
    facilitator.stuck += ['"value":"3000000"', '"value":"1500000"']
    assert "unknown" in send(ada, "3") and "unknown" in send(ada, "1.50")
    with closing(sqlite3.connect(ada.home / "private" / "state.db")) as database, database:
        database.execute("UPDATE orders SET thinking_micros = 0 WHERE id = 4")


def views_of(owner, views):
    return {view: owner.json(*view.split()) for view in views}


def main(archive, folder):
    os.environ["AUTOMATON_PASSPHRASE"] = "correct horse"
    import_module("automaton.owner.backup.age").WORK_FACTOR = 4
    import_module("automaton.shop.front").PATIENCE_SECONDS = 2
    practice.PracticeNetwork = partial(practice.PracticeNetwork, store=folder / "chain.db")
    ada, failing = Owner(folder / "home", Provider()), Failing()
    network = practice.RunningNetwork(SharedClock(ada))
    facilitator = Facilitator(network.facilitator_url)
    ada.join(network, "100", "--creator", CREATOR, budget="60")
    ada.set(chain__facilitator_url=facilitator.origin)
    family = Family(ada, patches := pytest.MonkeyPatch())
    names = ("served", "declined", "unsettled", "cut off", "waiting")
    buyers = {name: Buyer(network, SharedClock(ada)) for name in names}
    settle_in(ada, family, failing)
    do_business(ada, family, facilitator, buyers)

    files = [*ada.home.rglob("automaton.toml"), ada.home / "private" / "notifications.json"]
    served = {file: file.read_text() for file in files}

    def unplug(files):
        for file in files:
            file.write_text(re.sub(r"127\.0\.0\.1:\d+", NOWHERE, file.read_text()))

    unplug(files)
    ada.do("backup", folder / "backup.age")
    for file, text in served.items():
        file.write_text(text)
    assert ada.have_it(
        call("transfer_usdc", to_address=PAYEE, amount_usd="4"),
        call("sleep", duration_seconds=3600, reason="Look at the shop."),
    )[0].startswith("Sent")
    ada.restart()
    patches.undo()
    seen = {"buyers": {name: buyer.address for name, buyer in buyers.items()}}
    seen |= {"home": views_of(ada, ROOT_VIEWS), "child": views_of(family["Bo"], VIEWS)}
    # This one arrives while nobody looks.
    facilitator.held['"value":"1500000"']()

    heir = Owner(folder / "restored", ada.provider, ada.clock)
    seen["restore"] = heir.json("restore", folder / "backup.age", "--rpc-url", network.rpc_url)
    seen |= {"restored": views_of(heir, ROOT_VIEWS), "at": ada.clock.now()}
    movable = re.sub(rf"{re.escape(str(folder))}(?=/home|/restored)", "FOLDER", json.dumps(seen))
    (folder / "seen.json").write_text(movable)
    unplug([*folder.rglob("automaton.toml"), *folder.rglob("notifications.json")])
    network.close()
    gc.collect()
    for database in folder.rglob("state.db"):
        checkpoint(database)
    with tarfile.open(archive, "x:gz") as tar:
        for name in ("home", "backup.age", "restored", "chain.db", "seen.json"):
            tar.add(folder / name, name, filter=without_owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
