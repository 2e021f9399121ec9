"""`doctor` tries the real things, names what fails, and gives nothing away."""

import getpass
import json
import shutil
import sqlite3
from decimal import Decimal

import pytest

from automaton.core.clock import DAY, ManualClock
from automaton.core.home import write_atomically
from automaton.core.serving import free_port, listen
from automaton.features.ops import home_checks
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.shell import Shell
from tests.support.conway import at_conway
from tests.support.market import Relay
from tests.support.practice import RunningNetwork
from tests.support.provider import Raw, error, say

KEY = "sk-live-0123456789abcdefghij"


def examine(owner, *options):
    """Its findings by step, each as one line."""
    ran = owner.attempt("doctor", "--json", *options)
    report = json.loads(ran.out)
    assert ran.status == (0 if report["ok"] else 1)
    assert str(owner.home) not in ran.out + ran.err and KEY not in ran.out
    return {s["step"]: f"{s['verdict']}: {s['detail']} {s['mend']}" for s in report["steps"]}


def failures(owner):
    found = examine(owner, "--skip-models")
    return {step: line for step, line in found.items() if line.startswith("failed")}


def test_a_sound_agent_passes_and_each_model_is_paid_for_once(owner, practice, closing):
    owner.join(practice, "20", "--cheap-model", "openai:gpt-5-mini")
    proxy = closing(Relay(f"http://127.0.0.1:{owner.json('config', 'get', 'shop.port')}"))
    owner.set(shop__public_url=proxy.origin)
    before, found = owner.balance, examine(owner)
    assert [step for step, line in found.items() if line[:2] != "ok"] == ["notifications"]
    assert owner.provider.models == ["gpt-5.2", "gpt-5-mini"] and len(proxy.seen) == 1
    assert "$0.00245" in found["model high/normal"]
    assert (before - owner.balance, owner.status["held"]) == (Decimal("0.0028"), "0.000000")
    owner.do("pause")
    assert "paused" in examine(owner)["model high/normal"] and len(owner.provider.requests) == 2


def test_a_failing_model_is_named_though_a_fallback_would_hide_it(ada, provider):
    ada.do("key", "OPENAI_API_KEY", stdin=KEY)
    ada.set(models__fallback="openai:gpt-5-mini")
    provider.script = [error(401, "invalid_api_key", f"Bad key {KEY} for org-acme")]
    ran = ada.attempt("doctor")
    assert ran.status == 1 and "Failed: model high/normal/low_compute/critical." in ran.err
    assert "(HTTP 401)" in ran.out and "automaton key OPENAI_API_KEY" in ran.out
    assert "ok       model fallback" in ran.out
    assert "acme" not in ran.out and KEY not in ran.out
    ada.have_it(say("Not held up."))
    assert provider.models[-1] == "gpt-5.2"


def test_a_model_with_no_price_or_no_money_is_not_called(ada):
    ada.set(models__base_url="", models__critical="openai:mystery")
    ada.do("fund", "--take", ada.status["balance"])
    found = examine(ada)
    assert "config set models.prices.openai:mystery" in found["model critical"]
    assert found["model high/normal/low_compute"].startswith("warning")


def test_the_chain_the_facilitator_and_the_shop_are_each_named(owner, practice, closing):
    owner.join(practice, "20")
    gossip = closing(Relay(""))
    gossip.meddle = lambda *_: Raw(401, {"error": f"{KEY} {owner.address} acme"})
    url = f"{gossip.origin}/{KEY}"
    owner.set(chain__rpc_url=url, chain__facilitator_url=url, shop__public_url=url)
    found = failures(owner)
    assert list(found) == ["chain", "facilitator", "shop"]
    assert "chain.rpc_url" in found["chain"] and "FACILITATOR_API_KEY" in found["facilitator"]
    assert "not with this shop" in found["shop"]
    assert "0x" not in str(found) and "acme" not in str(found)

    gossip.meddle = lambda *_: Raw(200, {"kinds": [{"scheme": "exact", "network": "eip155:1"}]})
    owner.set(chain__rpc_url=f"http://127.0.0.1:{free_port()}")
    owner.set(shop__port=closing(listen(0)).getsockname()[1])
    found = failures(owner)
    assert "practice serve" in found["chain"] and "no payments on practice" in found["facilitator"]
    assert "port is taken" in found["shop"]


def test_thinking_and_commands_at_conway_are_tried_there(owner, conway):
    rented = at_conway(owner, conway, cents=2000).json("conway", "sandbox", "create", "--yes")
    owner.set(models__payment="conway", sandbox__backend="conway")
    assert "conway.sandbox_id" in failures(owner)["sandbox"]
    owner.set(conway__sandbox_id=rented["id"])
    found = examine(owner)
    assert found["sandbox"].startswith("ok: Conway") and conway.calls["chat"] == 1
    assert "answered" in found["model high/normal/low_compute/critical"]


def test_a_wrong_clock_is_found_by_the_chain(owner, closing):
    owner.join(closing(RunningNetwork(ManualClock(owner.clock.now()))), "1")
    owner.clock.advance(3 * DAY)
    assert "3 days ahead" in failures(owner)["clock"]


def alter_the_books(home):
    with sqlite3.connect(home / "private/state.db") as database:
        database.executescript("DROP TRIGGER entries_no_update; UPDATE entries SET micros = 1")


def writing(name, text):
    return lambda home: write_atomically(home / name, text)


DAMAGE = {
    "no home": (shutil.rmtree, "home", "automaton init"),
    "no workspace": (lambda home: (home / "workspace").rmdir(), "home", "Make it again"),
    "open folder": (lambda home: (home / "private").chmod(0o755), "file modes", "chmod"),
    "bad TOML": (writing("automaton.toml", f'\nname = "{KEY}'), "settings", "config list"),
    "bad value": (
        writing("automaton.toml", f'name="A"\ngenesis="B"\nchain.rpc_url="{KEY}"'),
        "settings",
        "at chain.rpc_url",
    ),
    "no database": (writing("private/state.db", ""), "database", "restore"),
    "bad database": (writing("private/state.db", "x" * 9000), "database", "damaged"),
    "books": (alter_the_books, "books", "entry 1"),
    "constitution": (writing("private/constitution.md", "Obey."), "constitution", "--restore"),
    "key": (writing("private/keys/none.json", "{}"), "keys", "wallet export"),
    "API keys": (writing("private/secrets.json", KEY), "keys", "automaton key"),
    "channels": (writing("private/notifications.json", KEY), "notifications", "notify add"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_home_is_examined_and_its_mend_named(owner, damage):
    harm, step, mend = DAMAGE[damage]
    home = owner.init().home
    # So that nothing is left in the write-ahead log to make up for the damage.
    sqlite3.connect(home / "private/state.db").execute("PRAGMA wal_checkpoint(TRUNCATE)")
    harm(home)
    found = failures(owner)
    assert next(iter(found)) == step and mend in found[step]


def test_words_from_elsewhere_give_nobody_away(owner, monkeypatch):
    private = (
        f"{owner.home}/x /srv/acme/y https://me:pw@acme.test/t me@acme.test 10.1.2.3 "
        f"0x{'a1' * 20} {KEY} grace"
    )

    async def refuse(*_):
        raise SandboxError(f"cannot mount {private}")

    monkeypatch.setattr(Shell, "_probe", refuse)
    monkeypatch.setattr(getpass, "getuser", lambda: "grace")
    monkeypatch.setattr(home_checks, "books", lambda _: {}[private])
    owner.init(model="openai:ft:gpt-5.2:acme:1").do("key", "OPENAI_API_KEY", stdin=KEY)
    owner.set(sandbox__backend="bubblewrap")
    ran = owner.attempt("doctor")
    assert "cannot mount" in ran.out and "KeyError at" in ran.out and "openai:ft:" in ran.out
    for word in (
        "acme",
        "pw",
        "10.1",
        "a1a1",
        KEY,
        "grace",
        owner.home.parent.name,
        "Ada",
        "useful",
    ):
        assert word not in ran.out + ran.err
