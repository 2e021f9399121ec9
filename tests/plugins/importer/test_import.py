"""Moving in from the TypeScript original."""

import json
import os
import shutil
from decimal import Decimal

import pytest

from automaton.core.serving import free_port
from automaton.money.networks import BASE
from tests.support.backups import contents
from tests.support.conway import FakeConway
from tests.support.original import CHILD, GENESIS, SOUL, OriginalHome
from tests.support.owner import Owner, SharedClock
from tests.support.practice import RunningNetwork


@pytest.fixture
def original(tmp_path, closing):
    """Its node does not answer."""
    return closing(OriginalHome(tmp_path / ".automaton", f"http://127.0.0.1:{free_port()}"))


@pytest.fixture
def base(owner, closing):
    return closing(RunningNetwork(SharedClock(owner), BASE))


def test_all_of_an_agent_comes_and_the_source_is_untouched(owner, original):
    original.add("registry", agent_id="7", agent_uri="", contract_address=BASE.identity_registry)
    before = contents(original.root)
    assert len(before["state.db"]) < len(before["state.db-wal"])
    imported = owner.json("import", original.root.parent)
    assert contents(original.root) == before

    status, settings = owner.status, owner.json("config", "list")
    assert (status["name"], status["address"]) == ("Tidy", original.address)
    assert (status["control"], status["network"], status["turns"]) == ("paused", "base", 2)
    wanted = {
        "genesis": GENESIS,
        "log_level": "warning",
        "models.normal": "openai:gpt-5.2",
        "models.critical": "openai:gpt-4.1-nano",
        "models.max_output_tokens": 2048,
        "treasury.max_single_transfer": "12.340000",
        "treasury.max_daily_transfer": "250.000000",
        "treasury.max_x402_payment": "0.005000",
        "treasury.transfer_cooldown_seconds": 2,
        "treasury.x402_allowed_domains": ["tides.example"],
    }
    assert {key: settings[key] for key in wanted} == wanted
    assert "sk-throwaway-openai" in (owner.home / "private/secrets.json").read_text()

    assert (owner.home / "self/SOUL.md").read_text() == SOUL
    assert "version 1: genesis" in owner.do("changes")
    skills = {skill["name"]: skill["description"] for skill in owner.json("skills", "list")}
    assert (skills["twelfths"], skills["neaps"]) == ("Tides: by twelfths", "Neap tides")
    assert "retired" not in skills
    assert contents(owner.home / "self/schedules") == {
        "prices.toml": b'schedule = "0 7 * * *"\ntask = "Compare"\n',
        "weekly-report.toml": b'schedule = "0 9 * * 1"\n'
        b'task = "Write the weekly report {\\"language\\": \\"German\\"}"\n',
    }
    assert (owner.workspace / "goal/outputs/dover.csv").read_text() == "06:12,6.4\n"

    first, second = owner.json("logs")
    assert (first["at"], first["cost"]) == ("2026-03-01T08:00:00Z", "0.030000")
    assert (second["at"], second["text"]) == ("2026-03-02T09:30:00Z", "Go.")
    assert second["tools"] == [{"name": "git_push", "arguments": "{}", "result": "Error: Denied"}]
    for query, kind, text in [
        ("win", "working", "Win Dover"),
        ("Calais", "working", "Chart its harbour"),
        ("almanac", "episodic", "Sold an almanac"),
        ("listens", "semantic", "8000"),
        ("busy", "semantic", "Dover is a busy one"),
        ("shilling", "semantic", "Rivals charge"),
        ("restart", "procedural", "1. Start the server (tool: exec)"),
        ("pays on time", "relationship", "rated 0.8"),
    ]:
        found = owner.json("memory", "search", query)[0]
        assert (found["kind"], found["origin"], found["tainted"]) == (kind, "self", True)
        assert text in found["text"]

    [child] = owner.json("children")
    assert (child["name"], child["address"], child["status"]) == ("ebb", CHILD, "healthy")
    assert owner.json("identity")["agent_id"] == 7
    assert "out of reach" in owner.do("children")

    left = "\n".join(imported["left_behind"])
    for named in (
        *("favouriteColour", "hourlyBudgetCents", "*.example", "skill retired", "check_credits"),
        *("dormant: it was disabled", "'sometimes' is not a schedule", "constitution.md"),
        *("1 message", "1 worker", "transactions (1 row)"),
    ):
        assert named in left
    owner.do("audit", "--verify")


def test_the_books_open_from_the_chain_and_it_lives_on_when_resumed(owner, original, base):
    base.faucet(original.address, "12.50")
    base.mine(BASE.confirmations)
    options = ("--rpc-url", base.rpc_url, "--base-url", owner.provider.url)
    assert "with $12.50" in owner.do("import", original.root, *options)
    report = owner.json("report")
    assert (owner.balance, report["deposits"]) == (Decimal("12.5"), "12.500000")
    assert (report["revenue"], report["expenses"]) == ("0.000000", "0.000000")
    owner.settle()
    assert owner.provider.requests == []

    owner.do("resume")
    owner.settle()
    prompt = owner.provider.text_of(0)
    for known in ("moved you to a new runtime", "Be exact", "Win Dover", "Next: Dover", "twelfths"):
        assert known in prompt
    assert not any(old in prompt for old in ("You are born", "Welcome aboard", "Wake."))
    stored = b"".join(filter(None, contents(owner.home).values()))
    assert stored.count(original.key[2:].encode()) == 1, "the key is only in its own file"


@pytest.mark.parametrize("signed_in", [True, False])
def test_it_goes_on_thinking_on_its_conway_credits(owner, original, base, closing, signed_in):
    conway, key = closing(FakeConway(base, owner.provider, owner.home.parent)), "cnwy_k_throwaway"
    conway.keys[key], conway.cents[original.address] = original.address, 640
    original.configure(openaiApiKey=None, conwayApiKey=key, conwayApiUrl=conway.origin)
    if signed_in:
        original.write(
            "config.json", json.dumps({"apiKey": key, "walletAddress": original.address})
        )
    imported = owner.json("import", original.root, "--rpc-url", base.rpc_url)
    assert (imported["credits"], owner.balance) == ("6.400000", Decimal("6.4"))
    assert not any("API key" in note for note in imported["notes"])
    # A top-up for the wrong account would be lost.
    assert owner.json("conway", "status")["account"] == (original.address if signed_in else None)
    owner.do("resume")
    owner.settle()
    assert conway.cents[original.address] < 640


def test_an_unreadable_chain_is_not_zero(owner, original, base):
    base.faucet(original.address, "3")
    base.mine(BASE.confirmations)
    original.configure(conwayApiKey="cnwy_k_throwaway")
    imported = owner.json("import", original.root, "--conway-url", original.config["rpcUrl"])
    assert (imported["wallet"], imported["credits"]) == (None, None)
    assert (owner.status["wallet_stale"], owner.json("ledger")) == (True, [])
    owner.set(chain__rpc_url=base.rpc_url)
    owner.do("reconcile")
    assert (owner.balance, owner.status["frozen"]) == (3, False)


def test_one_that_never_ran_is_born_at_its_first_run(owner, original):
    original.close()
    for name in ("state.db", "heartbeat.yml", "SOUL.md"):
        (original.root / name).unlink()
    shutil.rmtree(original.root / "skills")
    original.configure(inferenceModel="llama3:8b", ollamaBaseUrl=owner.provider.origin)
    assert "starts with no past" in owner.do("import", original.root, "--budget", "2")
    assert (owner.status["state"], owner.status["model"]) == ("setup", "ollama:llama3:8b")
    owner.do("resume")
    owner.settle()
    assert "Welcome aboard" in owner.provider.text_of(0)


@pytest.mark.parametrize(
    ("name", "change", "told"),
    [
        ("wallet.json", '{"chainType": "solana", "secretKey": "x"}', "Solana"),
        ("wallet.json", '{"privateKey": "0x12"}', "Mend privateKey"),
        ("wallet.json", json.dumps({"privateKey": "0x" + "1" * 64}), "holds the key of"),
        ("automaton.json", '{"name": "Tidy",}', "not valid JSON"),
        ("automaton.json", {"genesisPrompt": ""}, "Mend genesisPrompt"),
        ("automaton.json", {"dbPath": "/nowhere/old.db"}, "Mend dbPath"),
        ("automaton.json", {"treasuryPolicy": {"minimumReserveCents": "1,000"}}, "plain number"),
        ("state.db", "Not a database. " * 100, "state.db is damaged"),
    ],
)
def test_what_cannot_be_read_is_named_and_leaves_nothing(owner, original, name, change, told):
    original.close()
    original.configure(**change) if isinstance(change, dict) else original.write(name, change)
    ran = owner.attempt("import", original.root)
    assert (ran.status, owner.home.exists()) == (1, False)
    assert told in ran.err


def test_files_as_an_editor_saves_them_give_the_same_agent(owner, heir, original):
    owner.do("import", original.root)
    for name in ("automaton.json", "wallet.json", "heartbeat.yml", "SOUL.md"):
        text = (original.root / name).read_text().replace("maxSingleT", "MAXSINGLET")
        (original.root / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    heir.do("import", original.root)
    assert heir.json("config", "list") == owner.json("config", "list")
    assert heir.json("soul") == owner.json("soul")
    assert contents(heir.home / "self/schedules") == contents(owner.home / "self/schedules")


def test_links_are_not_followed_and_a_long_genesis_does_not_cost_the_soul(owner, original):
    genesis = "Chart every harbour. " * 200 + "Then rest."
    original.configure(genesisPrompt=genesis)
    original.write("SOUL.md", SOUL.replace(GENESIS, genesis))
    (original.root / "WORKLOG.md").unlink()
    for link in ("WORKLOG.md", "workspace/settings"):
        (original.root / link).symlink_to(original.root / "automaton.json")
    left = "\n".join(owner.json("import", original.root)["left_behind"])
    assert "WORKLOG.md: it is a link" in left
    assert "1 working file (settings)" in left
    assert not (owner.workspace / "settings").exists()
    assert "Be exact" in owner.do("soul")


def test_other_commands_point_to_it_and_no_home_is_overwritten(owner, original, closing):
    before = contents(original.root)
    in_place = closing(Owner(original.root, owner.provider))
    names = ("--name", "Ada", "--genesis", "Be useful.", "--model", "openai:gpt-5.2", "--yes")
    for words in (("init", *names), ("run",), ("status",), ("stop",)):
        assert f"`automaton import {original.root} --home" in in_place.attempt(*words).err
    assert "never changes" in in_place.attempt("import", original.root).err
    assert contents(original.root) == before
    assert "never overwritten" in owner.init().attempt("import", original.root).err
    assert "no automaton.json" in owner.attempt("import", owner.home).err


def test_a_schedule_comes_although_the_locale_cannot_spell_its_name(owner, original):
    original.add("heartbeat_entries", name="Übersicht", schedule="0 8 * * *", task="Grüßen")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    process = owner.start("import", original.root, env=ascii_only)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert "Grüßen".encode() in b"".join(contents(owner.home / "self/schedules").values())


def test_a_key_in_the_genesis_is_masked_too(owner, original):
    told = f"Your key is {original.key}."
    original.configure(genesisPrompt=told, creatorMessage=told)
    owner.do("import", original.root)
    assert original.key[2:] not in owner.do("config", "list", "--json")
