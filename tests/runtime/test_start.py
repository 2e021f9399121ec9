"""What keeps the start short and the sleep cheap."""

import asyncio
import subprocess
import sys

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.features.shop import ports
from automaton.sandbox.shell import Shell


def test_a_command_leaves_the_whole_state_in_the_one_file(owner):
    assert owner.init().start("fund", "1").wait() == 0
    assert [path.name for path in owner.home.glob("private/state.db*")] == ["state.db"]


def test_with_no_port_exposed_nothing_polls_until_it_is_stirred(owner, monkeypatch):
    core, looks = Core(Home.at(owner.init().home)), []
    monkeypatch.setattr(ports, "TEND_SECONDS", 0)
    monkeypatch.setattr(ports.Servers, "_follow", lambda *_: looks.append(1))

    async def looks_after_a_while():
        for _ in range(50):
            await asyncio.sleep(0)
        return len(looks)

    async def scene():
        servers = ports.Servers(core, Shell(core))
        tending = asyncio.create_task(servers.poll())
        assert await looks_after_a_while() == 1
        await servers.trigger()
        assert await looks_after_a_while() == 2
        ports.ExposedPorts(core).add(ports.ExposedPort(8000, "serve", 1))
        await servers.trigger()
        assert await looks_after_a_while() > 10
        tending.cancel()

    asyncio.run(scene())


def test_status_loads_nothing_that_it_needs_only_for_a_network(owner):
    command = [sys.executable, "-X", "importtime", "-m", "automaton", "status"]
    ran = subprocess.run([*command, "--home", owner.init().home], capture_output=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.decode().splitlines()}
    assert "sqlite3" in loaded
    assert loaded.isdisjoint({"asyncio", "ssl", "httpx2", "pydantic_ai", "eth_account", "rich"})
