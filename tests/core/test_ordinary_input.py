"""Files as people save them and values as they type them: the clean result, or the cause."""

import json
import os

import pytest

from automaton.core.home import Home, read_owners_file
from automaton.sandbox.vault import Vault

TOOL = json.dumps({"description": "Greets."})


@pytest.fixture
def agent(owner):
    return owner.init()


def refusal(owner, *words):
    ran = owner.attempt(*words)
    assert ran.status in (1, 2) and "bug" not in ran.err, ran
    return ran.err


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    return path


def test_settings_are_read_as_they_were_meant(agent):
    for key, typed, meant in [
        ("pace.rest_seconds", "2h", 7200),
        ("pace.rest_seconds", " 1.5 Minutes ", 90),
        ("models.timeout_seconds", "0.5s", 0.5),
        ("retention.history_days", "2 weeks", 14),
        ("lineage.require_approval", " Off ", False),
        ("treasury.x402_allowed_domains", "None", []),
        ("treasury.payees", "none", []),
        ("sandbox.network", "NONE", "none"),
        ("upkeep_per_day", "\uff04\uff15", "5.000000"),
        ("name", "2h", "2h"),
    ]:
        agent.do("config", "set", key, typed)
        assert agent.json("config", "get", key) == meant


def test_a_setting_that_could_be_misread_is_refused_and_changes_nothing(agent):
    before = (agent.home / "automaton.toml").read_bytes()
    for key, typed, cause in [
        ("retention.history_days", "6m", "number of days"),
        ("pace.rest_seconds", "2 months", "number of seconds"),
        ("upkeep_per_day", "5\u00b2", "not an amount"),
        ("sandbox.network", "off", "public, none, or hosts"),
        ("sandbox.network", "none,example.com", "none alone"),
        ("shop.public_url", "https://my shop.example", "space"),
        ("shop.public_url", "https://example.com\u200b", "hidden character"),
        ("models.high", "openai:gpt-5.2\u200b", "not a model"),
        ("pace.daily_share", "1e-999999", "decimal places"),
        ("treasury.transfer_cooldown_seconds", "9" * 400, "less than"),
        ("shop.public_url", "https://example.com/" + "x" * 10**6, "limit of 1,000,000 bytes"),
    ]:
        assert cause in refusal(agent, "config", "set", key, typed)
    assert (agent.home / "automaton.toml").read_bytes() == before


def test_a_stored_word_that_opens_nothing_still_loads(agent):
    with (agent.home / "automaton.toml").open("a") as file:
        file.write('[sandbox]\nnetwork = ["off"]\n')
    assert agent.json("config", "get", "sandbox.network") == ["off"]


def test_a_settings_file_that_cannot_be_read_is_named(agent):
    file = agent.home / "automaton.toml"
    for line, cause in [
        ("alerts.digest_hour = false", "alerts.digest_hour: It is no switch"),
        ("x = " + "[" * 300_000, "nested too deeply"),
        ("x = " + "9" * 5000, "too large"),
        ("x = 1e99999999999999999999", "too large"),
        ("#" * 10**6, "larger than the limit"),
    ]:
        save(file, f'name = "A"\ngenesis = "g"\n{line}\n')
        told = refusal(agent, "status")
        assert cause in told and str(file) in told


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_an_agent_lives_on_when_its_settings_are_no_file(ada, make):
    (file := ada.home / "automaton.toml").unlink()
    make(file)
    assert str(file) in refusal(ada, "status")
    ada.settle()
    assert "last good settings" in ada.notices("fault")[0]


def test_a_genesis_file_may_come_from_windows_or_a_pipe_but_not_be_endless(owner, tmp_path):
    init = ("init", "--name", "A", "--model", "openai:gpt-5.2", "--yes", "--genesis-file")
    assert "larger than the limit" in refusal(owner, *init, "/dev/zero")
    assert "Is a directory" in refusal(owner, *init, tmp_path)
    owner.do(*init, save(tmp_path / "genesis", "\ufeffSell café.\r\n\r\nBe kind.\r\n"))
    assert owner.json("config", "get", "genesis") == "Sell café.\n\nBe kind."

    reading, writing = os.pipe()
    os.write(writing, b"Piped.")
    os.close(writing)
    assert read_owners_file(f"/dev/fd/{reading}", 100) == "Piped."
    os.close(reading)


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_imports_and_queries_take_any_line_ends(agent, tmp_path, end):
    records = [json.dumps({"id": word, "text": word}) for word in ("tea", "jam")]
    agent.do("memory", "import", save(tmp_path / "m", end.join([*records, ""])))
    found = agent.json("memory", "search", "--queries", save(tmp_path / "q", f"jam{end}tea{end}"))
    assert [answer[0]["id"] for answer in found] == ["jam", "tea"]


def test_an_endless_id_is_refused(agent, tmp_path):
    for id_, cause in [("1e999", 'unusable "id"'), (f'"{"x" * 2001}"', '2,000 characters in "id"')]:
        file = save(tmp_path / "m", f'{{"id": {id_}, "text": "a"}}')
        assert cause in refusal(agent, "memory", "import", file)


def test_a_key_or_secret_piped_from_a_windows_file_is_stored_clean(agent):
    agent.do("key", "OPENAI_API_KEY", stdin="\ufeffsk-first\r\n")
    agent.do("secrets", "add", "TOKEN", "--hosts", "example.com", stdin="\ufeffsk-second\r\n")
    home = Home(agent.home)
    assert home.stored_secret("OPENAI_API_KEY") == "sk-first"
    assert [secret.value for secret in Vault(home).read()] == ["sk-second"]


def test_odd_names_and_paths_are_not_found_and_no_more(agent):
    assert "There is no '~no-such-user/x'" in refusal(agent, "skills", "add", "~no-such-user/x")
    assert "There is no file" in refusal(agent, "restore", "~no-such-user.age")
    assert "caf?" in refusal(agent, "services", "withdraw", "caf\udce9")


def test_a_shell_script_with_windows_line_ends_is_named_and_python_runs(ada):
    scripts = {
        "shell": "if true; then\r\necho hi\r\nfi\r\n",
        "snake": "#!/usr/bin/env python3\r\nprint(42)\r\n",
    }
    for name, script in scripts.items():
        save(ada.home / f"self/tools/{name}/tool.json", f"\ufeff{TOOL}\r\n")
        save(ada.home / f"self/tools/{name}/script", script)
    assert ada.use("snake").strip() == "42"
    assert "CRLF" in ada.notices("fault")[0]


def test_an_empty_schedule_does_not_run_at_every_tick(ada):
    save(ada.home / "self/schedules/blank.toml", 'schedule = ""\ntask = "Look."\n')
    save(
        ada.home / "self/schedules/good.toml",
        '\ufeffschedule = "0 9 * * MON"\r\ntask = "Café."\r\n',
    )
    assert ada.use("list_schedules").splitlines()[:-1] == ["good (reminder, 0 9 * * MON): Café."]
    assert "blank.toml cannot be used. schedule:" in ada.notices("fault")[0]


def test_deeply_nested_steps_are_refused(ada):
    told = ada.use("save_procedure", name="a", description="b", steps="[" * 100_000)
    assert "at most 1000 characters" in told
