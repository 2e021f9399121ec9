"""`supervise`, with real processes."""

import json
import signal
from contextlib import suppress

import httpx
import psutil
import pytest

from automaton.core.serving import free_port
from tests.support.owner import wait_until

pytestmark = pytest.mark.peer
RUNNING = "The agent is running."


class Supervised:
    def __init__(self, owner, folder):
        self._port = free_port()
        self._log = folder.parent / f"{self._port}.log"
        with self._log.open("w") as log:
            words = ("supervise", "--plan", folder, "--probe-port", str(self._port))
            self.process = owner.start(*words, stdout=log, stderr=log)

    def passes(self, probe):
        return httpx.get(f"http://127.0.0.1:{self._port}/{probe}", trust_env=False).is_success

    def awaits(self, text, times=1):
        wait_until(lambda: self._log.read_text().count(text) >= times, 120)

    @property
    def agent(self):
        [agent] = psutil.Process(self.process.pid).children()
        return agent

    def close(self):
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children():
                child.kill()
        self.process.kill()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "plan").mkdir()
    return tmp_path / "plan"


@pytest.fixture
def plan(folder, provider):
    init = {"name": "Ada", "genesis": "Work.", "model": "openai:gpt-5.2", "base-url": provider.url}

    def write(**more):
        (folder / "plan.json").write_text(json.dumps({"init": init} | more))

    write()
    return write


@pytest.fixture
def supervise(owner, folder, plan, closing):
    return lambda: closing(Supervised(owner, folder))


def test_a_crash_is_mended_and_a_hang_fails_the_liveness_probe(supervise):
    pod = supervise()
    pod.awaits(RUNNING)
    assert pod.passes("ready")

    pod.agent.kill()
    pod.awaits("The agent ended with status -9.")
    pod.awaits(RUNNING, 2)

    pod.agent.suspend()
    pod.passes("live")
    assert not pod.passes("live")
    pod.agent.resume()
    wait_until(lambda: pod.passes("live"))


def test_two_on_one_volume_run_one_agent_and_the_second_takes_over(owner, supervise):
    first = supervise()
    first.awaits(RUNNING)
    second = supervise()
    second.awaits("Another supervisor holds this home.")
    assert not second.passes("ready") and not psutil.Process(second.process.pid).children()
    agent = first.agent

    first.process.send_signal(signal.SIGTERM)

    assert first.process.wait(60) == 0 and not agent.is_running()
    second.awaits(RUNNING)
    assert owner.json("report")["deposits"] == "5.000000"


def test_no_agent_runs_until_every_setting_of_the_plan_holds(owner, provider, plan, supervise):
    plan(settings={"pace": {"max_dialy": 0.00001}})
    pod = supervise()
    pod.awaits("Did you mean pace.max_daily?")
    assert not pod.passes("ready") and pod.passes("live") and not provider.requests

    more = {
        "treasury.x402_allowed_domains": ["a.b", "c.d"],
        "models.prices.openai:mine-1.5": "input=1,output=4",
    }
    plan(settings={"pace": {"max_daily": 0.00001}, **more})
    pod.awaits(RUNNING)
    assert "openai:mine-1.5" in owner.json("config", "get", "models.prices")
    assert owner.do("config", "get", "treasury.x402_allowed_domains") == "a.b,c.d\n"
    assert owner.json("config", "get", "pace.max_daily") == "0.000010"

    owner.set(pace__max_daily="1")
    pod.agent.kill()
    pod.awaits(RUNNING, 2)
    assert owner.json("config", "get", "pace.max_daily") == "1.000000"


def test_an_order_is_obeyed_once_and_a_retired_agent_idles(owner, folder, supervise):
    (folder / "stopped").write_text("1")
    pod = supervise()
    pod.awaits("The agent is stopped. Idling.")
    assert owner.status["turns"] == 0

    owner.do("resume")
    pod.awaits(RUNNING)
    agent = pod.agent
    (folder / "retired").write_text("2")

    pod.awaits("The agent is retired. Idling.")
    wait_until(lambda: not agent.is_running())
    assert pod.passes("ready") and pod.process.poll() is None
