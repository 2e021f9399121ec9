"""Leaves a home in the middle of its business, for `test_released_work.py` to finish.

| In the archive | What it is |
|---|---|
| `home/` | Ada with memories, a paired chat, a job that waits, and a paid order not yet begun |
| `backup.age` | Her backup, taken just then |
| `chain.db` | The practice network |
| `seen.json` | What the release showed of her, and where the buyer collects the result |
"""

import json
import re
from contextlib import closing
from unittest import mock
from urllib.parse import urlsplit

from automaton.core.clock import HOUR
from automaton.features.backup import age
from automaton.features.shop.order_worker import OrderWorker
from tests.homes.packing import pack
from tests.support.backups import PASSPHRASE
from tests.support.market import HTTP, Buyer
from tests.support.owner import Owner, SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import Provider, call, say
from tests.support.telegram import FakeTelegram, pair

VIEWS = (
    *("status", "report", "ledger", "orders", "notices", "audit", "logs", "jobs", "jobs 3"),
    *("services", "services show echo", "memory list", "memory search kettle"),
)
# Stands for every server, until a test puts its own in that place.
NOWHERE = "127.0.0.1:1"


def schema_of(field):
    return {"type": "object", "required": [field], "properties": {field: {"type": "string"}}}


ECHO = {
    "name": "echo",
    "description": "Says a word back.",
    "price_usd": "0.10",
    "command": "sed s/word/echo/",
    "input_schema": schema_of("word"),
    "output_schema": schema_of("echo"),
    "example": {"word": "tea"},
    "tags": ["words"],
    "slow": True,
}


def sell(ada, buyer):
    """Sell once, refuse once, and take a payment for an order that is then not begun."""
    url = f"{ada.open_shop()}/services/echo"
    ada.during(HTTP.get, url.removesuffix("/echo"))
    assert ada.during(buyer.buy, url, '{"word": "first"}').status_code == 202
    ada.settle()
    assert ada.during(buyer.buy, url, '{"word": 7}').status_code == 400
    with mock.patch.object(OrderWorker, "work", mock.AsyncMock()):
        promised = ada.during(buyer.buy, url, '{"word": "second"}')
        ada.settle()
        ada.restart()
    return urlsplit(promised.headers["location"]).path


def talk(ada, phone, folder):
    """Set up the shop in a job from the phone, and leave another job waiting for its timer."""
    ada.do("memory", "add", "The kettle is in the café.")
    ada.provider.script = [
        call("remember_fact", category="user", key="kettle", value="It is blue."),
        call("publish_service", **ECHO),
        say("The echo is on sale."),
    ]
    phone.write("Sell an echo.")
    ada.settle()
    assert phone.news()[-1] == "The echo is on sale."
    (folder / "sales.csv").write_text("month,cups\nMay,12\n")
    ada.provider.script = [
        call("read_file", path="sales.csv"),
        call("sleep", duration_seconds=HOUR, reason="Add up the cups."),
    ]
    ada.do("say", "Count these in an hour.", "--file", folder / "sales.csv", "--budget", "0.40")
    ada.settle()


def write(folder, archive):
    with (
        closing(Owner(folder / "home", Provider())) as ada,
        closing(RunningNetwork(SharedClock(ada), store=folder / "chain.db")) as chain,
        closing(FakeTelegram(SharedClock(ada).now)) as phone,
        mock.patch.dict("os.environ", AUTOMATON_PASSPHRASE=PASSPHRASE),
        mock.patch.object(age, "WORK_FACTOR", 4),
    ):
        ada.join(chain, "20", "--timezone", "Europe/Berlin")
        talk(ada, pair(ada, phone), folder)
        buyer = Buyer(chain, SharedClock(ada))
        seen = {"result_path": sell(ada, buyer), "buyer": buyer.address}
        seen["next_update"] = next(phone.update_ids)
        for file in (ada.home / "automaton.toml", ada.home / "private" / "chat.json"):
            file.write_text(re.sub(r"127\.0\.0\.1:\d+", NOWHERE, file.read_text()))
        ada.do("backup", folder / "backup.age")
        seen |= {"at": ada.clock.now(), "views": {view: ada.json(*view.split()) for view in VIEWS}}
    (folder / "seen.json").write_text(json.dumps(seen).replace(str(ada.home), "HOME"))
    pack(folder, ("home", "backup.age", "chain.db", "seen.json"), archive)
