"""A family whose children run in the test's own process, on its clock, when they are told to."""

from decimal import Decimal
from pathlib import Path

from automaton.core.clock import Clock
from automaton.core.control import Switch
from automaton.core.process import AgentProcess
from automaton.lineage.local import LocalHost, home_of
from tests.support.owner import Owner
from tests.support.provider import say


def speaker(request):
    """The name of the agent that sent a request to the provider."""
    return request["messages"][0]["content"].partition("Your name is ")[2].partition(".")[0]


class Family:
    def __init__(self, root, monkeypatch):
        self.root = root
        self.started = {}
        self.crashed = set()
        self._scripts = {}
        root.provider.otherwise = self._answer

        async def start(host, child):
            home = home_of(host._root, child).root
            self.crashed.discard(home)
            self.started.setdefault(home, Owner(home, root.provider, root.clock))

        def running(process):
            home = process.home
            up = home.root in self.started and home.root not in self.crashed
            return up and not Switch(home, Clock()).position.ends_process

        monkeypatch.setattr(LocalHost, "start", start)
        monkeypatch.setattr(AgentProcess, "running", property(running))
        # Its process is this one, which has answered as soon as it is started.
        monkeypatch.setattr(
            "automaton.lineage.presence.Presence.answering", property(self._answering)
        )
        self.stuck = set()

    def _answering(self, presence):
        return presence._core.process.running and presence._core.home.root not in self.stuck

    def __getitem__(self, name):
        return self.started[Path(self.entry(name)["home"])]

    def entry(self, name):
        return [child for child in self.root.json("children") if child["name"] == name][-1]

    def statuses(self):
        return {child["name"]: child["status"] for child in self.root.json("children")}

    def stages(self, name):
        return [step["stage"] for step in self.root.json("children", "history", name)]

    def spawn(self, name, dollars="5", by=None):
        parent = self[by] if by else self.root
        return parent.use("spawn_child", name=name, genesis=f"Be {name}.", amount_usd=dollars)

    def script(self, name, *answers):
        self._scripts[name] = list(answers)

    def requests_of(self, name):
        return [request for request in self.root.provider.requests if speaker(request) == name]

    def settle(self):
        for owner in (self.root, *self.started.values()):
            if owner is self.root or owner.status["process_running"]:
                owner.settle()

    def allowance_accounted_for(self):
        """What the family holds, and what it has thought away."""
        homes = [Path(child["home"]) for child in self.root.json("children") if child["address"]]
        members = [self.root, *(self._reader(home) for home in homes)]
        held = sum(Decimal(each.status["purses"]["assets:allowance"]) for each in members)
        return held + sum(Decimal(m.json("report")["by_category"]["inference"]) for m in members)

    def close(self):
        for owner in self.started.values():
            owner.close()

    def _reader(self, home):
        return self.started.get(home) or Owner(home, self.root.provider, self.root.clock)

    def _answer(self, request):
        script = self._scripts.get(speaker(request))
        return script.pop(0) if script else say("Done.")
