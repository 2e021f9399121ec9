"""The key and the money come out of a home in any condition."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from eth_account import Account

from automaton.core import database
from tests.support import disks
from tests.support.family import Family
from tests.support.market import new_address
from tests.support.provider import call

OWNER = new_address()
WITHDRAW = ("withdraw", "--to", OWNER, "--yes")


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", "correct horse")
    # The standard's own key derivation takes a second.
    monkeypatch.setattr("eth_keyfile.keyfile.get_default_work_factor_for_kdf", lambda _: 2)


@pytest.fixture
def rich(owner, practice):
    return owner.join(practice, "100")


def spoil_books(owner, content):
    """Returns a function that puts them back."""
    owner.restart()
    file = owner.home / "private/state.db"
    with closing(sqlite3.connect(file)) as books:
        books.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    whole = file.read_bytes()

    def replace(by):
        for part in file.parent.glob("state.db*"):
            part.unlink()
        if by is not None:
            file.write_bytes(by)

    replace(content(whole))
    return lambda: replace(whole)


def assert_books_come_right(owner):
    owner.do("resume")
    owner.restart()
    owner.wait(60)
    report = owner.json("report")
    assert (owner.wallet, report["withdrawals"]) == (0, "100.000000")
    assert (owner.notices("frozen"), "losses" in report["by_category"]) == ([], False)


def address_in(keystore):
    return Account.from_key(Account.decrypt(json.loads(keystore), "correct horse")).address


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: None,
        lambda _: b"",
        lambda _: b"not a database" * 100,
        lambda whole: whole[:-8192] + b"\xff" * 8192,
    ],
    ids=["missing", "emptied", "overwritten", "torn"],
)
def test_without_books_the_key_and_all_the_money_come_out(rich, tmp_path, damage):
    put_back = spoil_books(rich, damage)
    rich.do("wallet", "export", tmp_path / "key.json")
    assert address_in((tmp_path / "key.json").read_text()) == rich.address
    assert "leave out --amount" in rich.attempt(*WITHDRAW, "--amount", "1").err
    assert "Stop the agent" in rich.attempt("withdraw", "--to", OWNER).err
    assert not (rich.home / "private/stopped").exists()

    ran = rich.attempt(*WITHDRAW)
    assert (ran.status, "Open orders cannot be known" in ran.err) == (0, True), ran.err
    assert "holds nothing" in rich.attempt(*WITHDRAW).err
    assert rich.chain.balance(OWNER) == 100
    put_back()
    assert rich.status["control"] == "stopped"
    assert_books_come_right(rich)


@pytest.mark.parametrize("disk", [disks.FULL, disks.READ_ONLY], ids=["full", "read-only"])
@pytest.mark.peer
def test_a_disk_that_takes_no_write_holds_back_neither_key_nor_money(owner, practice, disk):
    owner.join(practice, "100")
    ran = disks.on_disk(owner, disk, f"automaton wallet export -; automaton {' '.join(WITHDRAW)}")
    assert address_in(ran.stdout.splitlines()[0]) == owner.address
    assert ("Open orders" in ran.stderr, practice.balance(OWNER)) == (True, 100)
    assert owner.json("reconcile")["frozen"] is False
    assert owner.json("report")["withdrawals"] == "100.000000"


def test_without_books_or_a_facilitator_gas_will_do(rich):
    rich.chain.faucet(rich.address, "0", wei=10**16)
    spoil_books(rich, lambda _: None)
    rich.do(*WITHDRAW, "--facilitator-url", "none")
    assert rich.chain.balance(OWNER) == 100


def test_a_backup_restored_afterwards_knows_the_withdrawal(rich, file):
    rich.do("backup", file)
    spoil_books(rich, lambda _: None)
    rich.do(*WITHDRAW)
    assert "someone else has the key" not in rich.do("restore", file, "--replace")
    assert_books_come_right(rich)


def test_without_books_children_are_stopped_and_named(owner, practice, monkeypatch, closing):
    owner.join(practice, "100", budget="50").set(lineage__require_approval="false")
    family = closing(Family(owner, monkeypatch))
    family.spawn("Bo")
    bo = family["Bo"]
    spoil_books(owner, lambda _: None)
    assert f"`automaton withdraw --home {bo.home}`" in owner.attempt(*WITHDRAW).err
    assert (bo.status["control"], practice.balance(OWNER)) == ("stopped", 100)


def test_a_locked_database_is_not_taken_for_a_lost_one(rich, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.01)
    with closing(sqlite3.connect(rich.home / "private/state.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "holds the database's lock" in rich.attempt(*WITHDRAW).err
    assert (rich.status["control"], rich.chain.balance(OWNER)) == ("active", 0)


def test_a_missing_key_is_not_made_anew(rich):
    spoil_books(rich, lambda _: None)
    (key := rich.home / "private/keys/practice.json").unlink()
    assert "key is missing" in rich.attempt(*WITHDRAW).err
    assert not key.exists()


def test_damaged_settings_still_give_their_valid_entries_and_the_books(rich):
    settings = rich.home / "automaton.toml"
    settings.write_bytes(b"\xff\x00[oops\n" + settings.read_bytes() + b'\nport = "= [')
    assert address_in(rich.do("wallet", "export", "-")) == rich.address
    rich.do(*WITHDRAW, "--amount", "30")
    settings.unlink()
    urls = ("--rpc-url", rich.chain.rpc_url, "--facilitator-url", rich.chain.facilitator_url)
    rich.do(*WITHDRAW, *urls, "--amount", "5")
    assert rich.chain.balance(OWNER) == 35
    assert not (rich.home / "private/stopped").exists()


@pytest.mark.peer
def test_commands_that_fill_a_small_disk_leave_the_agent_and_its_owner_room(owner, practice):
    owner.join(practice, "100")
    fill = "cat /dev/zero > "
    commands = (f"{fill}a", f"{fill}b", f"{fill}c; {fill}d", "rm a b c d; echo room > e; cat e")
    owner.provider.script = [call("exec", command=command) for command in commands]
    again = [call("exec", command=f"{fill}a; {fill}b; {fill}c"), call("exec", command=f"{fill}d")]
    owner.provider.script += again
    owner.do("say", "Fill it.")
    script = "automaton run --until-idle; automaton say Hello; automaton pause; automaton stop; "
    ran = disks.on_disk(owner, disks.SMALL, f"{script}automaton {' '.join(WITHDRAW)} --amount 7")
    results = owner.provider.results()
    assert ["disk is nearly full" in each for each in results] == [True] * 3 + [False, True, True]
    assert "room" in results[3], ran.stderr
    assert (owner.status["control"], owner.wallet) == ("stopped", Decimal(93))
