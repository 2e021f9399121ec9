"""Background commands of a real process: what ends them, and who can reach them."""

import asyncio
import os
import socket

import pytest

from automaton.agent import background
from automaton.core.base import Core
from automaton.core.home import Home
from automaton.core.serving import free_port
from automaton.sandbox.shell import Shell
from tests.agent.test_background import UNTIL_GO, WAKES, ada, after, newest, run, server, start  # noqa: F401
from tests.sandbox.test_sandbox import sleepers  # noqa: F401
from tests.support.owner import wait_until
from tests.support.provider import call, say

pytestmark = pytest.mark.peer


@pytest.mark.parametrize("backend", ["bubblewrap", "sandlock"])
def test_nothing_survives_the_owner_or_a_kill(owner, backend, sleepers, tmp_path):  # noqa: F811
    owner.init().set(sandbox__backend=backend)
    owner.settle()
    # Killed, it cannot remove the command's scratch folder.
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}}

    def sleeps_on_a_command(then=None):
        command = f"rm -f plain detached; {sleepers.command}; sleep 60"
        owner.provider.script = [start(command), then or call("sleep")]
        owner.do("say", "Go.")
        wait_until(lambda: owner.json("jobs")[-1]["state"] == "waiting")
        sleepers.wait_for(2)

    def learns(why):
        wait_until(lambda: why in newest(owner) and owner.json("jobs")[-1]["state"] == "done")

    runtime = owner.start("run", **options)
    if backend == "bubblewrap":  # These take the same way on both.
        sleeps_on_a_command(say("It has started."))
        owner.provider.script = [say("Still building.")]
        assert "Still building." in owner.do("say", "How is it going?", "--wait")
        assert owner.json("jobs")[-1]["state"] == "waiting" and len(sleepers.alive()) == 2
        assert WAKES in newest(owner)
        assert "1: rm -f plain detached" in owner.do("status")
        assert "is cancelled" in owner.do("cancel") and owner.status["background"] == []
        sleepers.wait_for(0)

        sleeps_on_a_command()
        owner.do("pause")
        sleepers.wait_for(0)
        owner.do("resume")
        learns("[background 2: ended: the owner paused the agent]")

    sleeps_on_a_command()
    runtime.kill()
    sleepers.wait_for(0)
    runtime.wait()
    runtime = owner.start("run", **options)
    learns("ended: your process was stopped or restarted]")

    sleeps_on_a_command()
    owner.do("stop")
    assert runtime.wait(20) == 0
    assert sleepers.alive() == []


def test_the_commands_share_one_memory_limit_and_end_at_death(ada):  # noqa: F811
    hold = "python3 -S -c 'import time; held = b\"x\" * ({} << 20); time.sleep(60)'".format
    ada.set(sandbox__memory_mb=100)
    ada.have_it(start(hold(35)), start(hold(65)), call("sleep"), call("end_background", id=1))
    said = ada.provider.text_of()
    assert "2: ended: the background commands together used more than 100 MB" in said

    def ruin(_):
        ada.set(upkeep_per_day=1000)
        ada.clock.advance(3600)
        return call("sleep")

    ada.have_it(start("sleep 60"), ruin)
    assert "your money ran out" in (ada.workspace / ".background/3.log").read_text()


def test_a_server_is_awaited_after_a_sleep_and_a_build_ends_with_the_budget(ada, monkeypatch):  # noqa: F811
    monkeypatch.setattr(background, "START_SECONDS", 30)
    results = ada.have_it(start(f"timeout 1.5 {server(8000)}"), call("sleep"))
    assert "To wait for its end, sleep with no duration." in results[0]
    assert "[background 1: exit 124]" in newest(ada)

    monkeypatch.setattr(background, "START_SECONDS", 0.1)
    spend = after(lambda: ada.set(pace__max_per_wake="0.001"), run("true"))
    ada.have_it(start("sleep 60"), spend)
    assert ada.json("jobs")[-1]["state"] == "over_budget"
    wait_until(lambda: "its unfinished background command was ended" in ada.notices("brake")[-1], 1)


def test_a_browser_reaches_a_port_that_opens_late(ada):  # noqa: F811
    (ada.workspace / "index.html").write_text("<script>document.write(6 * 7)</script>")
    browse = "/usr/lib/chromium/chromium --headless --no-sandbox --dump-dom http://localhost:8000"
    late = "touch go; until curl -sfI localhost:8000; do sleep 0.1; done"
    results = ada.have_it(
        start(f"{UNTIL_GO}; python3 -m http.server 8000"), run(f"{late}; {browse}")
    )
    assert "42</body>" in results[-1], results


def test_strangers_services_and_the_host_do_not_reach_a_port(ada, tmp_path):  # noqa: F811
    shell, port = Shell(Core(Home.at(ada.home))), free_port()
    (apart := tmp_path / "apart").mkdir()
    fetch = f"curl -s localhost:{port}; curl -sf --noproxy '' localhost:{port}"

    class Watcher:
        link = None

        def linked(self, link):
            self.link = link

        async def printed(self, output):
            assert b"hello" not in output

    async def scene():
        watcher = Watcher()
        serving = asyncio.create_task(shell.run_in_background(server(port), 30, watcher, []))
        while not shell.loopback.ports_of(watcher.link):
            assert not serving.done()
            await asyncio.sleep(0.05)
            await shell.loopback.refresh()
        assert (await shell.run(fetch, 30)).text == f"hello {port}" * 2
        assert (await shell.apart(apart).run(fetch, 30)).text == ""
        assert (await shell.apart(apart).run(fetch, 30, service="any")).text == ""
        assert (await shell.serve(fetch, Watcher())).exit_status == 22
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
        serving.cancel()
        await asyncio.wait([serving])
        await shell.loopback.aclose()

    asyncio.run(scene())
