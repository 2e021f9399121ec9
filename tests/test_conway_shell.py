"""Commands in a Conway sandbox."""

import asyncio
import json
import os
import shutil

import pytest

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.owner.conway import open_conway
from tests.support.conway import at_conway, refusal
from tests.support.owner import wait_until
from tests.support.provider import Raw, call


@pytest.fixture
def machine(owner, conway):
    id_ = at_conway(owner, conway, cents=2000).json("conway", "sandbox", "create", "--yes")["id"]
    owner.set(conway__sandbox_id=id_, sandbox__backend="conway")
    return conway.machines[id_]


def test_commands_run_there_and_files_go_both_ways(owner, machine, provider):
    (owner.workspace / "old").write_text("old")
    results = owner.have_it(
        call("write_file", path="a/in.txt", content="née\n"),
        call("exec", command="cat a/in.txt > out; rm old; touch /mark; ls .. ../self/SOUL.md"),
        call("read_file", path="out"),
    )
    assert results[1:] == ["../self/SOUL.md\n\n..:\nself\nworkspace\n", "née\n"]
    assert machine.file("/mark").exists() and not (owner.workspace / "old").exists()
    assert "Conway sandbox" in provider.text_of(0)

    (owner.workspace / "out").unlink()
    owner.restart()
    assert owner.use("exec", command="ls; echo spoilt > ../self/SOUL.md") == "a\n"
    assert (
        owner.use("exec", command="cat ../self/SOUL.md")
        == (owner.home / "self/SOUL.md").read_text()
    )
    assert "spoilt" not in (owner.home / "self/SOUL.md").read_text()


def test_an_emptied_sandbox_is_filled_again_and_large_files_stay_apart(owner, machine):
    for name in "abcd":
        (owner.workspace / name).write_bytes(os.urandom(2**21))
    assert owner.use("exec", command="cat a b c d | tee large | wc -c") == f"{2**23}\n"
    shutil.rmtree(machine.file(str(owner.workspace)))
    assert owner.use("exec", command="echo *") == "a b c d\n"
    assert not (owner.workspace / "large").exists()
    (owner.workspace / "a").write_bytes(grown := bytes(2**21 + 1))
    owner.use("exec", command="echo >> b")
    assert (owner.workspace / "a").read_bytes() == grown
    assert not (owner.workspace / "b").exists() and machine.file(f"{owner.workspace}/b").exists()


def test_no_process_outlives_its_command_its_time_or_a_stop(owner, machine):
    def living():
        return [p for p in machine.processes() if p.name() == "sleep"]

    said = owner.use(
        "exec", command="setsid sleep 60 & echo $! > /pid; sleep 60", timeout_seconds=0.2
    )
    assert said == "[ended: it ran for its 0.2 seconds]"
    assert not os.path.exists(f"/proc/{int(machine.file('/pid').read_text())}")  # noqa: PTH110

    async def stop_a_command():
        shell = open_conway(Core(Home.at(owner.home))).shell
        running = asyncio.create_task(shell.run("sleep 60", 60, None))
        await asyncio.to_thread(wait_until, living)
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(stop_a_command())
    wait_until(lambda: not machine.processes())


def test_nothing_falls_back_to_the_host_or_runs_twice(owner, conway, machine):
    def touch(**more):
        return owner.use("exec", command="touch ran", **more)

    conway.faults.refuse["exec"] = [refusal(403, "Forbidden"), refusal(504, "Timeout")]
    assert "did not run" in touch() and "may have run" in touch()
    assert conway.calls["exec"] == 2
    owner.do("secrets", "add", "TOKEN", "--hosts", "127.0.0.1", stdin="very secret")
    assert "need a local sandbox" in touch(secrets=["TOKEN"])
    said = owner.use("publish_service", name="a", description="A.", price_usd="1", command="cat")
    assert "need a local sandbox" in said
    owner.set(sandbox__network="none")
    assert "sandbox.network" in touch()
    owner.set(conway__sandbox_id="")
    assert "conway.sandbox_id is not set" in touch()
    assert not (owner.workspace / "ran").exists() and conway.calls["exec"] == 2


def test_a_sandbox_can_change_nothing_but_the_workspace(owner, conway, machine):
    (owner.workspace / "link").symlink_to(owner.home / "private")
    before = (owner.home / "automaton.toml").read_text()
    names = [
        "automaton.toml",
        "workspace/../automaton.toml",
        "workspace/link/x",
        "self/x",
        "workspace/x",
    ]
    report = {
        "exit_status": 0,
        "written": dict.fromkeys(names, "eA=="),
        "deleted": ["self/SOUL.md"],
    }
    conway.faults.refuse["exec"] = Raw(200, {"stdout": json.dumps(report), "exit_code": 0})
    owner.use("exec", command="true")
    assert list(owner.home.rglob("x")) == [owner.workspace / "x"]
    assert (owner.home / "automaton.toml").read_text() == before
    assert (owner.home / "self/SOUL.md").exists()
