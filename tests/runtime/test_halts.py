"""A pause or a cancellation ends the agent's commands, with all that they started."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.money.bank import open_bank
from automaton.plugins.conway.cloud import Conway
from automaton.runtime.control import halt_one
from automaton.sandbox.bubblewrap import Bubblewrap
from automaton.sandbox.confinement import HaltedError
from automaton.sandbox.shell import Shell
from tests.features.mcp.test_mcp import add_rogue
from tests.sandbox.test_sandbox import needs, require_backend
from tests.support.conway import refusal
from tests.support.market import Buyer
from tests.support.owner import SharedClock, wait_until
from tests.support.provider import call

EVERY_MINUTE = "* * * * *"
PAUSED = "the owner paused the agent"


class Stubborn:
    """A command that ignores SIGTERM, and starts a child in a session of its own."""

    def __init__(self):
        self._seconds = f"100.{uuid.uuid4().int % 10**12}"
        sleep = f"sleep {self._seconds}"
        self.command = f"trap '' TERM; echo so far; setsid {sleep} & {sleep}; touch finished"

    @property
    def sleepers(self):
        wanted = ["sleep", self._seconds]
        return sum(p.info["cmdline"] == wanted for p in psutil.process_iter(["cmdline"]))

    def wait_for_start(self):
        wait_until(lambda: self.sleepers == 2)

    def wait_for_end(self):
        wait_until(lambda: not self.sleepers)


@pytest.fixture
def stubborn():
    return Stubborn()


@pytest.fixture(params=["bubblewrap", "sandlock", "conway"])
def anywhere(request, owner):
    """An agent on each back end in turn."""
    if request.param == "conway":
        request.getfixturevalue("conway_machine")
    else:
        require_backend(request.param)
        owner.init().set(sandbox__backend=request.param)
    owner.settle()
    return owner


def pause(owner):
    """Does what `pause` does, from any thread."""
    halt_one(Home.at(owner.home), Control.PAUSED, owner.clock)


@contextmanager
def pausing(owner, once):
    with ThreadPoolExecutor() as pool:
        paused = pool.submit(lambda: (once(), pause(owner)))
        yield
        paused.result()


def shell_of(owner):
    core = Core(Home.at(owner.home), owner.clock)
    remote = Conway(core, open_bank(core)).shell
    return Shell(core, lambda _: remote, halts=True)


def test_a_pause_ends_a_running_command_and_keeps_its_output(anywhere, stubborn):
    with pausing(anywhere, stubborn.wait_for_start):
        anywhere.have_it(call("exec", command=stubborn.command))
    stubborn.wait_for_end()
    anywhere.do("resume")
    anywhere.settle()
    assert anywhere.provider.results()[-1] == f"so far\n\n[ended: {PAUSED}]"
    assert not (anywhere.workspace / "finished").exists()
    assert anywhere.use("exec", command="echo again") == "again\n"


def test_no_command_starts_in_a_pause(anywhere):
    shell = shell_of(anywhere)
    anywhere.do("pause")
    with pytest.raises(HaltedError, match=f"Nothing ran, because {PAUSED}"):
        asyncio.run(shell.run("touch ran", 30))
    anywhere.do("resume")
    assert asyncio.run(shell.run("ls", 30)).text == ""
    assert anywhere.notices("fault") == []


def test_a_pause_while_the_sandbox_is_set_up_lets_nothing_run(ada, monkeypatch):
    require_backend("bubblewrap")
    shell, wrap = shell_of(ada), Bubblewrap.wrap
    asyncio.run(shell.backend())
    monkeypatch.setattr(Bubblewrap, "wrap", lambda *words: pause(ada) or wrap(*words))
    assert asyncio.run(shell.run("touch ran", 30)).cut_short == PAUSED
    assert not (ada.workspace / "ran").exists()


def test_cancelling_ends_the_command_and_its_children(anywhere, stubborn):
    async def scene():
        running = asyncio.create_task(shell_of(anywhere).run(stubborn.command, 100))
        await asyncio.to_thread(stubborn.wait_for_start)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(scene())
    stubborn.wait_for_end()
    assert anywhere.use("exec", command="ls; echo .") == ".\n"


def test_an_interruption_that_conway_loses_is_repeated(owner, conway, conway_machine, stubborn):
    def lose_the_next():
        stubborn.wait_for_start()
        conway.faults.refuse["exec"] = [refusal(503, "Unavailable")]

    with pausing(owner, lose_the_next):
        done = asyncio.run(shell_of(owner).run(stubborn.command, 100))
    assert (done.text, done.cut_short, stubborn.sleepers) == ("so far\n", PAUSED, 0)


def test_a_pause_holds_a_watcher_and_loses_no_reminder(ada, provider):
    runs = ada.workspace / "runs"
    ada.use("watch", name="w", command="printf x >> runs", schedule="0 * * * *")
    ada.use("modify_heartbeat", action="add", name="log", schedule="0 * * * *", task="Log it.")
    provider.requests.clear()
    ada.do("pause")
    # It ends at half past an hour, so that nothing falls due anew.
    ada.clock.advance(90 * MINUTE - ada.clock.now() % (60 * MINUTE))
    ada.live(5 * MINUTE, step=MINUTE)
    assert (runs.read_text(), provider.requests) == ("x", [])

    ada.do("resume")
    ada.settle()
    assert (runs.read_text(), ada.notices("fault")) == ("xx", [])
    assert len(provider.requests) == 1
    assert "log: Log it." in provider.text_of() and "w changed" not in provider.text_of()


def test_a_watcher_that_a_pause_cut_is_no_failure_and_no_change(ada, provider, stubborn):
    slow, news = ada.workspace / "slow", ada.workspace / "news"
    news.write_text("calm")
    command = f"if [ -e slow ]; then {stubborn.command}; fi; cat news"
    ada.use("watch", name="w", command=command, schedule=EVERY_MINUTE)
    provider.requests.clear()
    slow.touch()
    ada.clock.advance(MINUTE)
    for _ in range(3):
        with pausing(ada, stubborn.wait_for_start):
            ada.settle()
        stubborn.wait_for_end()
        ada.do("resume")
    slow.unlink()
    ada.settle()
    assert (provider.requests, ada.notices("fault")) == ([], [])
    news.write_text("storm")
    ada.live(MINUTE, step=MINUTE)
    assert "w changed" in provider.text_of()


def test_a_buyer_is_not_charged_for_a_command_that_a_pause_cut_or_held(owner, practice, stubborn):
    owner.join(practice, "0")
    command = f"if grep -q slow; then {stubborn.command}; fi; echo done"
    owner.use("publish_service", name="job", description="Job.", price_usd="1", command=command)
    url, buyer = f"{owner.open_shop()}/services/job", Buyer(practice, SharedClock(owner))
    with pausing(owner, stubborn.wait_for_start):
        cut = owner.during(buyer.buy, url, "slow")
    held = owner.during(buyer.buy, url, "quick")
    assert "Nothing was charged" in cut.text and "Nothing was charged" in held.text
    assert (cut.status_code, held.status_code, buyer.balance) == (503, 503, 10)
    stubborn.wait_for_end()
    owner.do("resume")
    assert (owner.during(buyer.buy, url, "quick").text, buyer.balance) == ("done\n", 9)


@needs("python3")
def test_the_owners_own_commands_work_in_a_pause(owner, practice):
    owner.join(practice, "0").do("pause")
    steps = owner.json("doctor", "--skip-models")["steps"]
    assert [step["verdict"] for step in steps if step["step"] == "sandbox"] == ["ok"]
    owner.do("services", "publish", "a", "--description", "A.", "--price", "1", "--command", "cat")
    assert add_rogue(owner) and "rogue" in owner.do("mcp", "list")
