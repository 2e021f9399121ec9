"""Children as pods, made by a root that has only the chart's service account."""

import json
import time
from decimal import Decimal

import pytest

from automaton.core.clock import Clock
from tests.peers.kubernetes import PATIENCE
from tests.support.family import speaker
from tests.support.owner import wait_until
from tests.support.practice import RunningNetwork
from tests.support.provider import call, say

pytestmark = pytest.mark.peer
OWNER = "0x" + "0a" * 20
RUNNING, STOPPED = "The agent is running.", "The agent is stopped. Idling."


@pytest.fixture
def scripts(provider):
    """What each agent's model answers next. Ada wants a child at her first wake."""
    by_name = {"ada": [call("spawn_child", name="Bo", genesis="Be Bo.", amount_usd="5")]}
    provider.otherwise = lambda request: (by_name.get(speaker(request)) or [say("Done.")]).pop(0)
    return by_name


def await_child(space, status):
    def found():
        time.sleep(2)  # Each look starts a process in every pod.
        return next((c for c in space.json("ada", "children") if c["status"] == status), None)

    return wait_until(found, PATIENCE)


def test_a_child_goes_through_its_whole_lifecycle(space, provider, scripts, owner, closing):
    chain = closing(RunningNetwork(Clock(), instant=True))
    space.install(
        "ada",
        agent={"network": "practice", "budget": "20", "encrypt": True},
        settings={"chain": {"rpc_url": chain.rpc_url, "facilitator_url": chain.facilitator_url}},
        secrets={"OPENAI_API_KEY": "sk-throwaway", "AUTOMATON_PASSPHRASE": "throwaway"},
        children={"enabled": True},
    )
    space.await_log("ada", RUNNING)
    [request] = wait_until(lambda: space.json("ada", "approvals"), PATIENCE)
    assert space.names("statefulsets") == ["ada"]

    space.do("ada", "approve", request["id"])
    born = await_child(space, "healthy")
    bo = born["id"]
    wait_until(lambda: "Bo" in map(speaker, provider.requests), PATIENCE)
    assert {each["authorization"] for each in provider.headers} == {"Bearer sk-throwaway"}
    pod = space.get("pod", f"{bo}-0")
    assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    assert "sk-throwaway" not in space.kubectl("get", "configmaps,statefulsets", "-o", "json")
    key = space.kubectl("exec", f"{bo}-0", "--", "cat", "/data/home/private/keys/practice.json")
    assert "crypto" in json.loads(key)
    seen = owner.json("fleet", "status", "--namespace", space.name)
    assert [each["name"] for each in seen["agents"]] == ["ada", "Bo"]
    total = seen["totals"]["real"]
    assert abs(Decimal(total["balance"]) - Decimal(total["profit"]) - 20) < Decimal("0.01")

    space.do("ada", "pause")
    assert space.json(bo, "status")["control"] == "paused"
    space.do("ada", "resume")
    assert space.json(bo, "status")["control"] == "active"

    space.node.full = True
    space.reschedule(bo)
    stopping = space.attempt("ada", "stop")
    assert stopping.returncode == 1 and "Bo, on the host kubernetes" in stopping.stderr
    space.node.full = False
    assert RUNNING not in space.await_log(bo, STOPPED).log
    space.do("ada", "resume")
    space.await_log(bo, RUNNING)
    await_child(space, "healthy")

    chain.faucet(born["address"], "7")
    space.node.full = True
    space.reschedule(bo)
    assert space.attempt("ada", "retire", "--to", OWNER, "--yes").returncode == 1
    assert f"data-{bo}-0" in space.names("pvc")
    space.node.full = False
    assert RUNNING not in space.await_log(bo, "The agent is retired. Idling.").log
    space.do("ada", "retire", "--to", OWNER, "--yes")

    assert (chain.balance(OWNER), chain.balance(born["address"])) == (7, 0)
    wait_until(lambda: bo not in space.kubectl("get", "sts,pods,pvc,configmaps"), PATIENCE)
    stages = [step["stage"] for step in space.json("ada", "children", "history", "Bo")]
    assert stages[:7] == [
        *("requested", "sandbox_created", "runtime_ready", "wallet_verified"),
        *("funded", "starting", "healthy"),
    ]
    assert stages[-2:] == ["stopped", "cleaned_up"]
    assert space.await_log("ada", "The agent is retired. Idling.").starts == 1


def test_a_birth_beyond_the_quota_is_rolled_back(space, scripts):
    space.install(
        "ada",
        agent={"budget": "20"},
        settings={"lineage.require_approval": False},
        children={"enabled": True, "quota": {"count/statefulsets.apps": "1"}},
    )
    space.await_log("ada", RUNNING)

    await_child(space, "cleaned_up")

    assert "exceeded quota" in space.do("ada", "notices")
    assert space.names("statefulsets") == space.names("configmaps") == ["ada"]
    assert Decimal(space.json("ada", "status")["balance"]) > 19
