"""The jobs, orders and chats that a release from 0.3.0 on left open are finished by this one.

`tests/homes/busy_home.py` made the archives. `test_released_business.py` has that of 0.2.0.
"""

import json
import tarfile
from decimal import Decimal
from itertools import count

import pytest

from automaton.core.clock import HOUR, MINUTE, ManualClock
from automaton.core.serving import free_port
from tests.homes.busy_home import NOWHERE
from tests.runtime.test_released_business import assert_level, stages
from tests.runtime.test_released_homes import HOMES, as_far_as
from tests.support.market import HTTP
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import say
from tests.support.telegram import FakeTelegram

ARCHIVES = sorted({*HOMES.glob("busy/*.tar.gz")} - {HOMES / "busy" / "0.2.0.tar.gz"})


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def seen(request, owner, tmp_path, closing):
    """Unpacks the owner's home, and runs its chain from the moment at which it was left."""
    with tarfile.open(request.param) as tar:
        tar.extractall(tmp_path)
    seen = json.loads((tmp_path / "seen.json").read_text().replace("HOME", str(owner.home)))
    owner.clock = ManualClock(seen["at"])
    owner.chain = closing(RunningNetwork(SharedClock(owner), store=tmp_path / "chain.db"))
    return seen


def assert_shows(ada, seen, views):
    for view in views:
        old = seen["views"][view]
        assert as_far_as(old, ada.json(*view.split())) == old, view


def connect(ada):
    ada.set(
        models__base_url=ada.provider.url,
        chain__rpc_url=ada.chain.rpc_url,
        chain__facilitator_url=ada.chain.facilitator_url,
        shop__port=free_port(),
    )


def funnel(ada):
    [service] = ada.json("services")
    return [service["funnel"][step] for step in ("offers", "sold", "refused", "failed")]


def assert_finishes_its_job(ada):
    assert [job["state"] for job in ada.json("jobs")] == ["done", "done", "waiting"]
    ada.provider.script = [say("Twelve cups.")]
    ada.wait(HOUR)
    for earlier in ("Sell an echo.", "Count these in an hour.", "Add up the cups."):
        assert earlier in ada.provider.text_of()
    assert [job["state"] for job in ada.json("jobs")] == ["done"] * 3
    assert ada.notices("message")[-1] == "Twelve cups."


def test_a_busy_home_shows_the_same_and_finishes_its_business(seen, owner, closing):
    assert_shows(owner, seen, seen["views"])
    assert (stages(owner), funnel(owner)) == (["delivered", "queued"], [3, 1, 1, 0])
    connect(owner)
    phone = closing(FakeTelegram(owner.clock.now))
    phone.update_ids = count(seen["next_update"])
    chat = owner.home / "private" / "chat.json"
    chat.write_text(chat.read_text().replace(f"http://{NOWHERE}", phone.origin))

    result = owner.during(HTTP.get, owner.open_shop() + seen["result_path"])
    assert result.json() == {"echo": "second"}
    assert (stages(owner), funnel(owner)) == (["delivered"] * 2, [3, 2, 1, 0])
    assert owner.json("report")["revenue"] == "0.200000"
    assert owner.chain.balance(seen["buyer"]) == Decimal("9.80")

    assert_finishes_its_job(owner)
    assert phone.news() == ["Twelve cups."]
    owner.provider.script = [say("In the café.")]
    phone.write("Where is the kettle?")
    owner.settle()
    assert phone.news() == ["In the café."]
    assert "The kettle is in the café." in owner.provider.text_of()
    assert "May,12" in owner.use("read_file", path="sales.csv")
    assert "It is blue." in owner.use("recall_facts", query="kettle")
    assert_level(owner)


@pytest.mark.usefixtures("file")
def test_a_busy_backup_comes_back_and_finishes_its_business(seen, owner, heir, tmp_path):
    heir.clock, heir.chain = owner.clock, owner.chain
    heir.do("restore", tmp_path / "backup.age", "--rpc-url", heir.chain.rpc_url)
    assert_shows(heir, seen, ("report", "jobs", "memory list", "memory search kettle"))
    connect(heir)
    heir.do("resume")
    heir.wait(MINUTE)
    heir.wait(11 * MINUTE)  # Until all that the first home may have signed has expired.
    # The first home may have done the work since, so the owner decides.
    assert stages(heir) == ["delivered", "failed"]
    heir.do("close-order", 2, "--refund")
    heir.settle()
    assert stages(heir) == ["delivered", "refunded"]
    assert heir.chain.balance(seen["buyer"]) == Decimal("9.90")
    assert_finishes_its_job(heir)
    assert_level(heir)
