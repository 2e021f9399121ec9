"""Which back end runs commands, and what happens when none can."""

import asyncio
import os

import pytest

from automaton.sandbox.confinement import CommandHalt, Completed, Confinement
from automaton.sandbox.host_backends import Seatbelt
from automaton.sandbox.launch import run_confined
from tests.sandbox.test_sandbox import require_backend

BROKEN = "echo 'bwrap: No permissions to create new namespace' >&2; exit 1"
LEAKY = 'until [ "$1" = -- ]; do shift; done; shift; exec "$@"'


@pytest.fixture
def fake_bwrap(tmp_path, monkeypatch):
    program = tmp_path / "bin/bwrap"
    program.parent.mkdir()
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")

    def install(script):
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        return program

    return install


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (BROKEN, "No permissions to create new namespace"),
        (LEAKY, "it let a command reach the agent's private folder"),
        ("exit 0", "it ran no command"),
    ],
    ids=["broken", "leaky", "silent"],
)
def test_with_no_working_back_end_nothing_runs_and_both_are_told(owner, fake_bwrap, script, reason):
    fake_bwrap(script)
    owner.init().set(sandbox__backend="bubblewrap")

    result = owner.use("exec", command="touch ran")

    assert result.startswith("Error: There is no shell") and reason in result
    assert reason in owner.provider.requests[0]["messages"][0]["content"]
    [notice] = owner.notices("fault")
    assert reason in notice and "sandbox.backend" in notice
    assert not (owner.workspace / "ran").exists()
    assert owner.use("write_file", path="note", content="Files still work.") == "Written."


def test_a_missing_back_end_is_named_and_another_choice_takes_effect_at_once(
    owner, monkeypatch, tmp_path
):
    require_backend("sandlock")
    owner.init().set(sandbox__backend="bubblewrap")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "bubblewrap: it is not installed" in owner.use("exec", command="echo hello")
    assert "no shell" in str(owner.status["notices"])

    owner.set(sandbox__backend="sandlock")
    assert owner.use("exec", command="echo hello") == "hello\n"
    assert "no shell" not in str(owner.status["notices"])


@pytest.mark.parametrize("script", [BROKEN, LEAKY], ids=["broken", "leaky"])
def test_auto_falls_to_sandlock(owner, fake_bwrap, script):
    require_backend("sandlock")
    fake_bwrap(script)
    result = owner.init().use("exec", command="echo hello; cat ../automaton.toml")
    assert result == "[exit 1]\nhello\ncat: ../automaton.toml: Permission denied\n"
    assert owner.notices("fault") == []


def test_auto_prefers_bubblewrap(owner):
    require_backend("bubblewrap")
    result = owner.init().use("exec", command="cat ../automaton.toml")
    assert result == "[exit 1]\ncat: ../automaton.toml: No such file or directory\n"


def test_seatbelts_watcher_ends_what_a_command_leaves_behind(fake_bwrap, tmp_path):
    """Only the watcher: the profile needs a Mac. A survivor would hold the output open."""
    stand_in = fake_bwrap('until [ "$1" = /bin/sh ]; do shift; done; exec "$@"')
    stand_in.rename(stand_in.with_name("sandbox-exec"))
    confinement = Confinement(tmp_path, (), memory_mb=64)
    running = run_confined(
        Seatbelt(), confinement, "sleep 60 & echo left; exit 3", 20, halt=CommandHalt()
    )
    assert asyncio.run(running) == Completed(3, b"left\n", b"", cut_short=None)
