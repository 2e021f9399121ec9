"""What owners type and save, good and bad."""

import csv
import io
import os
import pty
import sqlite3
import subprocess
import sys

import pytest
from beancount import loader

from automaton.commands import create
from tests.support.owner import COMMAND
from tests.support.provider import say


def refusal(ran, status):
    assert (ran.status, ran.out) == (status, "")
    assert len(ran.err.splitlines()) == 1
    return ran.err


@pytest.mark.parametrize(
    ("typed", "balance"),
    [("5.00", "10"), ("$5", "10"), ("1,000.50", "1005.5"), (" .5 usd", "5.5"), ("500", "505")],
)
def test_amounts_are_dollars(owner, typed, balance):
    owner.init().do("fund", typed)
    assert f"{owner.balance.normalize():f}" == balance


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("1,000", "ambiguous"),
        ("5,50", "ambiguous"),
        ("-500", "negative"),
        ("0", "zero"),
        ("NaN", "not an amount"),
        ("1e999", "not an amount"),
        ("five", "not an amount"),
        ("€5", "not an amount"),
        ("0.0000001", "six decimals"),
        ("9" * 30, "largest"),
    ],
)
def test_a_bad_amount_is_refused_with_the_reason(owner, typed, told):
    assert told in refusal(owner.init().attempt("fund", typed), 2)
    assert owner.balance == 5


def test_no_more_can_be_taken_back_than_is_left(owner):
    assert "Only $5.00" in refusal(owner.init().attempt("fund", "--take", "6"), 1)
    owner.do("fund", "--take", "5")
    assert owner.json("report")["withdrawals"] == "5.000000"


def test_init_never_overwrites_and_leaves_nothing_when_it_fails(owner):
    for words, told in [
        (["--name", "A", "--genesis", "g"], "--model is missing"),
        (["--name", "A", "--genesis", "g", "--model", "gpt-5.2"], "provider:name"),
        (["--name", "A", "--genesis", "g", "--model", "acme:x"], "not one of the providers"),
        (["--name", "A", "--genesis", " ", "--model", "openai:x"], "genesis"),
        (["--name", "A", "--genesis", "g", "--model", "a:b", "--base-url", "localhost:1"], "URL"),
    ]:
        assert told in refusal(owner.attempt("init", *words, "--yes"), 2)
    assert not owner.home.exists()
    assert "automaton init" in refusal(owner.attempt("status"), 1)

    owner.init(budget="7")
    assert "never overwritten" in refusal(owner.attempt("init", "--yes"), 1)
    (owner.home / "automaton.toml").unlink()
    assert "never overwritten" in refusal(owner.attempt("init", "--yes"), 1)
    assert (owner.home / "private").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("model", "poorer"),
    [
        ("openai:gpt-5.2", ["openai:gpt-6-luna"] * 2),
        ("openai:gpt-5-nano", ["openai:gpt-5-nano"] * 2),
        ("ollama:qwen3", ["ollama:qwen3"] * 2),
        ("openrouter:openai/gpt-5.2", ["openrouter:openai/gpt-5.2"] * 2),
    ],
)
def test_poorer_tiers_stay_with_the_provider_and_are_never_dearer(owner, model, poorer):
    settings = owner.init(model=model, direct=True).json("config", "list")
    assert [settings["models.low_compute"], settings["models.critical"]] == poorer


@pytest.mark.peer
def test_init_on_a_terminal_asks_and_offers_a_test_call(owner, provider):
    ours, theirs = pty.openpty()
    process = owner.start("init", "--base-url", provider.url, stdin=theirs, stdout=theirs)
    os.write(ours, b"Ada\nBe useful.\n\nBerlln\nberlin\ny\n\n\n")
    assert process.wait(timeout=60) == 0
    shown = os.read(ours, 65536)
    assert b"openai:gpt-5.2 answered, for $0.00245" in shown and b"time zone [UTC]" in shown
    assert owner.json("config", "get", "timezone") == "Europe/Berlin"
    assert (owner.status["name"], owner.status["balance"]) == ("Ada", "4.997550")


def test_init_asks_again_for_a_mistyped_model(owner, monkeypatch):
    monkeypatch.setattr(create, "interactive", lambda: True)
    answers = "Ada\nWait.\nqwen3\nollama:qwen3\nUTC\nn\nn\nno\n"
    ran = owner.attempt("init", stdin=answers)
    assert ran.status == 0 and "'qwen3' is not a model" in ran.err
    assert owner.json("config", "get", "models.normal") == "ollama:qwen3"


def test_config_keeps_comments_and_changes_nothing_when_a_value_is_bad(owner):
    file = owner.init().home / "automaton.toml"
    file.write_text(file.read_text() + "# mine\n")
    owner.set(pace__max_per_wake="$2.50", log_level="DEBUG", name="007")
    assert owner.json("config", "get", "pace.max_per_wake") == "2.500000"
    assert owner.do("config", "get", "Log_Level") == "debug\n"
    saved = file.read_text()
    assert "max_per_wake = 2.50\n" in saved
    assert "# mine" in saved
    for key, value, told in [
        ("pace.max_turn", "5", "Did you mean pace.max_turns?"),
        ("max_turns", "5", "Did you mean pace.max_turns?"),
        ("Pace", "5", "pace is a section. Name one of its settings: pace.max_per_wake, "),
        ("pace.max_turns", "many", "pace.max_turns: Input should be a valid integer"),
        ("pace.daily_share", "nan", "pace.daily_share"),
        ("upkeep_per_day", "-1", "negative"),
        ("models.prices.a:b", "1,2", "input=1.75,output=14"),
        ("name", "", "name: missing"),
    ]:
        assert told in refusal(owner.attempt("config", "set", key, value), 2)
    assert file.read_text() == saved
    owner.set(pace__max_per_wake="")
    assert owner.do("config", "get", "pace.max_per_wake") == "1.00\n"


def test_settings_saved_on_windows_read_the_same(owner):
    file = owner.init("--name", "Zoë").home / "automaton.toml"
    clean = owner.json("config", "list")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert owner.json("config", "list") == clean
    owner.set(upkeep_per_day=1)
    assert owner.status["name"] == "Zoë"


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda text: text.encode()[:-9], "not valid TOML"),
        (lambda text: (text + "[pase]\n").encode(), "no setting 'pase'. Did you mean pace?"),
        (lambda text: (text + "[pace]\nmax_daily = -1\n").encode(), "pace.max_daily"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: b"", "name: missing"),
    ],
)
def test_damaged_settings_are_named_and_cannot_block_a_stop(ada, damage, told):
    file = ada.home / "automaton.toml"
    good = file.read_text()
    file.write_bytes(damage(good))
    message = refusal(ada.attempt("status"), 1)
    assert told in message
    assert str(file) in message
    ada.settle()
    assert "last good settings" in ada.notices("fault")[0]
    ada.do("stop")
    file.write_text(good)
    assert (ada.status["control"], ada.status["balance"]) == ("stopped", "4.997550")


def test_a_damaged_or_newer_database_is_named(owner):
    file = owner.init().home / "private/state.db"
    with sqlite3.connect(file) as database:
        database.execute("UPDATE versions SET version = 99 WHERE feature = 'books'")
    assert "newer release" in refusal(owner.attempt("status"), 1)
    for path in file.parent.glob("state.db*"):
        path.unlink()
    assert "books are missing" in refusal(owner.attempt("status"), 1)
    file.write_bytes(b"junk" * 1000)
    assert "database is damaged" in refusal(owner.attempt("status"), 1)
    owner.do("stop")


def test_a_file_given_as_the_home_is_no_agent(owner):
    owner.home.touch()
    assert "There is no agent" in refusal(owner.attempt("reconcile"), 1)


def test_empty_and_oversized_messages_are_refused(owner):
    assert "empty" in refusal(owner.init().attempt("say", " "), 2)
    assert "at most 32,000" in refusal(owner.attempt("say", "x" * 32_001), 2)


def test_the_exports_agree_with_the_balance(ada):
    ada.live_days(2)
    rows = list(csv.DictReader(io.StringIO(ada.do("ledger", "--format", "csv"))))
    assert [row["amount"] for row in rows] == ["5.000000", "0.002450", "0.010000", "0.010000"]
    claim = "2100-01-01 balance Assets:Allowance 4.997550 USD\n"
    entries, errors, _ = loader.load_string(ada.do("ledger", "--format", "beancount") + claim)
    assert (errors, len(entries)) == ([], 10)
    assert len(ada.do("ledger").splitlines()) == 4


def test_the_models_words_stay_text_on_the_terminal(ada):
    ada.have_it(say("\x1b[31mred\rgone\u202e"))
    for command in ("logs", "notices", "status"):
        assert "\\x1b[31mred" in ada.do(command)
        assert not set(ada.do(command)) & set("\x1b\r\u202e")


@pytest.mark.parametrize("table", ["audit", "entries"])
def test_the_log_and_the_books_resist_and_reveal_tampering(ada, table):
    ada.use("check_credits")
    change = {"audit": "detail = 'nothing'", "entries": "micros = 1"}[table]
    with sqlite3.connect(ada.home / "private/state.db") as database:
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            database.execute(f"UPDATE {table} SET {change}")
        database.execute(f"DROP TRIGGER {table}_no_update")
        database.execute(f"UPDATE {table} SET {change}")
    assert "altered" in refusal(ada.attempt("audit", "--verify"), 1)


@pytest.mark.parametrize("table", ["audit", "entries"])
def test_a_cut_off_end_is_revealed(ada, table):
    with sqlite3.connect(ada.home / "private/state.db") as database:
        database.execute(f"DROP TRIGGER {table}_no_delete")
        database.execute(f"DELETE FROM {table} WHERE id = (SELECT max(id) FROM {table})")
    assert "altered" in refusal(ada.attempt("audit", "--verify"), 1)


@pytest.mark.parametrize("key", ["treasury.x402_allowed_domains", "sandbox.network"])
def test_an_empty_list_allows_nothing(owner, key):
    owner.init().do("config", "set", key, "")
    assert owner.json("config", "get", key) == []


def test_status_loads_no_heavy_library(ada):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "status", "--home", ada.home]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    heavy = {"pydantic_ai", "genai_prices", "rich", "uvicorn", "httpx2", "eth_account", "web3"}
    assert "typer" in loaded
    assert not loaded & heavy


def test_status_says_which_purse_is_not_in_the_balance(owner, practice):
    shown = owner.join(practice, "20").do("status")
    assert "$20.00 (not in the balance)" in shown and shown.count("not in the balance") == 1


def test_a_terminal_that_knows_only_ascii_gets_escapes_and_no_crash(ada):
    ada.do("say", "Grüße")
    words = [*COMMAND, "jobs", "--home", ada.home]
    shown = subprocess.check_output(words, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"Gr\xfc\xdfe" in shown
