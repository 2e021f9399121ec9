"""Conway's stand-in, where a test needs many real processes."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.plugins import conway as conway_plugin
from automaton.plugins.conway.cloud import open_conway
from tests.support.conway import at_conway
from tests.support.market import new_address
from tests.support.owner import wait_until

pytestmark = pytest.mark.peer

# `-X importtime` would not do: it misses the modules that features load by name.
LISTING_MODULES = """
import sys
from automaton.cli.main import main

try:
    main()
finally:
    print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize(
    ("words", "glue"),
    [
        (["run", "--until-idle"], "component"),
        (["doctor"], "hooks"),
        (["retire", "--yes"], "hooks"),
    ],
)
def test_an_agent_that_does_not_use_conway_loads_only_its_glue(owner, words, glue):
    command = [sys.executable, "-c", LISTING_MODULES, *words, "--home", owner.init().home]
    loaded = subprocess.run(command, capture_output=True, text=True, check=False).stderr.split()
    prefix = f"{conway_plugin.__name__}."
    own = {name.removeprefix(prefix) for name in loaded if name.startswith(prefix)}
    assert own - {"purse"} == {glue}


@pytest.mark.parametrize("other_spellings", [False, True])
def test_both_spellings_of_every_reply_are_read(owner, conway, other_spellings):
    conway.faults.other_spellings = other_spellings
    at_conway(owner, conway, "25")
    assert owner.json("conway", "top-up", "25", "--yes")["credits"] == "25.000000"
    models = owner.json("conway", "models")
    assert [model["id"] for model in models] == ["gpt-5.2", "gpt-5-mini", "gpt-5-nano"]
    assert (models[0]["provider"], models[0]["input"]) == ("openai", "1.750000")
    id_ = owner.json("conway", "sandbox", "create", "--memory-mb", 600, "--yes")["id"]
    [listed] = owner.json("conway", "sandbox", "list")
    assert (listed["id"], listed["memory_mb"], listed["holder"]) == (id_, 1024, "owner")
    owner.set(conway__sandbox_id=id_, sandbox__backend="conway")
    assert owner.use("exec", command="echo 'a & b' > '/tmp/a & b'; exit 3") == "[exit 3]\n"
    assert owner.do("conway", "sandbox", "read", id_, "/tmp/a & b") == "a & b\n"
    assert owner.do("conway", "sandbox", "port", id_, 8402) == f"https://8402-{id_}.invalid\n"
    owner.do("conway", "sandbox", "port", id_, 8402, "--close")
    assert conway.machines[id_].ports == set()
    owner.set(treasury__payees=(friend := new_address()))
    assert "Sent $1.00" in owner.use("transfer_credits", to_address=friend, amount_usd="1")
    assert (conway.cents[owner.address], conway.cents[friend]) == (1600, 100)


def test_an_emptied_sandbox_is_filled_again_and_large_files_stay_apart(owner, conway_machine):
    for name in "abcd":
        (owner.workspace / name).write_bytes(os.urandom(2**21))
    assert owner.use("exec", command="cat a b c d | tee large | wc -c") == f"{2**23}\n"
    shutil.rmtree(conway_machine.file(str(owner.workspace)))
    assert owner.use("exec", command="echo *") == "a b c d\n"
    assert not (owner.workspace / "large").exists()
    (owner.workspace / "a").write_bytes(grown := bytes(2**21 + 1))
    owner.use("exec", command="echo >> b")
    assert (owner.workspace / "a").read_bytes() == grown
    assert (
        not (owner.workspace / "b").exists()
        and conway_machine.file(f"{owner.workspace}/b").exists()
    )


def test_no_process_outlives_its_command_its_time_or_a_stop(owner, conway_machine):
    def living():
        return [p for p in conway_machine.processes() if p.name() == "sleep"]

    said = owner.use(
        "exec", command="setsid sleep 60 & echo $! > /pid; sleep 60", timeout_seconds=0.2
    )
    assert said == "[ended: it ran for its 0.2 seconds]"
    assert not os.path.exists(f"/proc/{int(conway_machine.file('/pid').read_text())}")  # noqa: PTH110

    async def stop_a_command():
        shell = open_conway(Core(Home.at(owner.home))).shell
        running = asyncio.create_task(shell.run("sleep 60", 60, None))
        await asyncio.to_thread(wait_until, living)
        sleepers = living()
        running.cancel()
        await asyncio.wait([running])
        return sleepers

    # Once the runner is gone, the machine no longer lists what that had started.
    sleepers = asyncio.run(stop_a_command())
    wait_until(lambda: not any(each.is_running() for each in sleepers))
    wait_until(lambda: not conway_machine.processes())
