"""Drives one agent as its owner does: through the command line."""

import asyncio
import contextlib
import io
import json
import os
import pty
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from unittest import mock

import typer

from automaton import manifest
from automaton.cli import main as cli
from automaton.core.base import Core
from automaton.core.clock import DAY, Clock, ManualClock
from automaton.core.home import Home
from automaton.core.serving import free_port
from automaton.runtime.scheduler import Scheduler
from tests.support.provider import call, say

COMMAND = [sys.executable, "-m", "automaton"]


@dataclass
class Ran:
    status: int
    out: str
    err: str


@cache
def _parser(first_word, *_features, build=cli.application):
    """A real process builds its parser once, and so does a worker."""
    return typer.main.get_command(build(first_word))


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


class SharedClock(Clock):
    """Follows the owner's clock, also when that becomes the real one. It never goes back."""

    def __init__(self, owner):
        self._owner = owner

    def now(self):
        return self._owner.clock.now() + self._owner.lead

    async def sleep(self, seconds):
        await self._owner.clock.sleep(seconds)

    @property
    def advance(self):
        """Missing while the clock is the real one."""
        return self._owner.clock.advance


class Terminal:
    def __init__(self, descriptor):
        self._file = os.fdopen(descriptor, "r+b", buffering=0)

    def type(self, line):
        self._file.write(f"{line}\n".encode())

    def read_until(self, text):
        """All that is printed from now until `text` is."""
        shown = b""
        while text.encode() not in shown:
            assert select.select([self._file], [], [], 40)[0], shown
            shown += self._file.read(4096)
        return shown.decode(errors="replace")

    def read_to_the_end(self):
        with contextlib.suppress(OSError):  # Linux reports the end so.
            while self._file.read(65536):
                pass


class Owner:
    """Commands run in this process, on `clock`. `start` makes a real process, on real time."""

    def __init__(self, home, provider, clock=None):
        self.home = home
        self.workspace = home / "workspace"
        self.provider = provider
        self.clock = clock or ManualClock(time.time())
        self._loop = asyncio.new_event_loop()
        self.lead = 0
        """Seconds by which the fast clock was ahead of the real one, while that is in use."""
        self.chain = None
        self._agent = None
        self._processes = []
        self._door = contextlib.AsyncExitStack()

    def attempt(self, *words, stdin=""):
        self._reset_rates()
        out, err = io.StringIO(), io.StringIO()
        with (
            mock.patch.object(
                sys, "argv", ["automaton", *map(str, words), "--home", str(self.home)]
            ),
            mock.patch.object(sys, "stdin", io.StringIO(stdin)),
            mock.patch.object(cli, "application", lambda word: _parser(word, *manifest.FEATURES)),
            self._on_own_clock(),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                cli.main()
            except SystemExit as exit_:
                return Ran(exit_.code or 0, out.getvalue(), err.getvalue())

    def do(self, *words, stdin=""):
        ran = self.attempt(*words, stdin=stdin)
        assert ran.status == 0, ran.err
        return ran.out

    def json(self, *words):
        return json.loads(self.do(*words, "--json"))

    def prepare(self, recipe, make, chain=None):
        """Has `make` create the agent, on `chain`. The `owner` fixture may copy it instead from an
        earlier test with the same `recipe`, so `make` must change only the home and the chain."""
        make()

    def init(self, *more, model="openai:gpt-5.2", budget="5", direct=False):
        where = () if direct else ("--base-url", self.provider.url)
        names = ("--name", "Ada", "--genesis", "Be useful.", "--model", model)
        words = ("init", *names, *where, "--budget", budget, *more, "--yes")
        self.prepare(("init", model, budget, direct, *more), lambda: self.do(*words))
        return self

    def join(self, chain, dollars, *more, **options):
        """Create an agent on `chain` with so much in its wallet, and give it its first wake."""
        recipe = ("join", dollars, *more, *options.items())
        self.prepare(recipe, lambda: self._join(chain, dollars, *more, **options), chain)
        return self

    def _join(self, chain, dollars, *more, **options):
        self.init("--network", chain.network.name, *more, **options)
        self.chain, self.address = chain, self.status["address"]
        self.set(
            chain__rpc_url=chain.rpc_url,
            chain__facilitator_url=chain.facilitator_url,
            treasury__x402_allowed_domains="127.0.0.1",
            shop__port=free_port(),
        )
        chain.faucet(self.address, dollars)
        self.settle()
        self.provider.forget()

    def wait(self, seconds):
        """Time passes for the agent and its chain."""
        self.clock.advance(seconds)
        if hasattr(self.chain, "advance"):
            self.chain.advance(seconds)
        self.settle()

    @property
    def wallet(self):
        """In the books."""
        return Decimal(self.status["purses"][f"assets:wallet:{self.chain.network.name}"])

    def set(self, **settings):
        """`pace__max_turns=3` sets `pace.max_turns`."""
        for key, value in settings.items():
            self.do("config", "set", key.replace("__", "."), value)

    @property
    def status(self):
        return self.json("status")

    @property
    def balance(self):
        return Decimal(self.status["balance"])

    def notices(self, kind=None):
        told = self.json("notices", "--tail", 1000)
        return [notice["text"] for notice in told if kind in (None, notice["kind"])]

    def settle(self):
        """Runs until idle, and again once the chain has confirmed what is on its way."""
        self.run_once()
        if self.chain and self.chain.unconfirmed:
            self.chain.confirm()
            self.run_once()

    def run_once(self):
        """Does what `run --until-idle` does."""
        self._reset_rates()
        self.boot()
        self._loop.run_until_complete(self._agent.run_until_idle())

    def boot(self):
        self._agent = self._agent or Scheduler(Core(Home.at(self.home), self.clock))

    def open_shop(self):
        """The shop then serves whenever `during` or `settle` runs. Returns its URL."""
        self.settle()
        self._loop.run_until_complete(self._door.aclose())
        self._loop.run_until_complete(
            self._door.enter_async_context(self._agent.open_for_business())
        )
        return f"http://127.0.0.1:{self.json('config', 'get', 'shop.port')}"

    def during(self, function, *arguments, **named):
        return self._loop.run_until_complete(asyncio.to_thread(function, *arguments, **named))

    def restart(self):
        self._loop.run_until_complete(self._door.aclose())
        self._agent = None

    def live(self, seconds, step=600):
        for _ in range(int(seconds // step)):
            self.clock.advance(step)
            self.settle()

    def live_days(self, days):
        self.live(days * DAY, step=3600)

    def have_it(self, *answers):
        """Have the model give these answers to a message. Returns the tool results that it saw."""
        self.provider.script = [*answers, say("Done.")]
        self.do("say", "Go.")
        self.settle()
        requests, go = self.provider.requests, "From your owner\nGo."
        # News may have started another wake since.
        newest_first = range(-1, -len(requests) - 1, -1)
        last = next((n for n in newest_first if go in self.provider.text_of(n)), -1)
        messages = requests[last]["messages"]
        asked = [n for n, m in enumerate(messages) if go in str(m["content"])]
        earlier = sum(message["role"] == "tool" for message in messages[: max(asked, default=0)])
        return self.provider.results(last)[earlier:]

    def use(self, tool, /, **arguments):
        return self.have_it(call(tool, **arguments))[-1]

    def use_real_time(self):
        if isinstance(self.clock, ManualClock):
            self.lead = max(0, self.clock.now() - time.time())
        self.clock = Clock()
        self.restart()

    def start(self, *words, **options):
        self.use_real_time()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        process = subprocess.Popen([*COMMAND, *words, "--home", str(self.home)], **options)
        self._processes.append(process)
        return process

    def outlive(self, process):
        """Waits for its end, and goes back to the fast clock."""
        process.wait()
        self.clock, self.lead = ManualClock(time.time() + self.lead), 0

    def on_a_terminal(self, *words):
        ours, theirs = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40"}
        self.start(*words, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)
        return Terminal(ours)

    def run_until_idle(self):
        process = self.start("run", "--until-idle")
        out, err = process.communicate(timeout=120)
        return Ran(process.returncode, out, err)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self.restart()
        self._loop.close()

    def _reset_rates(self):
        """No person gives two commands in one second, though the fast clock would say so."""
        if hasattr(self.chain, "node") and isinstance(self.clock, ManualClock):
            self.chain.node.reset_rates()

    def _on_own_clock(self):
        if not isinstance(self.clock, ManualClock):
            return contextlib.nullcontext()
        return mock.patch.multiple(
            Clock, now=lambda _: self.clock.now(), sleep=lambda _, span: self.clock.sleep(span)
        )
