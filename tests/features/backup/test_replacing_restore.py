"""`restore --replace` brings back the agent's files, and keeps what has happened since."""

import pytest

from automaton.core.clock import MINUTE
from tests.support.market import HTTP, Buyer, asked_in, new_address
from tests.support.owner import SharedClock

PAYEE = new_address()


@pytest.fixture
def rich(owner, practice):
    return owner.join(practice, "100")


def replace(owner, file):
    owner.restart()
    restored = owner.json("restore", file, "--replace")
    owner.do("resume")
    return restored


def test_a_later_sale_stays_a_sale_and_its_retry_is_not_charged(rich, file):
    rich.do("backup", file)
    rich.use("publish_service", name="echo", description="Echo.", price_usd="1", command="cat")
    url, buyer = f"{rich.open_shop()}/services/echo", Buyer(rich.chain, SharedClock(rich))
    asked = asked_in(rich.during(HTTP.post, url, content="Hello."))

    def order():
        headers = buyer.sign(asked, identifier="order-0123456789abcdef")
        return rich.during(HTTP.post, url, content="Hello.", headers=headers).text

    assert order() == "Hello."
    rich.wait(MINUTE)
    before = rich.json("report"), rich.json("orders"), rich.json("audit", "--tail", 1000)

    assert replace(rich, file)["books_kept"]
    assert (rich.json("report"), rich.json("orders")) == before[:2]
    assert rich.json("audit", "--tail", 1000)[: len(before[2])] == before[2]
    rich.open_shop()
    assert (order(), buyer.balance) == ("Hello.", 9)
    rich.do("audit", "--verify")


def test_files_and_memories_go_back_and_the_agent_works_on(rich, file):
    rich.do("memory", "add", "The harbour opens at six.")
    (notes := rich.workspace / "notes").write_text("then")
    rich.do("backup", file)
    rich.do("memory", "add", "The harbour is shut.")
    notes.write_text("now")
    rich.set(treasury__payees=PAYEE)
    rich.use("transfer_usdc", to_address=PAYEE, amount_usd="3")
    replace(rich, file)
    found = rich.do("memory", "search", "harbour")
    assert ("six" in found, "shut" in found, notes.read_text()) == (True, False, "then")
    rich.set(treasury__payees=PAYEE)
    assert rich.use("transfer_usdc", to_address=PAYEE, amount_usd="1").startswith("Sent")
    assert (rich.wallet, rich.status["frozen"]) == (96, False)


@pytest.mark.parametrize("books", ["whole", "lost"])
def test_nothing_that_the_owner_tightened_is_loosened(rich, file, books):
    rich.set(treasury__payees=PAYEE, treasury__max_daily_transfer="20")
    rich.do("key", "OPENAI_API_KEY", stdin="sk-leaked-0123456789")
    rich.do("backup", file)
    rich.set(treasury__payees="none", treasury__max_daily_transfer="90", sandbox__network="none")
    rich.set(treasury__max_single_transfer="2", creator_address=PAYEE)
    rich.do("key", "OPENAI_API_KEY", stdin="sk-rotated-0123456789")
    rich.restart()
    if books == "lost":
        for part in (rich.home / "private").glob("state.db*"):
            part.unlink()
    assert replace(rich, file)["books_kept"] == (books == "whole")
    wanted = {
        "treasury.payees": [],
        "treasury.max_daily_transfer": "20.000000",
        "treasury.max_single_transfer": "2.000000",
        "sandbox.network": "none",
        "creator_address": PAYEE,
    }
    assert {key: rich.json("config", "get", key) for key in wanted} == wanted
    assert "sk-rotated" in (rich.home / "private/secrets.json").read_text()


def test_books_that_are_older_than_the_backup_are_not_kept(rich, heir, file):
    rich.do("backup", file)
    heir.do("restore", file)
    heir.do("fund", "3")
    heir.do("backup", later := file.with_name("later.age"))
    assert not replace(rich, later)["books_kept"]
    assert rich.balance == heir.balance
