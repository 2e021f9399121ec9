"""`fleet` over homes on this machine. Namespaces are in peers/test_chart.py."""

import json
import subprocess
import sys
from decimal import Decimal

import pytest

from automaton.core.serving import free_port
from tests.support.family import Family
from tests.support.owner import Owner

SOMEONE = "0x" + "11" * 20
CLUSTER = """
current-context: c
clusters: [{name: c, cluster: {server: "http://127.0.0.1:PORT"}}]
users: [{name: u, user: {token: throwaway}}]
contexts: [{name: c, context: {cluster: c, user: u}}]
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "agents"


@pytest.fixture
def agents(folder, owner, closing):
    """Ada and Bob, on the same clock as `owner`, whose own home stays empty."""
    pair = [closing(Owner(folder / name, owner.provider, owner.clock)) for name in ("ada", "bob")]
    pair[0].init(budget="3").settle()
    pair[1].init("--name", "Bob", budget="7")
    (folder / "notes").mkdir()
    return pair


def test_one_view_has_each_agents_own_figures_and_keeps_play_money_apart(
    owner, folder, agents, practice, closing
):
    trader = closing(Owner(folder / "cy", owner.provider, owner.clock)).join(practice, "50")
    trader.use("transfer_usdc", to_address=SOMEONE, amount_usd="1")
    agents[1].do("pause")

    seen = owner.json("fleet", "status", folder, agents[0].home)

    assert len(seen["agents"]) == 3 and not seen["unreached"]
    for row, agent in zip(seen["agents"], (*agents, trader), strict=True):
        own = agent.json("report") | agent.status
        own |= {"place": str(agent.home), "pending_approvals": len(agent.json("approvals"))}
        own["is_child"] = False
        assert row == {key: own[key] for key in row}
    # Its wallet is play money, but its balance and profit are those of a real allowance.
    real = seen["totals"]["real"]
    assert Decimal(real["balance"]) == agents[0].balance + agents[1].balance + trader.balance
    assert (real["agents"], real["pending_approvals"]) == (3, 1)
    trader.set(models__base_url=practice.gateway_url, models__payment="x402")
    lines = [" ".join(line.split()) for line in owner.do("fleet", "status", folder).splitlines()]
    assert lines[2].startswith("Bob setup (paused) $7.00 ")
    assert lines[4].startswith("Total 2 agents $9.99") and lines[5].startswith("Total, play 1 ")


def test_a_family_is_listed_whole_and_its_money_is_counted_once(ada, monkeypatch, closing):
    family = closing(Family(ada, monkeypatch))
    ada.set(lineage__require_approval="false", treasury__minimum_reserve="0")
    family.spawn("Bo", "1")
    family.settle()
    family["Bo"].set(lineage__require_approval="true")
    family.spawn("Cy", "0.1", by="Bo")
    family.settle()

    seen = ada.json("fleet", "status", ada.home, family["Bo"].home)

    assert [(a["name"], a["is_child"]) for a in seen["agents"]] == [("Ada", False), ("Bo", True)]
    total = seen["totals"]["real"]
    assert Decimal(total["balance"]) - Decimal(total["profit"]) == 5
    assert total["pending_approvals"] == len(ada.json("approvals")) == 1


def test_all_are_paused_stopped_and_resumed_but_the_retired_stay_so(owner, folder, agents):
    def controls():
        return [agent.status["control"] for agent in agents]

    assert owner.do("fleet", "pause", folder) == "The pause reached 2 agents.\n"
    assert controls() == ["paused", "paused"]
    assert owner.json("fleet", "stop", folder)["reached"] == [str(each.home) for each in agents]
    assert "stopped" in agents[0].do("audit")
    agents[1].do("retire", "--yes")

    assert "--yes" in owner.attempt("fleet", "resume", folder).err
    assert controls() == ["stopped", "retired"]
    owner.do("fleet", "resume", folder, "--yes")
    assert controls() == ["active", "retired"]


def test_what_is_not_reached_is_named_and_the_rest_is_served(owner, folder, agents):
    (agents[0].home / "automaton.toml").write_text("not toml")
    typo = folder.with_name("agnets")

    seen = owner.attempt("fleet", "status", typo, folder, "--json")
    stopped = owner.attempt("fleet", "stop", typo, folder)

    assert [each["name"] for each in json.loads(seen.out)["agents"]] == ["Bob"]
    assert seen.status == 1 and f"Not reached: {agents[0].home}. Mend" in seen.err
    assert seen.err.startswith(f"Not reached: {typo}.") and seen.err.count("\nNot reached: ") == 1
    assert (stopped.status, stopped.out) == (1, "The stop reached 2 agents.\n")
    assert stopped.err.startswith(f"Not reached: {typo}. There is no agent") and not typo.exists()


@pytest.mark.parametrize("namespace", ["", "Agents", "a/pods"])
def test_a_mistyped_namespace_stops_nothing(owner, namespace):
    ran = owner.init().attempt("fleet", "stop", "--namespace", namespace)

    assert (ran.status, owner.status["control"]) == (2, "active") and "no namespace" in ran.err


@pytest.mark.parametrize(
    ("config", "reason"),
    [("", "cannot be used"), ("a: [", "cannot be used"), (CLUSTER, "No answer from Kubernetes")],
    ids=["empty", "damaged", "down"],
)
def test_a_cluster_that_cannot_be_asked_is_named(owner, tmp_path, monkeypatch, config, reason):
    port = str(free_port())
    (tmp_path / "config").write_text(config.replace("PORT", port))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)

    ran = owner.attempt("fleet", "pause", "--namespace", "agents")

    assert ran.status == 1 and ran.err.startswith("Not reached: namespace agents.")
    assert reason in ran.err


@pytest.mark.parametrize("word", ["status", "pause", "stop", "resume"])
def test_a_context_needs_a_namespace(owner, word):
    ran = owner.attempt("fleet", word, "--context", "staging")

    assert (ran.status, ran.err) == (2, "--context needs --namespace.\n")


def test_local_homes_need_no_kubernetes_library(agents):
    without = (
        "import sys; sys.modules['lightkube'] = None; from automaton import __main__ as m; m.main()"
    )
    words = ["fleet", "stop", "--namespace", "agents", agents[0].home]

    ran = subprocess.run([sys.executable, "-c", without, *words], capture_output=True, text=True)

    assert (ran.returncode, ran.stdout) == (1, "The stop reached 1 agent.\n")
    assert "Not reached: namespace agents. Kubernetes needs an extra" in ran.stderr


def test_outside_the_chart_no_child_goes_to_kubernetes(ada):
    ada.set(
        lineage__host="kubernetes", lineage__require_approval="false", treasury__minimum_reserve="0"
    )

    ada.use("spawn_child", name="Bo", genesis="Be Bo.", amount_usd="1")
    ada.live(180, step=60)

    assert [child["status"] for child in ada.json("children")] == ["cleaned_up"]
    assert "children.enabled" in ada.notices("fault")[0]


@pytest.mark.parametrize("claimed", ["ada", 'a", "hostPID": "0123abcd'])
def test_a_letter_cannot_name_what_a_host_creates_or_deletes(owner, monkeypatch, closing, claimed):
    """As a pod's name, the root's own would cost it its volume when the birth is rolled back."""
    family = closing(Family(owner.init(budget="50"), monkeypatch))
    owner.set(lineage__host="kubernetes", lineage__require_approval="false")
    monkeypatch.setattr("automaton.features.children.spawn.new_id", lambda _: claimed)

    family.spawn("Bo")

    assert owner.json("children") == []
