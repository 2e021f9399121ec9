"""A family whose children run in the test's own process, on its clock, when they are told to."""

import gc
import shutil
from contextlib import closing
from decimal import Decimal
from unittest import mock

import pytest

from automaton.core.base import Core
from automaton.core.clock import Clock, ManualClock
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.process import AgentProcess
from automaton.core.switch import Switch
from automaton.features.children.hosts import home_of
from automaton.features.children.local_host import LocalHost
from automaton.features.children.public import FamilyRegistry, tree
from tests.support.owner import Owner
from tests.support.provider import Provider, say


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
            self.started.setdefault(home, Owner(home, root.provider, root.clock)).chain = root.chain

        def running(process):
            home = process.home
            up = home.root in self.started and home.root not in self.crashed
            return up and not Switch(home, Clock()).position.ends_process

        monkeypatch.setattr(LocalHost, "start", start)
        monkeypatch.setattr(AgentProcess, "running", property(running))
        # Its process is this one, which has answered as soon as it is started.
        monkeypatch.setattr(
            "automaton.features.children.liveness.Liveness.answering", property(self._answering)
        )
        self.stuck = set()

    def _answering(self, liveness):
        return liveness._core.process.running and liveness._core.home.root not in self.stuck

    def __getitem__(self, name):
        return self.started[self.recorded(name).home]

    def recorded(self, name):
        return [child for child in self._read(tree) if child.name == name][-1]

    def entry(self, name):
        return [child for child in self.root.json("children") if child["name"] == name][-1]

    def statuses(self):
        """As the root knows them. `entry` has it look first."""
        return {child.name: child.status for child in self._read(tree)}

    def controls(self, *names):
        homes = [self.root.home if name == "Ada" else self.recorded(name).home for name in names]
        return [Switch(Home(home), Clock()).position for home in homes]

    def stages(self, name):
        child = self.recorded(name).id
        return [step.stage for step in self._read(lambda core: FamilyRegistry(core).history(child))]

    def spawn(self, name, dollars="5", by=None):
        parent = self[by] if by else self.root
        return parent.use("spawn_child", name=name, genesis=f"Be {name}.", amount_usd=dollars)

    def cut_off(self, name):
        """While it is entered, the child's host cannot reach it."""
        lost, reach = self.recorded(name).id, LocalHost.call

        async def call(host, child, request):
            if child == lost:
                raise AutomatonError("No route.")
            return await reach(host, child, request)

        return mock.patch.object(LocalHost, "call", call)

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
        homes = [child.home for child in self._read(tree) if child.address]
        members = [self.root, *(self._reader(home) for home in homes)]
        held = sum(Decimal(each.status["purses"]["assets:allowance"]) for each in members)
        return held + sum(Decimal(m.json("report")["by_category"]["inference"]) for m in members)

    def close(self):
        for owner in self.started.values():
            owner.close()

    def _read(self, look):
        core = Core(Home(self.root.home), self.root.clock)
        with closing(core.database):
            return look(core)

    def _reader(self, home):
        return self.started.get(home) or Owner(home, self.root.provider, self.root.clock)

    def _answer(self, request):
        script = self._scripts.get(speaker(request))
        return script.pop(0) if script else say("Done.")


class Album:
    """Raises each family once, and gives every test a copy."""

    def __init__(self, folder):
        self.provider = Provider()
        self._folder = folder
        self._taken_at = {}

    def copy(self, children, home, monkeypatch):
        """Ada with $200, and each of `children` below the one before it."""
        picture = self._folder / "-".join(["Ada", *children])
        if picture not in self._taken_at:
            with closing(self._raise(children, picture, monkeypatch)) as family:
                self._taken_at[picture] = family.root.clock.now()
                family.root.close()
                # Open databases change as they are closed.
                gc.collect()
        shutil.copytree(picture, home)
        self.provider.script, self.provider.requests = [], []
        clock = ManualClock(self._taken_at[picture])
        family = Family(Owner(home, self.provider, clock), monkeypatch)
        for child in family._read(tree):
            family.started[child.home] = Owner(child.home, self.provider, clock)
        return family

    def _raise(self, children, home, monkeypatch):
        if children:
            *elders, name = children
            family = self.copy(elders, home, monkeypatch)
            family.spawn(name, *(("1", elders[-1]) if elders else ()))
            return family
        family = Family(Owner(home, self.provider), monkeypatch)
        family.root.init(budget="200").settle()
        family.root.set(lineage__require_approval="false")
        return family


@pytest.fixture(scope="session")
def album(tmp_path_factory):
    album = Album(tmp_path_factory.mktemp("families"))
    yield album
    album.provider.close()


@pytest.fixture
def family_of(album, tmp_path, monkeypatch, closing):
    """`family_of("Bo", "Cy")` is Ada, her child Bo with $5, and his child Cy with $1 of that."""

    def copy(*children):
        family = closing(album.copy(children, tmp_path / "home", monkeypatch))
        closing(family.root)
        return family

    return copy
