"""Operating an agent with real processes: Apprise's own, and systemd's checker."""

import os
import subprocess
import threading

import pytest

from tests.support.market import answers
from tests.support.owner import Owner, wait_until
from tests.support.provider import say
from tests.support.webhook import Webhook

pytestmark = pytest.mark.peer


def test_a_slow_endpoint_holds_up_neither_the_agent_nor_another_channel_nor_a_stop(ada, closing):
    slow, quick, let_go = closing(Webhook()), closing(Webhook()), threading.Event()
    slow.takes = lambda _: let_go.wait(120)
    for server in (slow, quick):
        ada.do("notify", "add", server.url, "--kinds", "message")
    ada.provider.script = [say("One."), say("Two.")]
    ada.do("say", "First.")
    process = ada.start("run")
    wait_until(lambda: slow.tries and quick.letters)
    assert ada.do("say", "Second.", "--wait") == "Two.\n"
    ada.do("stop")
    assert (process.wait(30), slow.tries, slow.letters) == (0, 1, [])
    assert quick.texts("message")[0] == "It says: One."
    assert ada.json("notify", "list")[0]["waiting"] == 2
    let_go.set()


def test_systemd_accepts_the_units_and_reads_an_odd_path_as_it_is(
    tmp_path, provider, closing, monkeypatch
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    home = tmp_path / 'my "100%h" $USER \\n é'
    files = closing(Owner(home, provider)).init().json("autostart", "systemd", "--write")["files"]

    def verify(level):
        environment = os.environ | {"SYSTEMD_LOG_LEVEL": level}
        command = ["systemd-analyze", "verify", *files]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert "automaton" not in verify("warning").stderr
    understood = [line.strip() for line in verify("debug").stdout.splitlines()]
    assert {f"PathChanged: {home}/private/resumed", "Restart: on-failure"} <= set(understood)
    [command] = [line.partition(": ")[2] for line in understood if line.startswith("Command Line")]
    # It shows the words as a shell would quote them.
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert words.splitlines()[-3:] == ["run", "--home", str(home)]


def test_doctor_examines_a_running_agent(owner, practice):
    owner.join(practice, "20").start("run")
    wait_until(lambda: answers(f"http://127.0.0.1:{owner.json('config', 'get', 'shop.port')}"))
    steps = {step["step"]: step for step in owner.json("doctor")["steps"]}
    assert "active and running" in steps["agent"]["detail"] and steps["shop"]["verdict"] == "ok"
    assert (len(owner.provider.requests), owner.status["held"]) == (1, "0.000000")
    assert owner.do("say", "Still there?", "--wait") == "Done.\n"
