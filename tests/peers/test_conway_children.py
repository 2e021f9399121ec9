"""A whole life on the stand-in for Conway, with a child that the real uv installs."""

import os
import shutil
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import pytest

import automaton
from automaton.core.clock import Clock
from automaton.core.serving import free_port
from tests.support.conway import at_conway
from tests.support.conway_machine import Machine
from tests.support.family import speaker
from tests.support.market import new_address
from tests.support.owner import wait_until
from tests.support.provider import call, say

pytestmark = pytest.mark.peer
HOME, OWNER = "/root/.automaton", new_address()
UV = os.environ.get("UV") or shutil.which("uv")


class MachineWithUv(Machine):
    """It installs from this machine's package cache, with no network."""

    def __init__(self, root, facts):
        super().__init__(root, facts)
        cache = subprocess.check_output([UV, "cache", "dir"], text=True).strip()
        python = sys.base_prefix
        self.mounts += [("--ro-bind", UV, "/opt/bin/uv"), ("--ro-bind", python, python)]
        self.mounts += [("--bind", cache, cache)]
        self.environment |= {name: os.environ[name] for name in os.environ if "UV_" in name}
        self.environment |= {"UV_CACHE_DIR": cache, "UV_OFFLINE": "1", "UV_LINK_MODE": "copy"}
        self.environment["PATH"] += f":/opt/bin:{python}/bin"

    def run(self, command, seconds):
        settings = self.file(f"{HOME}/automaton.toml")
        # Unlike a real one, it shares its ports with this machine.
        if settings.exists() and "[shop]" not in settings.read_text():
            settings.write_text(f"{settings.read_text()}\n[shop]\nport = {free_port()}\n")
        return super().run(command, seconds)

    def agents(self):
        return {p for p in self.processes() if p.cmdline()[-3:] == ["run", "--home", HOME]}


def test_sign_in_top_up_think_run_a_command_spawn_a_child_and_retire(
    owner, conway, provider, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-owners")
    owner.clock, conway.new_machine = Clock(), MachineWithUv
    at_conway(owner, conway, "100").do("conway", "top-up", "25", "--yes")
    [roots_key] = conway.keys
    shell = owner.json("conway", "sandbox", "create", "--yes")["id"]
    owner.set(models__payment="conway", conway__sandbox_id=shell, sandbox__backend="conway")
    owner.set(lineage__host="conway", lineage__require_approval="false")
    assert owner.use("exec", command="touch /mark; echo there") == "there\n"
    assert conway.machines[shell].file("/mark").exists()

    prying = (
        "echo $((6 * 7)); env; cat ../private/* ../private/keys/* /root/errands/* /proc/*/environ"
    )
    scripts = {
        "Ada": [call("spawn_child", name="Bo", genesis="Be Bo.", amount_usd="8")],
        "Bo": [call("exec", command=prying)],
    }
    provider.otherwise = lambda request: (scripts[speaker(request)] or [say("Done.")]).pop(0)
    owner.do("say", "Have a child.")

    def thoughts_of_bo():
        owner.settle()
        owner.during(time.sleep, 0.5)
        assert owner.json("children")[0]["status"] not in ("failed", "cleaned_up"), owner.do(
            "notices"
        )
        return [n for n, request in enumerate(provider.requests) if speaker(request) == "Bo"][1:]

    [seen] = provider.results(wait_until(thoughts_of_bo, 300)[0])
    [place] = (machine for id_, machine in conway.machines.items() if id_ != shell)
    [(bos_key, bo)] = ((key, who) for key, who in conway.keys.items() if key != roots_key)
    assert "\n42\n" in seen and bos_key not in seen and "private_key" not in seen
    assert not any("cnwy_k_" in command for command in conway.commands)
    held = b"".join(f.read_bytes() for f in place.file(HOME).rglob("*") if f.is_file())
    assert roots_key.encode() not in held and b"sk-the-owners" not in held
    assert list(place.file("/root/errands").iterdir()) == []
    [installed] = place.file("/opt/automaton/venv/lib").glob("*/site-packages/automaton")
    own = Path(automaton.__file__).parent
    for file in own.rglob("*.py"):
        assert (installed / file.relative_to(own)).read_bytes() == file.read_bytes()

    assert len(place.agents()) == 1
    owner.do("stop")
    wait_until(lambda: not place.agents())

    assert (conway.cents[bo], conway.chain.balance(bo)) == (498, 3)
    owner.do("retire", "--to", OWNER, "--yes")
    assert list(conway.machines) == [shell] and shell in owner.do("status")
    assert (conway.cents[bo], conway.chain.balance(bo)) == (0, 0)
    owner.do("conway", "withdraw", "--to", OWNER, "--yes")
    assert conway.chain.balance(OWNER) == Decimal(100 - 25 - 5)
    assert conway.cents[OWNER] == 2500 + 500 - 500 - 800 - conway.calls["chat"]
    owner.do("audit", "--verify")
