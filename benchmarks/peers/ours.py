"""Today's automaton and release 0.2.0, each driven through its own command line."""

import json
import subprocess
import time
from contextlib import closing

from automaton.core.clock import Clock
from automaton.core.serving import free_port
from benchmarks.ageing import age
from benchmarks.cost import JOB
from benchmarks.peers import installing
from benchmarks.peers.runtime import Runtime
from tests.support import telegram
from tests.support.market import Buyer
from tests.support.practice import RunningNetwork

WIRES = ("OpenAI's Responses", "chat completions", "Anthropic's")
# Time for the agent to book a sale, or to start whatever an event makes it start.
AFTERMATH_SECONDS = 2


class Automaton(Runtime):
    """It has money on the practice network, so that its prompt names every tool."""

    clock = Clock()

    def __init__(self, wire=WIRES[0]):
        super().__init__()
        self.home, self.workspace = self.folder / "home", self.folder / "home/workspace"
        self.chain = self.enter_context(closing(RunningNetwork(self.clock, instant=True)))
        self.callback(self.stop)  # Before the servers that it talks to are closed.
        self.environment |= self._variables(wire)
        agent = JOB["agent"]
        model = "anthropic:claude-sonnet-4-6" if wire == WIRES[2] else f"openai:{agent['model']}"
        self.do(
            *("init", "--name", agent["name"], "--genesis", agent["genesis_prompt"], "--yes"),
            *("--model", model, "--budget", agent["budget_usd"], "--network", "practice"),
            *(("--base-url", self.provider.url) if wire == WIRES[1] else ()),
        )
        self.do("config", "set", "chain.rpc_url", self.chain.rpc_url)
        self.do("config", "set", "chain.facilitator_url", self.chain.facilitator_url)
        self.do("config", "set", "shop.port", str(free_port()))
        self.chain.faucet(self.json("status")["address"], "100")

    def _variables(self, wire):
        key = "ANTHROPIC" if wire == WIRES[2] else "OPENAI"
        url = self.provider.origin if wire == WIRES[2] else self.provider.url
        return {} if wire == WIRES[1] else {f"{key}_BASE_URL": url, f"{key}_API_KEY": "sk-none"}

    def command(self, *words):
        return [self.python, "-m", "automaton", *words, "--home", self.home]

    def do(self, *words, stdin=""):
        ran = subprocess.run(
            self.command(*words), input=stdin, env=self.environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def json(self, *words):
        return json.loads(self.do(*words, "--json"))

    def job_command(self):
        """The job is the genesis."""
        return self.command("run", "--until-idle")

    def asking(self, text):
        self.do("say", text)
        return self.job_command()

    def start_seconds(self):
        self.do("say", "Hello.")
        seconds = self.seconds_to_request(lambda: self.launch(*self.command("run")))
        self._wait_for_sleep()
        self.stop()
        return seconds

    def fall_asleep(self):
        self.seconds_to_request(lambda: self.launch(*self.command("run")))
        self._wait_for_sleep()

    def _wait_for_sleep(self):
        self.wait_for(lambda: self.json("status")["state"] == "sleeping")


class Today(Automaton):
    title = "automaton"
    installed, fill = installing.CACHE / "automaton-today", installing.today
    python = installed / "bin/python"

    def grow_old(self):
        self.run(*self.job_command())
        age(self)
        self.do("say", "Hello.")

    def fall_asleep(self):
        """With a service on sale and a paired chat."""
        offer = ("--description", "Makes capitals.", "--price", "0.01", "--example", "hello")
        self.do("services", "publish", "capitals", "--command", "tr a-z A-Z", *offer)
        self.service = self.json("services")[0]["url"]
        self.chat = self.enter_context(closing(telegram.FakeTelegram()))
        self.callback(self.stop)
        self.chat.write(f"/start {telegram.connect(self, self.chat)}")
        super().fall_asleep()
        self.chat.wait_for("Paired.")

    def sell(self):
        reply = Buyer(self.chain, self.clock).buy(self.service, "hello")
        assert reply.text == "HELLO", reply.text
        time.sleep(AFTERMATH_SECONDS)

    def show_status(self):
        self.chat.news()
        self.chat.write("/status")
        self.wait_for(lambda: any("sleeping" in text for text in self.chat.news()))
        time.sleep(AFTERMATH_SECONDS)

    def message_seconds(self):
        return self.seconds_to_request(lambda: self.chat.write("Hello."))


class Release(Automaton):
    title = "automaton 0.2.0"
    installed, fill = installing.CACHE / f"automaton-{installing.RELEASE}", installing.release
    python = installed / "bin/python"
