"""The Helm chart and `fleet`, on a real control plane with a stand-in for the node."""

import json
import re

import pytest
import yaml

from tests.peers.cluster import CHART
from tests.peers.kubernetes import PATIENCE
from tests.support.owner import wait_until
from tests.support.provider import call, say

pytestmark = pytest.mark.peer
RUNNING, STOPPED = "The agent is running.", "The agent is stopped. Idling."
NAMES = ("ada", "bob")
TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def test_an_agent_is_created_once_and_a_stop_outlasts_its_pod(space, provider):
    genesis = 'Sell "poems" --cheap: $(POD_IP) {{ .Values }}\nfor ½ a cent.'
    values = {
        "agent": {"genesis": genesis, "budget": 3},
        "secrets": {"OPENAI_API_KEY": "sk-throwaway"},
    }
    space.install("ada", "--wait", settings={"pace.max_daily": 0.5}, **values)

    born = space.json("ada", "status")
    assert born["process_running"] and born["name"] == "ada"
    wait_until(lambda: provider.requests, PATIENCE)
    assert provider.headers[0]["authorization"] == "Bearer sk-throwaway"
    settings = space.json("ada", "config", "list")
    assert (settings["genesis"], settings["pace.max_daily"]) == (genesis, "0.500000")
    [pod] = space.get("pods")["items"]
    assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    assert space.get("pvc", "data-ada-0")["spec"]["accessModes"] == ["ReadWriteOncePod"]
    assert (
        space.get("service", "ada")["spec"]["selector"].items() < pod["metadata"]["labels"].items()
    )
    assert (space.names("networkpolicies"), space.names("roles")) == (["ada"], [])

    space.do("ada", "stop")
    first = space.await_log("ada", STOPPED)
    space.install("ada", settings={"pace": {"max_turns": 7}}, **values)
    space.await_replacement("ada", first)
    second = space.await_log("ada", STOPPED)
    assert second.passes("readinessProbe") and second.passes("livenessProbe")
    assert not space.json("ada", "status")["process_running"]

    space.do("ada", "resume")
    space.await_log("ada", RUNNING)
    settings = space.json("ada", "config", "list")
    assert (settings["pace.max_daily"], settings["pace.max_turns"]) == ("2.000000", 7)
    assert space.json("ada", "status")["address"] == born["address"]
    assert space.json("ada", "report")["deposits"] == "3.000000"
    assert (first.starts, second.starts) == (1, 1)

    space.cluster.do("helm", "uninstall", "ada", "-n", space.name)
    wait_until(lambda: not space.names("pods"), PATIENCE)
    space.install("ada", **values)
    space.await_log("ada", RUNNING)
    assert space.json("ada", "status")["address"] == born["address"]


def test_an_agent_moves_in_from_its_backup(space, ada, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", "throwaway")
    ada.do("backup", tmp_path / "ada.age")
    space.install("ada", agent={"create": False}, secrets={"AUTOMATON_PASSPHRASE": "throwaway"})
    assert not space.await_log("ada", "Waiting for an agent").passes("readinessProbe")

    space.kubectl("cp", tmp_path / "ada.age", "ada-0:/tmp/ada.age")
    space.do("ada", "restore", "/tmp/ada.age")

    space.await_log("ada", RUNNING)
    moved = space.json("ada", "status")
    assert (moved["address"], moved["control"]) == (ada.status["address"], "paused")


def test_the_shell_works_in_the_pod_and_sees_no_token_or_key(space, provider):
    space.install("ada", children={"enabled": True}, secrets={"OPENAI_API_KEY": "sk-throwaway"})
    space.await_log("ada", RUNNING)
    token = space.kubectl("exec", "ada-0", "--", "cat", TOKEN)
    look = (
        f"id -u; env; cat {TOKEN} /proc/*/root{TOKEN} /proc/*/environ /etc/automaton/plan.json "
        "/data/home/private/secrets.json 2>/dev/null; echo looked"
    )
    wait_until(lambda: provider.requests, PATIENCE)
    provider.script = [call("exec", command=look), call("read_file", path=TOKEN), say("Done.")]

    space.do("ada", "say", "Look around.", "--wait")

    from_shell, from_tool = provider.results()
    assert "10001" in from_shell and "looked" in from_shell and from_tool.startswith("Error")
    for secret in (token[-40:], "sk-throwaway", "KUBERNETES_SERVICE", "sandbox.memory_mb"):
        assert secret not in json.dumps(provider.requests)


def test_a_stop_of_the_namespace_reaches_a_pod_that_is_pending(space, owner, provider):
    space.install("ada")
    space.await_log("ada", RUNNING)
    wait_until(lambda: provider.requests, PATIENCE)
    space.node.full = True
    space.install("bob", agent={"genesis": "Count sheep."})
    wait_until(lambda: "bob-0" in space.names("pods"), PATIENCE)
    where = ("--namespace", space.name)

    seen = owner.attempt("fleet", "status", *where, "--json")
    [ada], [bob] = (json.loads(seen.out)[key] for key in ("agents", "unreached"))
    assert (seen.status, ada["place"], bob["place"]) == (1, *(f"{space.name}/{n}" for n in NAMES))
    assert float(ada["profit"]) < 0 < float(ada["balance"]) < 5 and "not running" in bob["reason"]

    stopped = owner.attempt("fleet", "stop", *where)
    assert (stopped.status, stopped.out) == (1, "The stop reached 1 agent.\n")
    assert f"Not reached: {space.name}/bob." in stopped.err and "An order waits" in stopped.err
    assert not space.json("ada", "status")["process_running"]

    space.install("bob", agent={"genesis": "Count sheep."}, settings={"log_level": "debug"})
    space.node.full = False
    space.await_log("bob", STOPPED)
    assert "Count sheep." not in json.dumps(provider.requests)

    assert owner.do("fleet", "resume", *where, "--yes") == "The resume reached 2 agents.\n"
    wait_until(lambda: "Count sheep." in json.dumps(provider.requests), PATIENCE)
    space.reschedule("bob")
    space.await_log("bob", RUNNING)
    owner.do("fleet", "pause", *where)
    agents = owner.json("fleet", "status", *where)["agents"]
    assert [(each["name"], each["control"]) for each in agents] == [(n, "paused") for n in NAMES]


def test_a_second_replica_makes_no_second_agent(space, provider):
    space.install("ada")
    space.await_log("ada", RUNNING)
    space.kubectl("scale", "statefulset", "ada", "--replicas=2")

    extra = wait_until(lambda: space.node.containers.get("ada-1"), PATIENCE)
    wait_until(lambda: "An agent is one pod" in extra.log, PATIENCE)

    assert len(list(space.node.folder.glob("claims/*/home"))) == 1
    assert not extra.passes("readinessProbe")


def test_the_role_allows_what_children_need_and_no_more(space):
    def rights(account, namespace=space.name):
        user = f"system:serviceaccount:{space.name}:{account}"
        rules = space.cluster.api.post(
            "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
            json={"spec": {"namespace": namespace}},
            headers={"impersonate-user": user},
        ).json()["status"]["resourceRules"]
        return {(what, verb) for r in rules for what in r["resources"] for verb in r["verbs"]}

    space.node.full = True
    space.install("ada", children={"enabled": True})

    anyones = rights("nobody")
    assert rights("ada") - anyones == {
        *(("statefulsets", verb) for verb in ("create", "delete")),
        *(("configmaps", verb) for verb in ("create", "patch", "delete")),
        *(("pods/exec", verb) for verb in ("get", "create")),
        ("persistentvolumeclaims", "delete"),
    }
    assert rights("ada", "default") == rights("default") == anyones


def test_with_a_seccomp_profile_the_pod_meets_the_restricted_standard(space):
    space.node.full = True
    space.demand("restricted")

    space.install("ada", seccompProfile={"type": "Localhost", "localhostProfile": "automaton.json"})

    assert wait_until(lambda: space.names("pods"), PATIENCE) == ["ada-0"]


def test_what_cannot_be_reached_is_named_and_local_homes_stop_anyway(space, ada, monkeypatch):
    def failure(*where):
        ran = ada.attempt("fleet", "stop", ada.home, "--namespace", *where)
        assert (ran.status, ran.out) == (1, "The stop reached 1 agent.\n")
        return ran.err

    assert "It holds no agent" in failure(space.name)
    assert "Context 'other' not found" in failure(space.name, "--context", "other")
    token = space.kubectl("create", "token", "default").strip()
    monkeypatch.setenv("KUBECONFIG", str(space.cluster.kubeconfig_for(space.name, token)))
    assert 'cannot list resource "statefulsets"' in failure(space.name)
    assert ada.status["control"] == "stopped"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("agent.genesis=Work.", "Set image.repository"),
        ("image.repository=x", "Set agent.genesis"),
        ("image.repository=x,agent.genesis=Work.,agent.bugdet=1", "bugdet"),
        ("image.repository=x,agent.genesis=Work.,storage.accessMode=ReadWriteMany", "accessMode"),
        ("image.repository=x,agent.genesis=Work.,secrets.A=b,existingSecret=c", "not both"),
    ],
)
def test_bad_values_are_named(cluster, values, message):
    ran = cluster.attempt("helm", "template", "ada", CHART, "--set", values)

    assert ran.returncode and message in ran.stderr


def test_names_that_yaml_would_read_as_numbers_or_truths_stay_names(cluster):
    values = "image.repository=x,agent.genesis=Work.,children.enabled=true"
    ran = cluster.attempt("helm", "template", "no", CHART, "-n", "1001", "--set", values)

    parts = list(yaml.safe_load_all(ran.stdout))
    [plan] = (part["data"] for part in parts if part["kind"] == "ConfigMap")
    parts += json.loads(plan["child.json"])
    assert {part["metadata"]["namespace"] for part in parts} == {"1001"}
    assert not re.search(r"[ {](no|1001)[,}]?$", ran.stdout, re.MULTILINE)
