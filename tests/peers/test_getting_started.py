"""The commands of docs/getting-started.md, typed in order at a terminal as a newcomer would."""

import contextlib
import os
import pty
import re
import select
import subprocess
import sys
from pathlib import Path

import pytest

from automaton.core.clock import Clock
from automaton.core.serving import free_port
from automaton.money.networks import BASE
from docs.generate import read
from tests.support.market import answers
from tests.support.owner import wait_until
from tests.support.practice import RunningNetwork
from tests.support.provider import call, say
from tests.support.telegram import TOKEN, FakeTelegram

pytestmark = pytest.mark.peer
# What the page has the reader type, by the words of each question.
ANSWERS = {
    "Your time zone": "",
    "OPENAI_API_KEY (not shown": "sk-test",
    "test call?": "",
    "reboots?": "",
    "from your phone?": "",
    "Token (not shown)": TOKEN,
    "of real money on": "y",
    "of play money from": "y",
    "passphrase": "a long passphrase",
    "Repeat for confirmation": "a long passphrase",
}


class Reader:
    """Takes the page's next command at each step, so none can be added, moved or left out."""

    def __init__(self, home, provider, processes):
        script = "".join(re.findall(r"```sh\n(.*?)```", read("getting-started.md"), re.DOTALL))
        self.lines = script.replace("\\\n", "").splitlines()
        self._processes = processes
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        shell = {"HOME": str(home), "PATH": path, "OPENAI_BASE_URL": provider.url}
        kept = {name: os.environ[name] for name in ("PYTHONPATH", "TZ") if name in os.environ}
        self._place = {"cwd": home, "env": shell | kept | {"COLUMNS": "200", "TERM": "dumb"}}

    def next(self, start):
        line = self.lines.pop(0)
        assert line.startswith(start), line
        return line

    def types(self, start, more="", status=0):
        return self.run(f"{self.next(start)} {more}", status)

    def leaves_running(self, start, more=""):
        command = ["bash", "-c", f"exec {self.next(start)} {more}"]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        process = self._processes.enter_context(subprocess.Popen(command, **quiet, **self._place))
        self._processes.callback(process.terminate)
        return process

    def run(self, line, status=0):
        ours, theirs = pty.openpty()
        terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        command = ["setsid", "--ctty", "--wait", "bash", "-c", line]
        process = self._processes.enter_context(
            subprocess.Popen(command, **terminal, **self._place)
        )
        self._processes.callback(process.kill)
        os.close(theirs)
        shown = ""
        with (
            os.fdopen(ours, "r+b", buffering=0) as screen,
            contextlib.suppress(OSError),
        ):  # The end.
            while select.select([screen], [], [], 120)[0]:
                shown += screen.read(65536).decode(errors="replace")
                question = shown.rpartition("\n")[2]
                typed = [answer for words, answer in ANSWERS.items() if words in question]
                if typed and question.endswith(": "):
                    screen.write(f"{typed[0]}\n".encode())
        assert process.wait(10) == status, (line, shown)
        return shown

    def points_at(self, chain):
        """The one departure from the page: stand-ins on free ports take the usual addresses."""
        self.run(f"automaton config set chain.rpc_url {chain}/rpc")
        self.run(f"automaton config set chain.facilitator_url {chain}/facilitator")


def answer_as_a_model(request):
    last = request["input"][-1]
    if last.get("type") == "function_call_output":
        return say("The total is in report.md.")
    if "Add this up" in str(last):
        return call("exec", command="awk -F, '{s += $2} END {print s}' costs.csv > report.md")
    return say("Hello, phone." if "Are you there?" in str(last) else "Ready.")


@pytest.fixture
def reader(tmp_path, provider):
    provider.otherwise = answer_as_a_model
    with contextlib.ExitStack() as processes:
        yield Reader(tmp_path, provider, processes)


def test_the_path_leads_from_install_to_a_shop(reader, tmp_path, closing):
    shop, web, practice = free_port(), free_port(), free_port()
    reader.lines = [line.replace(":8402", f":{shop}") for line in reader.lines]
    reader.next("uv tool install .")  # test_release.py installs it.
    assert "Profit" in reader.types("automaton demo")
    assert "answered, for $" in reader.types("automaton init")
    assert "failed" not in reader.types("automaton doctor")

    agent = reader.leaves_running("automaton run")
    wait_until(lambda: "Ready." in reader.run("automaton notices"))
    reader.types("printf")
    assert "The total is in report.md." in reader.types("automaton say")
    assert reader.types("cat").strip() == "11"
    assert "Add this up" in reader.types("automaton jobs")
    assert "Runway" in reader.types("automaton status")
    assert "$6.9" in reader.types("automaton fund")
    reader.leaves_running("automaton web", f"--port {web}")
    wait_until(lambda: answers(f"http://127.0.0.1:{web}"))
    reader.types("automaton pause")
    reader.types("automaton resume")

    telegram = closing(FakeTelegram())
    link = reader.types("automaton connect telegram", f"--api-url {telegram.origin}")
    telegram.write("/start " + re.search(r"\?start=(\w+)", link)[1])
    telegram.wait_for("Paired.")
    telegram.write("Are you there?")
    telegram.wait_for("Hello, phone.")

    trial = reader.types("automaton practice trial", f"--page {tmp_path}/trial.html")
    assert "alive after 30 days" in trial and "scripted seller" in trial

    reader.leaves_running("automaton practice serve", f"--port {practice}")
    wait_until(lambda: answers(f"http://127.0.0.1:{practice}/discovery/resources"))
    reader.run(f"automaton config set shop.port {shop}")
    reader.points_at(f"http://127.0.0.1:{practice}")
    reader.types("automaton config set network practice")
    assert "'HELLO'" in reader.types("automaton services publish")
    reader.types("automaton config set shop.public_url")
    assert "The index shows shout" in reader.types("automaton go-live")
    assert "delivered" in reader.types("automaton orders")
    assert f":{shop}/services/shout $0.01" in reader.types("automaton market")

    reader.points_at(closing(RunningNetwork(Clock(), BASE, instant=True)).url)
    assert BASE.usdc in reader.types("automaton config set network base")
    reader.types("automaton wallet export")
    # Loopback cannot be a public address, so the path ends where the page says that it does.
    live = reader.types("automaton go-live", status=1)
    assert "On sale: shout." in live and "Still to do: index, address." in live
    agent.terminate()
    assert "systemctl --user enable" in reader.types("automaton autostart")
    reader.types("automaton backup")
    assert (tmp_path / "ada-key.json").exists() and (tmp_path / "ada.age").exists()
    assert reader.lines == []
