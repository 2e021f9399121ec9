"""Service files. systemd's own checker reads them in `peers/`."""

import configparser
import plistlib
import subprocess
from pathlib import Path

import pytest

from automaton.commands import create
from tests.support.owner import Owner


@pytest.fixture
def odd(tmp_path, provider, closing, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return closing(Owner(tmp_path / "my 100% <a&b>", provider)).init()


def test_the_launchd_job_lets_a_stopped_agent_rest_and_notices_a_resume(odd, tmp_path):
    printed = odd.do("autostart", "launchd")
    assert not (tmp_path / "user").exists()
    assert "launchctl bootstrap" in odd.do("autostart", "LAUNCHD", "--write")
    [file] = (tmp_path / "user/Library/LaunchAgents").iterdir()
    job = plistlib.loads(file.read_bytes())
    assert job == plistlib.loads(printed.encode()) and job["Label"] == file.stem
    assert job["RunAtLoad"] and job["KeepAlive"] == {"SuccessfulExit": False}

    [watched] = map(Path, job["WatchPaths"])
    before = watched.stat().st_mtime_ns
    odd.do("stop")
    ran = subprocess.run(job["ProgramArguments"], env=job["EnvironmentVariables"], timeout=60)
    assert (ran.returncode, odd.provider.requests, watched.stat().st_mtime_ns) == (0, [], before)
    odd.do("resume")
    assert watched.stat().st_mtime_ns > before


def test_the_systemd_unit_does_not_restart_a_stopped_agent(odd, tmp_path):
    odd.do("autostart", "systemd", "--write")
    unit = configparser.ConfigParser(interpolation=None)
    assert len(unit.read((tmp_path / "user/.config/systemd/user").iterdir())) == 2
    assert unit["Service"]["ExecStart"].endswith('/my 100%% <a&b>"')
    odd.do("stop")
    assert odd.start("run").wait(60) == int(unit["Service"]["RestartPreventExitStatus"])


def test_what_a_service_would_lack_or_cannot_name_is_said(odd, tmp_path, closing, monkeypatch):
    assert "automaton key" not in odd.attempt("autostart").err
    monkeypatch.setenv("OPENAI_API_KEY", "only-in-this-shell")
    ran = odd.attempt("autostart")
    assert "automaton key OPENAI_API_KEY" in ran.err and "only-in-this-shell" not in ran.out
    ran = closing(Owner(tmp_path / "two\nlines", odd.provider)).init().attempt("autostart")
    assert (ran.status, ran.out) == (1, "") and "control characters" in ran.err


@pytest.mark.parametrize(
    ("variable", "told"),
    [
        ("ANTHROPIC_API_KEY", "automaton key ANTHROPIC_API_KEY"),
        ("FACILITATOR_API_KEY", "automaton key FACILITATOR_API_KEY"),
        ("OPENAI_API_KEY", "automaton key OPENAI_API_KEY"),
        ("ANTHROPIC_BASE_URL", "would send its calls, and the key, to anthropic's usual address"),
    ],
)
def test_a_service_that_would_differ_from_this_shell_is_warned_of(
    owner, monkeypatch, variable, told
):
    owner.init(direct=True).set(models__fallback="anthropic:claude-haiku-5-5")
    owner.do("key", "OPENAI_API_KEY", stdin="an-older-key")
    monkeypatch.setenv("OPENAI_API_KEY", "an-older-key")
    assert "_" not in owner.attempt("autostart").err.partition("#")[0]
    monkeypatch.setenv(variable, "http://127.0.0.1:1")
    assert told in owner.attempt("autostart").err


def test_init_offers_the_service_and_a_chat_and_goes_on_where_they_fail(
    owner, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "no-service-manager"))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-throwaway")
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "not a token")
    monkeypatch.setattr(create, "interactive", lambda: True)
    named = ("--name", "Ada", "--genesis", "Wait.", "--model", "openai:gpt-5.2")
    # No test call, the service, store the key, a chat, and then none after all.
    answers = "n\ny\ny\ntelegram\nno\n"
    ran = owner.attempt("init", *named, "--timezone", "UTC", stdin=answers)
    assert ran.status == 0 and ran.out.endswith(f"`automaton run --home {owner.home}`.\n")
    assert "That failed. Once it is mended, run:" in ran.err and "That is not a token" in ran.err
    assert "sk-throwaway" in (owner.home / "private/secrets.json").read_text()
    assert [file for file in (tmp_path / "user").rglob("automaton-*") if file.is_file()]
