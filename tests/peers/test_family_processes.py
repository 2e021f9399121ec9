"""A family as real processes on the practice network."""

import os
import signal
import stat
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from automaton.core.clock import Clock
from tests.support.family import speaker
from tests.support.owner import Owner, wait_until
from tests.support.provider import call, say
from tests.support.registry import find_buy_and_rate, sell_and_register

pytestmark = pytest.mark.peer
OWNER = "0x" + "0a" * 20


def processes_in(folder):
    """Every process whose command line names something in the folder."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "status"])
        if any(str(folder) in word for word in process.info["cmdline"] or [])
        and process.info["status"] != psutil.STATUS_ZOMBIE
        and process.pid != os.getpid()
    ]


@pytest.fixture
def scripts(provider):
    """What each agent's model answers next, by the agent's name."""
    by_name = {}

    def answer(request):
        step = (by_name.get(speaker(request)) or [say("Done.")]).pop(0)
        return step(request) if callable(step) else step

    provider.otherwise = answer
    return by_name


@pytest.fixture
def ada(owner, practice, tmp_path, scripts):
    owner.clock = Clock()
    yield owner.join(practice, "100", budget="50")
    for process in processes_in(tmp_path):
        process.kill()


def child(root, name):
    return next((each for each in root.json("children") if each["name"] == name), {})


def as_owner_of(root, name, closing):
    return closing(Owner(Path(child(root, name)["home"]), root.provider, Clock()))


def test_a_child_sells_is_found_and_rated_and_all_money_returns_to_the_owner(
    ada, practice, scripts, tmp_path, closing
):
    buyer = closing(Owner(tmp_path / "buyer", ada.provider, Clock())).join(practice, "20")
    buyer.set(name="Cleo")
    scripts["Ada"] = [call("spawn_child", name="Bo", genesis="Sell shouts.", amount_usd="5")]
    scripts["Bo"] = sell_and_register()
    root = ada.start("run", stdout=closing((tmp_path / "printed").open("w")))
    ada.do("say", "Have a child.")
    [request] = wait_until(lambda: ada.json("approvals"))
    ada.do("approve", request["id"])
    wait_until(lambda: child(ada, "Bo").get("status") == "healthy")
    bo = as_owner_of(ada, "Bo", closing)
    wait_until(lambda: bo.status["turns"] == 3)
    scripts["Ada"] = [call("fund_child", name="Bo", amount_usd="3", purse="usdc")]
    ada.do("say", "Give it some USDC too.", "--wait")
    assert practice.balance(bo.status["address"]) == 3

    scripts["Cleo"] = find_buy_and_rate()
    buyer.do("say", "Have something shouted.")
    assert buyer.run_until_idle().status == 0
    results = [tool["result"] for turn in buyer.json("logs") for tool in turn["tools"]]
    assert "HELLO" in results[1] and not results[2].startswith("Error")
    assert bo.json("identity")["reputation"]["ratings"] == 1
    wait_until(lambda: bo.json("report")["revenue"] == "0.250000", seconds=90)
    wait_until(lambda: "A deposit of $3.00" in (tmp_path / "printed").read_text(), seconds=150)

    ada.do("retire", "--to", OWNER, "--yes")
    assert root.wait(20) == 0
    # What a child tells its owner is printed once, and none of its own log.
    printed = (tmp_path / "printed").read_text()
    assert printed.count("From the child Bo: A deposit of $3.00") == 1
    assert "was critical" not in printed
    wait_until(lambda: processes_in(tmp_path) == [])
    assert practice.balance(OWNER) == Decimal("100.25")
    assert [practice.balance(each.status["address"]) for each in (ada, bo)] == [0, 0]
    assert (ada.balance, bo.balance, child(ada, "Bo")["status"]) == (0, 0, "cleaned_up")


@pytest.mark.parametrize("payment", ["allowance", "x402"])
def test_kill_9_at_each_step_leaves_no_orphan_and_loses_no_money(
    ada, practice, tmp_path, closing, payment
):
    graves = tmp_path / "graves"
    graves.mkdir()

    def through_crashes(*words, until):
        command = [sys.executable, Path(__file__).with_name("crashing_run.py"), graves, *words]
        for _ in range(40):
            ran = subprocess.run([*command, "--home", ada.home], capture_output=True, timeout=120)
            assert ran.returncode in (0, -signal.SIGKILL), ran.stderr
            # Whatever runs is known to the root, and nothing runs twice for long.
            wait_until(lambda: len(processes_in(ada.home / "private" / "family")) <= 1)
            if ran.returncode == 0 and until():
                return
        pytest.fail("It never got there.")

    ada.set(models__payment=payment)
    ada.use("spawn_child", name="Bo", genesis="Be Bo.", amount_usd="5")
    ada.restart()
    ada.do("approve", 1)
    through_crashes("run", "--until-idle", until=lambda: child(ada, "Bo")["status"] == "healthy")
    bo = as_owner_of(ada, "Bo", closing)
    wait_until(lambda: bo.status["turns"] == 1)
    assert [each["name"] for each in ada.json("children")] == ["Bo"]
    assert bo.json("report")["deposits"] == ada.json("report")["sent_to_children"] == "5.000000"

    through_crashes("children", "clean-up", "Bo", "--yes", until=lambda: True)
    ada.settle()
    assert child(ada, "Bo")["status"] == "cleaned_up"
    assert processes_in(tmp_path) == []
    assert practice.balance(ada.address) == ada.wallet == 100
    thought = sum(Decimal(each.json("report")["by_category"]["inference"]) for each in (ada, bo))
    assert Decimal(ada.status["purses"]["assets:allowance"]) + thought == 50
    died_at = {grave.name for grave in graves.iterdir()}
    steps = ("sandbox_created", "runtime_ready", "wallet_verified", "funded", "starting", "stopped")
    assert died_at >= {"add", "found", "move cleaned_up", *(f"move {step}" for step in steps)}
    assert ("confirm withdrawal" in died_at) == (payment == "x402")


def test_a_stop_ends_every_process_although_the_parent_between_hangs(
    ada, scripts, tmp_path, closing
):
    ada.set(lineage__require_approval="false")
    scripts["Bo"] = [call("spawn_child", name="Cy", genesis="Be Cy.", amount_usd="1")]
    scripts["Cy"] = [
        call("exec", command=f"cat {ada.home}/private/keys/* ../private/keys/*; ls ../..")
    ]
    ada.use("spawn_child", name="Bo", genesis="Be Bo.", amount_usd="5")
    # The root's process is not running, and Bo needs none.
    wait_until(lambda: child(ada, "Cy").get("status") == "healthy")
    bo, cy = (as_owner_of(ada, name, closing) for name in ("Bo", "Cy"))
    wait_until(lambda: cy.status["turns"] == 2)
    seen = cy.json("logs")[0]["tools"][0]["result"]
    assert "No such file" in seen or "Permission denied" in seen
    assert "private_key" not in seen and bo.home.name not in seen
    assert len({each.json("config", "get", "shop.port") for each in (ada, bo, cy)}) == 3

    hung = psutil.Process(int((bo.home / "private" / "lock").read_text()))
    hung.suspend()
    ada.do("stop")
    wait_until(lambda: processes_in(tmp_path) == [])
    assert [each["status"] for each in ada.json("children")] == ["stopped"] * 2
    assert cy.run_until_idle().status == 3

    ada.do("resume")
    ada.start("run")
    wait_until(lambda: [each["status"] for each in ada.json("children")] == ["healthy"] * 2)


def test_a_childs_key_is_locked_like_its_roots(owner, practice, tmp_path, monkeypatch, closing):
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", "throwaway")
    owner.clock = Clock()
    owner.init("--network", "practice", "--encrypt", budget="50")
    owner.set(chain__rpc_url=practice.rpc_url, chain__facilitator_url=practice.facilitator_url)
    owner.set(lineage__require_approval="false")
    owner.provider.script = [call("spawn_child", name="Bo", genesis="Be Bo.", amount_usd="5")]
    try:
        assert owner.run_until_idle().status == 0
        wait_until(lambda: child(owner, "Bo")["status"] == "healthy")
        key = Path(child(owner, "Bo")["home"]) / "private" / "keys" / "practice.json"
        assert '"crypto"' in key.read_text() and stat.S_IMODE(key.stat().st_mode) == 0o600
    finally:
        owner.do("stop")
