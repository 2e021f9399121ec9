"""A real agent's process, with a real Synapse, and with Telegram's stand-in checked by aiogram."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from PIL import Image

from tests.support import synapse as matrix
from tests.support.documents import saved
from tests.support.owner import SharedClock, wait_until
from tests.support.practice import RunningNetwork
from tests.support.provider import call, say
from tests.support.synapse import MatrixUser, Synapse
from tests.support.telegram import GROUP, TOKEN, BotApiError, FakeTelegram, connect

pytestmark = pytest.mark.peer
FRIEND = "0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1"
PICTURE = saved(Image.new("RGB", (64, 48), "red"), "JPEG")


@pytest.fixture
def funded(owner, closing):
    owner.use_real_time()
    return owner.join(closing(RunningNetwork(SharedClock(owner), instant=True)), "100")


def script_a_job(owner):
    owner.provider.script = [
        call("write_file", path="report.md", content="It is red."),
        call(
            "message_owner", text="Here is **the report**, @room.", files=["report.md", "photo.jpg"]
        ),
        call("transfer_usdc", to_address=FRIEND, amount_usd="2"),
        say("I have asked to pay."),
    ]


def test_matrix_from_pairing_to_a_stop_in_a_backlog(funded, peer, closing, tmp_path):
    owner, synapse = funded, closing(Synapse(peer("bin/synapse_homeserver"), tmp_path / "synapse"))
    bot, me, eve = (closing(MatrixUser(synapse, name)) for name in ("ada", "me", "eve"))
    owner.do("key", "MATRIX_ACCESS_TOKEN", stdin=me.token)
    words = ("connect", "matrix", "--homeserver", synapse.url, "--owner", me.id)
    assert "needs one of its own" in owner.attempt(*words).err
    code = matrix.connect(owner, synapse, bot, me)
    encryption = {"algorithm": "m.megolm.v1.aes-sha2"}
    assert me.in_room("PUT", "state/m.room.encryption", json=encryption).status_code == 403
    assert me.in_room("POST", "invite", json={"user_id": eve.id}).status_code == 403
    # Even a stranger whom the bot's account has let in gains nothing.
    bot.room = me.room
    bot.in_room("POST", "invite", json={"user_id": eve.id}).raise_for_status()
    eve.join(me.room).raise_for_status()

    agent = owner.start("run")
    eve.write(f"!start {code}")
    me.write("!stop")
    me.write(f"!start {code}")
    me.wait_for("Paired.")
    script_a_job(owner)
    owner.provider.script[0].wait = thinking = threading.Event()
    me.send(
        {
            "msgtype": "m.image",
            "body": "Describe it.",
            "filename": "photo.jpg",
            "url": me.upload(PICTURE),
        }
    )
    wait_until(lambda: me.sees_typing(bot))
    thinking.set()
    reply = me.wait_for("Here is the report")["content"]
    assert "<b>the report</b>" in reply["formatted_body"] and reply["m.mentions"] == {}
    assert "Describe it." in owner.provider.text_of(0) and "data:image/" in owner.provider.text_of(
        0
    )
    card = me.wait_for("asks to pay $2.00")
    files = [(e["content"]["msgtype"], me.download(e)) for e in me.read() if "url" in e["content"]]
    assert files == [("m.file", b"It is red."), ("m.image", PICTURE)]

    eve.react(card, "✅")
    eve.write("!approve 1")
    me.react(me.wait_for("I have asked to pay."), "✅")
    replacing = {"rel_type": "m.replace", "event_id": me.write("!help")}
    me.write("!approve 1", **{"m.relates_to": replacing})
    me.write("!approve 1", **{"m.forwarded": {}})
    me.write("> !approve 1")
    me.send({"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "x"}, "m.room.encrypted")
    me.send({"msgtype": "m.file", "body": "x", "url": "mxc://localhost/../../../v3/account/whoami"})
    me.wait_for("is encrypted, and cannot be read")
    me.wait_for("x could not be fetched")
    assert [each["id"] for each in owner.json("approvals")] == [1]
    me.react(card, "👍🏽")
    wait_until(lambda: owner.chain.balance(FRIEND) == 2)

    wait_until(lambda: owner.json("jobs")[-1]["state"] == "done")
    agent.kill()
    assert bot.token not in "".join(agent.communicate())
    requests = len(owner.provider.requests)
    me.write("Ahead of the stop.")
    me.write("!stop")
    for number in range(60):
        eve.write(f"Noise {number}.")
    assert owner.start("run").wait(60) == 0
    assert (owner.status["control"], len(owner.provider.requests)) == ("stopped", requests)
    me.wait_for("not even !resume")

    owner.do("resume")
    assert owner.run_until_idle().status == 0
    assert owner.provider.text_of().count("Ahead of the stop.") == 1
    assert (owner.status["control"], owner.chain.balance(FRIEND)) == ("active", 2)
    assert not any("Noise" in str(request) for request in owner.provider.requests)


def test_telegram_while_it_is_busy_and_its_traffic_by_aiograms_models(funded, peer, closing):
    owner, telegram = funded, closing(FakeTelegram())
    owner.set(log_level="debug")
    agent = owner.start("run")
    connect(owner, telegram)
    wait_until(lambda: telegram.polled)
    telegram.write(f"/start {connect(owner, telegram)}")
    telegram.wait_for("Paired.")
    script_a_job(owner)
    telegram.faults["sendMessage"] = [BotApiError(429, "Too Many Requests", retry_after=1)]
    album = {"media_group_id": "1"}
    telegram.write(caption="Describe it.", photo=telegram.photo(PICTURE), **album)
    time.sleep(0.3)
    telegram.write(document=telegram.document("notes.txt", b"Notes."), **album)
    card = telegram.wait_for("asks to pay $2.00")
    assert "notes.txt" in owner.provider.text_of(0)
    telegram.write("/approve 1", chat=GROUP)
    telegram.write("/approve 1", kind="edited_message", edit_date=1)
    telegram.forward("/approve 1")
    telegram.press(card)
    wait_until(lambda: owner.chain.balance(FRIEND) == 2 and card.get("closed"))
    wait_until(lambda: owner.json("jobs")[-1]["state"] == "done")

    def write_to_a_stalling_model(text):
        owner.provider.waiting.clear()
        owner.provider.hung_up.clear()
        owner.provider.script = [say("Never finished.", stalls=True)]
        telegram.write(text)
        assert owner.provider.waiting.wait(40)

    write_to_a_stalling_model("Think hard.")
    telegram.write("/status")
    assert "waking" in telegram.wait_for("Runway")["text"]
    telegram.write("/cancel")
    assert owner.provider.hung_up.wait(40)
    assert re.match(r"Job \d+ is cancelled. It cost", telegram.wait_for("is cancelled")["text"])
    write_to_a_stalling_model("Think again.")
    telegram.write("/stop")
    assert TOKEN[11:] not in "".join(agent.communicate(timeout=40))
    assert (agent.returncode, owner.status["control"]) == (0, "stopped")
    assert sum(text.startswith("Stopped.") for text in telegram.news()) == 1
    assert telegram.conflicts <= 1, "only the poll of the first connection may have been ended"

    def checked(traffic):
        script = Path(__file__).with_name("check_with_aiogram.py")
        recorded = json.dumps(traffic, default=len)
        command = [peer("aiogram/bin/python"), "-I", script]
        return subprocess.run(command, input=recorded, capture_output=True, text=True)

    result = checked(telegram.traffic)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == sorted(
        m[1:] for m in vars(FakeTelegram) if re.match("_[a-z]+[A-Z]", m)
    )
    name, given, reply = next(each for each in telegram.traffic if each[0] == "sendChatAction")
    assert "misspelt" in checked([(name, given | {"misspelt": 1}, reply)]).stderr


def test_init_on_a_terminal_ends_with_a_running_agent_and_a_code(
    owner, peer, closing, tmp_path, monkeypatch
):
    synapse = closing(Synapse(peer("bin/synapse_homeserver"), tmp_path / "synapse"))
    bot, me = (closing(MatrixUser(synapse, name)) for name in ("ada", "me"))
    run = shlex.join([sys.executable, "-m", "automaton", "run", "--home", str(owner.home)])
    (programs := tmp_path / "bin").mkdir()
    scripts = {"systemctl": f'[ "$2" != enable ] || ({run} >/dev/null 2>&1 &)', "loginctl": ""}
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    terminal = owner.on_a_terminal(
        *("init", "--name", "Ada", "--genesis", "Be useful.", "--model", "openai:gpt-5.2"),
        *("--base-url", owner.provider.url, "--timezone", "UTC"),
    )
    shown = ""
    try:
        for question, answer in (
            ("test call", "n"),
            ("keep it running", "y"),
            ("from your phone", "matrix"),
            ("homeserver", synapse.url),
            ("Your own account", me.id),
            ("Token (not shown)", bot.token),
        ):
            shown += terminal.read_until(question)
            time.sleep(0.5)  # A hidden prompt drops what is typed before it is ready.
            terminal.type(answer)
        shown += terminal.read_until("works once")
        assert "It runs." in shown and bot.token not in shown
        assert len(list(tmp_path.glob("config/systemd/user/automaton-*"))) == 2
        [room] = me.call("GET", "client/v3/sync").json()["rooms"]["invite"]
        me.join(room)
        me.write(re.search(r"!start \w+", shown)[0])
        me.wait_for("Paired. This is Ada.")
    finally:
        owner.attempt("stop")
