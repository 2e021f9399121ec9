"""The committed code as a user gets it: from git or a wheel, and far from the checkout."""

import json
import os
import shutil
import subprocess
import tempfile
import tomllib
import zipfile
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from tests.plugins.practice.test_demo import LIFE
from tests.plugins.practice.test_trial import HASH
from tests.support.owner import wait_until
from tests.support.provider import call, say

pytestmark = pytest.mark.peer
CHECKOUT = Path(__file__).parents[2]
# The one that every user may run.
PYTHON = "/usr/bin/python3"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="module")
def place():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@pytest.fixture(scope="module")
def wheel(place):
    subprocess.run(["uv", "build", "--out-dir", place / "dist", CHECKOUT], check=True)
    return next((place / "dist").glob("*.whl"))


@pytest.fixture(scope="module", params=["git", "wheel"])
def installed(request, place):
    folder = place / request.param
    git = f"git+{CHECKOUT.as_uri()}"
    source = git if request.param == "git" else request.getfixturevalue("wheel")
    where = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    command = ["uv", "tool", "install", "--python", PYTHON, source]
    subprocess.run(command, env=os.environ | where, cwd=place, check=True)
    if NOBODY:
        # So that it can keep its bytecode. The files are left alone: uv's cache shares them.
        for inner, _, _ in os.walk(folder):
            os.chown(inner, NOBODY["user"], NOBODY["group"])
    return folder / "bin" / "automaton"


class User:
    """Runs the installed command with no rights, and with nothing of this environment."""

    def __init__(self, installed, place):
        self.command, self._started = [installed], []
        self.home = Path(tempfile.mkdtemp(dir=place))
        os.chown(self.home, NOBODY.get("user", -1), NOBODY.get("group", -1))

    def start(self, *words):
        process = subprocess.Popen(
            [*self.command, *words],
            env={"PATH": "/usr/bin:/bin", "HOME": str(self.home), "LANG": "C.UTF-8"},
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **NOBODY,
        )
        self._started.append(process)
        return process

    def do(self, *words):
        process = self.start(*words)
        out, err = process.communicate(timeout=600)
        assert process.returncode == 0, err
        return out

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


@pytest.fixture
def user(installed, place, closing):
    return closing(User(installed, place))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    listing = subprocess.check_output(["git", "ls-files"], cwd=CHECKOUT / "src", text=True)
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == set(listing.splitlines())


@pytest.mark.parametrize("sandbox", ["bubblewrap", "sandlock"])
def test_the_demo_runs_for_an_ordinary_user(user, sandbox):
    if sandbox == "sandlock":
        hiding = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", shutil.which("bwrap")]
        user.command[:0] = hiding

    life = json.loads(user.do("demo", "--json"))
    assert (life["tiers"], life["revenue"]) == (LIFE, "1.700000")

    user.do("init", "--name", "Ada", "--genesis", "Hi.", "--model", "ollama:any", "--yes")
    assert sandbox in user.start("doctor", "--skip-models").communicate()[0]


def test_a_trial_runs_for_an_ordinary_user(user, provider):
    provider.script = [call("publish_service", **HASH), say("It is on sale.")]
    model = ("--model", "openai:gpt-5.2", "--base-url", provider.url)
    market = ("--days", "2", "--seed", "4", "--demand", "busy")
    page = user.home / "trial.html"

    life = json.loads(
        user.do("practice", "trial", *model, *market, "--page", page, "--yes", "--json")
    )

    assert (life["alive"], life["days"], life["turns"]) == (True, 2, len(provider.requests))
    [funnel] = life["funnel"]
    assert (funnel["name"], funnel["on_sale"], funnel["failed"]) == ("digest", True, 0)
    assert funnel["offers"] > 0
    revenue, thinking, upkeep = (
        Decimal(life["revenue"]),
        Decimal(life["real_cost"]),
        Decimal("0.02"),
    )
    assert thinking > 0 and Decimal(life["profit"]) == revenue - thinking - upkeep
    assert "It is on sale." in page.read_text()


def test_an_agent_thinks_in_a_second_process_of_the_installed_copy(user, provider, installed):
    model = ("--model", "openai:gpt-5.2", "--base-url", provider.url)
    user.do("init", "--name", "Ada", "--genesis", "Hi.", *model, "--budget", "1", "--yes")
    provider.script = [say("Hello from afar.")]

    agent = user.start("run")
    wait_until(lambda: agent.poll() is not None or provider.requests, seconds=90)
    assert agent.poll() is None, agent.communicate()
    wait_until(lambda: "Hello from afar." in user.do("notices"))

    family = psutil.Process(agent.pid).children(recursive=True)
    [second] = [each for each in family if "automaton.models.sdk" in each.cmdline()]
    assert Path(second.cmdline()[0]).is_relative_to(installed.parents[1])
    assert second.uids().real == NOBODY.get("user", os.getuid()) != 0
    user.do("stop")
    assert agent.wait(30) == 0
    wait_until(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
    assert len(provider.requests) == 1


def test_it_names_its_version(user):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert user.do("--version") == f"automaton {project['version']}\n"
