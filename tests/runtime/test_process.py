"""A real process: messages, the owner's switch, signals, crashes and a full disk."""

import os
import pty
import random
import resource
import signal
import threading
from decimal import Decimal

import pytest

from automaton.core.clock import DAY
from tests.support.owner import wait_until
from tests.support.provider import Answer, call, error, say


def started(owner):
    process = owner.start("run")
    wait_until(lambda: owner.status["process_running"])
    return process


@pytest.mark.peer
def test_a_conversation_with_a_running_agent(ada, provider):
    assert "not running" in ada.attempt("say", "Early.", "--wait").err
    process = started(ada)
    wait_until(lambda: ada.status["turns"] == 2)
    assert "Early." in provider.text_of(0)

    provider.script = [say("Four.\x1b[2J")]
    assert ada.do("say", "Two and two?", "--wait") == "Four.\\x1b[2J\n"
    assert "Two and two?" in provider.text_of()
    provider.script = [say("One."), say("Two.")]
    assert ada.do("chat", stdin="a\n\nb\n") == "Ada> One.\nAda> Two.\n"

    second = ada.run_until_idle()
    assert (second.status, "already running" in second.err) == (1, True)

    ada.set(models__normal="openai:gpt-5-mini")
    ada.do("say", "Again.", "--wait")
    assert provider.models[-1] == "gpt-5-mini"

    provider.script = [error(429, "insufficient_quota")]
    assert "out of quota" in ada.attempt("say", "More.", "--wait").err
    ada.do("pause")
    paused = ada.attempt("say", "Hello?", "--wait")
    assert (paused.status, "paused" in paused.err) == (1, True)
    ada.do("resume")
    wait_until(lambda: "Hello?" in provider.text_of())

    ada.do("stop")
    assert not ada.status["process_running"]
    out, err = process.communicate(timeout=20)
    assert (process.returncode, err, "\x1b" in out) == (0, "", False)
    refused = ada.run_until_idle()
    assert (refused.status, "automaton resume" in refused.err) == (3, True)
    ada.do("resume")
    ada.set(log_level="error")
    assert vars(ada.run_until_idle()) == {"status": 0, "out": "", "err": ""}


def test_the_states_of_a_wake_and_revival_of_a_running_agent(owner, provider):
    owner.init(budget="0").set(upkeep_per_day=10_000)
    wait_until(lambda: owner.clock.advance(1) or owner.status["state"] == "dead")
    owner.set(upkeep_per_day=0)
    states = []

    def look(_):
        states.append(owner.status["state"])
        if len(states) == 2:
            owner.do("fund", "1")
        return call("exec", command=f"echo {len(states)}")

    started(owner)
    assert "dead" in owner.attempt("say", "Hello?", "--wait").err
    provider.script = [look] * 3
    owner.do("fund", "0.4")
    wait_until(lambda: len(states) == 3 and owner.status["state"] == "sleeping")
    assert states == ["waking", "low_compute", "running"]


def test_a_pause_outlasts_a_day_and_a_reboot_and_holds_back_tools(ada, provider):
    provider.script = [lambda _: ada.do("pause") and call("write_file", path="a", content="b")]
    ada.do("say", "Write.")
    ada.settle()
    ada.restart()
    ada.live(DAY)
    assert (len(provider.requests), list(ada.workspace.iterdir())) == (1, [])
    assert (ada.status["control"], ada.status["next_wake_at"]) == ("paused", None)
    ada.do("resume")
    ada.settle()
    assert provider.results() == ["Written."]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.peer
def test_a_call_cut_off_by_a_signal_is_booked_and_its_message_kept(ada, provider, number):
    release = threading.Event()
    provider.script = [lambda _: release.wait(30) and say("Too late.")]
    ada.do("say", "Precious words.")
    process = ada.start("run")
    wait_until(lambda: provider.requests)
    process.send_signal(number)
    _, err = process.communicate(timeout=20)
    release.set()
    assert (process.returncode, err) == (-9 if number == signal.SIGKILL else 0, "")
    assert ada.status["control"] == "active"

    ada.settle()
    assert "Precious words." in provider.text_of(1)
    assert ["estimated" in entry["memo"] for entry in ada.json("ledger")[-2:]] == [True, False]
    assert ada.status["held"] == "0.000000"


def test_a_wake_killed_during_a_tool_resumes_without_running_it_again(ada, provider):
    slow = ("exec", {"command": "echo once >> log; sleep 60"})
    provider.script = [Answer(calls=[slow, ("exec", {"command": "echo second"})])]
    ada.do("say", "Go.")
    process = ada.start("run")
    wait_until((ada.workspace / "log").exists)
    process.kill()
    process.wait()
    ada.settle()
    interrupted, second = provider.results()
    assert "may or may not have taken effect" in interrupted
    assert second.startswith("Not run")  # It may rely on the call that was cut short.
    assert (ada.workspace / "log").read_text() == "once\n"
    assert provider.requests[1]["messages"][:-3] == provider.requests[0]["messages"]


@pytest.mark.peer
def test_kill_9_at_random_moments_loses_no_message_and_no_charge(ada, provider):
    chance = random.Random(2)
    provider.otherwise = lambda _: (
        call("write_file", path="n", content=str(len(provider.requests)))
        if len(provider.requests) % 4
        else say("Done.")
    )
    messages = [f"Message {n}." for n in range(18)]
    for batch in range(6):
        before = len(provider.requests)
        process = ada.start("run")
        for message in messages[batch * 3 : batch * 3 + 3]:
            ada.do("say", message)
            wait_until(lambda before=before: len(provider.requests) > before)
            threading.Event().wait(chance.uniform(0, 0.02))
        process.kill()
        process.wait()
    ada.settle()

    asked = "".join(provider.text_of(n) for n in range(len(provider.requests)))
    assert all(f"# From your owner\n{message}" in asked for message in messages)
    charges = [entry for entry in ada.json("ledger") if entry["debit"].endswith(":owner")]
    assert len(provider.requests) <= len(charges) <= len(provider.requests) + 6
    assert all(e["amount"] == "0.002450" or "estimated" in e["memo"] for e in charges)
    assert ada.balance == Decimal("4.997550") - sum(Decimal(e["amount"]) for e in charges)
    assert ada.status["held"] == "0.000000"
    ada.do("audit", "--verify")


@pytest.mark.peer
def test_a_full_disk_gets_a_clear_error_loses_nothing_and_cannot_block_a_stop(ada, provider):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    def on_full_disk(*words):
        process = ada.start(*words, preexec_fn=no_room)
        return process.communicate(timeout=60)[1], process.returncode

    ada.do("say", "Keep me.")
    settings, balance = (ada.home / "automaton.toml").read_text(), ada.balance
    for words in (["fund", "1"], ["say", "x"], ["config", "set", "name", "B"], ["run"]):
        err, status = on_full_disk(*words)
        assert (status, len(err.splitlines()), "bug" in err) == (1, 1, False), err
    assert on_full_disk("stop") == ("", 0)
    assert ((ada.home / "automaton.toml").read_text(), ada.balance) == (settings, balance)
    assert ada.status["control"] == "stopped"
    ada.do("resume")
    ada.settle()
    assert "Keep me." in provider.text_of()


def test_a_terminal_gets_the_live_view(owner, provider):
    provider.script = [say("[bold]Hello[/bold] \x1b]0;title\x07")]
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = owner.init().start("run", stdout=theirs, env=environment)
    seen = b""
    while b"when something happens" not in seen.partition(b"asleep")[2]:
        seen += os.read(ours, 65536)
    process.terminate()
    assert b"[bold]Hello[/bold] \\x1b]0;title\\x07" in seen
    assert b"$4.99755 normal" in seen
