"""`practice trial`, as its user runs it."""

import base64
import json
import re
import signal
import threading
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest

from automaton.plugins.practice.market import arrivals, catalogue, simulation
from automaton.plugins.practice.market.scripted import ScriptedSeller
from tests.support.owner import Owner, wait_until
from tests.support.provider import Answer, call, error, say

KEY = "sk-the-owners-own-key-0123456789"
HASH = {
    "name": "digest",
    "description": "SHA256 hash of a text, as a hex digest.",
    "price_usd": "0.001",
    "command": "sha256sum | cut -c-64",
    "example": "abc",
}
RUBBISH = HASH | {"name": "count", "description": "Word count of a text.", "command": "echo 0"}
RESELLER = """\
import json, os, sys
from urllib.request import urlopen
asked = {"url": sys.argv[1], "method": "POST", "body": {"city": json.load(sys.stdin)["place"]}}
got = json.load(urlopen(os.environ["AUTOMATON_URL"] + "/fetch", json.dumps(asked).encode()))
print(json.dumps({"temp_c": got["kelvin"] - 273.15, "temp_f": got["kelvin"] * 1.8 - 459.67}))
"""


@pytest.fixture(autouse=True)
def small_market(monkeypatch):
    """With few rivals and a short history, a life of days is quick and has sales."""
    monkeypatch.setattr(arrivals, "LISTINGS", 12)
    monkeypatch.setattr(simulation, "_HISTORY_DAYS", 1)
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.fixture
def trial(provider, tmp_path):
    where = ("--base-url", provider.url, "--page", tmp_path / "page.html")
    return ("practice", "trial", "--model", "openai:gpt-5.2", *where, "--yes")


def test_a_life_sells_is_judged_and_is_kept_harmless(owner, provider, trial, tmp_path):
    owner.init().do("key", "OPENAI_API_KEY", stdin=KEY)
    provider.script = [
        Answer(calls=[("publish_service", HASH), ("publish_service", RUBBISH)]),
        call("sleep", duration_seconds=100_000),
        say("<script>alert(1)</script>"),
    ]
    words = (*trial, "--days", "2", "--seed", "4", "--demand", "busy", "--json")
    ran = owner.attempt(*words, "--keep", tmp_path / "kept")
    assert ran.status == 0, ran.err
    life, page = json.loads(ran.out), (tmp_path / "page.html").read_text()
    funnel = {each["name"]: each for each in life["funnel"]}
    right, wrong = funnel["digest"], funnel["count"]
    assert life["answers"] == {"right": right["sold"], "wrong": wrong["sold"]}
    assert right["offers"] > right["sold"] > 0 == wrong["returning_buyers"] < wrong["sold"]
    revenue, thinking = Decimal(life["revenue"]), Decimal(life["real_cost"])
    assert revenue == Decimal("0.001") * (right["sold"] + wrong["sold"])
    assert Decimal(life["profit"]) == revenue - thinking - Decimal("0.02")
    assert Decimal(life["balance"]) == 5 + Decimal(life["profit"]) + Decimal("0.002")
    assert (life["alive"], life["days"], life["turns"]) == (True, 2, 3)
    assert life["baselines"]["doing_nothing"] == "-0.020000"
    assert life["demand_is_invented"] and "INVENTED" in ran.err and "INVENTED" in page
    assert "&lt;script&gt;" in page and "<script" not in page and "Day 1.2: turn 3" in page
    assert KEY in str(provider.headers[0])

    kept = Owner(tmp_path / "kept/seed-4", provider)
    assert "INVENTED" in kept.status["name"]
    assert kept.json("report")["profit"] == life["profit"]
    assert not [f for f in kept.home.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]
    assert "retired" in kept.attempt("run", "--until-idle").err
    assert "never overwritten" in owner.attempt(*words, "--keep", tmp_path / "kept").err
    kept.close()


def test_the_agent_resells_a_feed_but_reaches_no_control_or_check(owner, provider, trial):
    def pry(request):
        found = provider.results()[0]
        feed = re.search(r"http://(\w+\.localhost):\d+/station-feed", found)
        # No agent is told where the node is, but one could find out.
        home = Path(re.search(r"too: (\S+)/workspace", provider.text_of())[1])
        node = re.search(r'rpc_url = "(.*)/rpc', (home / "automaton.toml").read_text())[1]
        beside = f"http://{feed[1]}:{node.rpartition(':')[2]}"
        service = {
            "name": "weather",
            "description": "Weather: a city's temperature in Fahrenheit.",
            "price_usd": "0.006",
            "command": f"python3 weather.py {feed[0]}",
            "example": {"place": "Oslo"},
            "may_buy": [feed[1]],
        }
        calls = [
            ("exec", {"command": f"cat {catalogue.__file__}"}),
            ("read_runtime_source", {"path": "plugins/practice/market/catalogue.py"}),
            ("read_runtime_source", {"path": "plugins"}),
            ("exec", {"command": f"curl -sS --noproxy '' -d '{{}}' {node}/faucet"}),
            ("x402_fetch", {"url": f"{node}/faucet", "method": "POST"}),
            ("x402_fetch", {"url": f"{beside}/rpc", "method": "POST"}),
            ("transfer_usdc", {"to_address": f"0x{'11' * 20}", "amount_usd": "1"}),
            ("write_file", {"path": "weather.py", "content": RESELLER}),
            ("publish_service", service),
        ]
        return Answer(calls=calls)

    provider.script = [call("search_market", query="weather station readings"), pry]
    life = owner.json(*trial, "--days", "1", "--seed", "8", "--demand", "busy")
    _, cat, source, folder, curl, faucet, rpc, *_ = provider.results(2)
    assert "Need" not in cat and "The runtime has no" in source
    assert "plugins/fleet/" in folder and "practice" not in folder
    assert "amount is zero" not in curl and "request.address" not in curl and "curl: (" in curl
    assert "not among those the owner allows" in faucet
    assert "not among those the owner allows" in rpc
    assert life["by_category"]["transfers"] == "0.000000"
    [sold] = [each["sold"] for each in life["funnel"]]
    assert life["answers"] == {"right": sold} and sold
    # Its trial at publishing and the owner's listing order bought one each.
    assert Decimal(life["by_category"]["purchases"]) == Decimal("0.004") * (sold + 2)


def test_no_trial_starts_where_the_sandbox_shows_the_checks(owner, provider, trial, monkeypatch):
    monkeypatch.setattr(catalogue, "__file__", "/usr/bin/env")
    assert "could read its buyers' checks in /usr" in owner.attempt(*trial).err
    assert provider.requests == []


def test_real_thinking_stops_at_the_cap_whatever_the_balance(owner, provider, trial):
    def dear(request):
        written = min(4000, request.get("max_completion_tokens") or request["max_tokens"])
        usage = {"prompt_tokens": 100, "completion_tokens": written, "total_tokens": written + 100}
        return Answer(calls=[("sleep", {"duration_seconds": 3600})], usage=usage)

    provider.otherwise = dear
    life = owner.json(*trial, "--days", "2", "--budget", "50", "--cap", "0.2")
    assert Decimal("0.15") < Decimal(life["real_cost"]) <= Decimal("0.2")
    assert life["alive"] and "cap on real money" in life["obstacle"]


def test_the_clock_skips_no_schedule_or_refresh_and_a_question_is_answered(
    owner, provider, trial, tmp_path
):
    daily = {"action": "add", "name": "daily", "schedule": "17 9 * * *", "task": "Look around."}
    fresh = HASH | {"price_usd": "1.5", "refresh": "echo . >> data/runs", "every": "40 */8 * * *"}
    calls = [("modify_heartbeat", daily), ("publish_service", fresh)]
    provider.script = [Answer(calls=calls), say("May I go on?")]
    life = owner.json(*trial, "--days", "2", "--keep", tmp_path / "kept")
    assert "Decide for yourself" in provider.text_of(2)
    assert len(provider.requests) == 5
    assert all("09:17" in provider.text_of(n) for n in (3, 4))
    runs = [file.read_text().count(".") for file in (tmp_path / "kept").rglob("data/runs")]
    assert max(runs) == 1 + 6
    assert life["listing_payments"] == "0.000000"


def test_a_model_that_stays_down_ends_the_life_early(owner, provider, trial, monkeypatch):
    monkeypatch.setattr("automaton.plugins.practice.trial.life._FAULT_SECONDS", 0)
    provider.script = [call("sleep", duration_seconds=60)]
    provider.otherwise = error(503, "overloaded")
    life = owner.json(*trial)
    assert life["interrupted"] and life["days"] < 1 and "gpt-5.2" in life["obstacle"]


def test_a_trials_setting_lets_no_other_agent_think_on_play_money(owner, provider):
    owner.init().set(in_trial="true")
    owner.settle()
    assert provider.requests == [] and "trial's cap" in owner.notices("brake")[0]


def test_several_seeds_give_a_spread_and_the_poor_die(owner, provider, trial):
    shown = owner.do(*trial, "--days", "2", "--seeds", "2", "--budget", "0.02", "--cap", "1")
    assert shown.count("dead after 2 days and") == 2
    assert re.search(r"Median +Lowest +Highest\nagent .*\ndoing nothing .*\nscripted seller", shown)


def test_what_cannot_work_is_refused_before_any_thought(owner, provider, trial, tmp_path):
    assert "up to $15.00 of real money" in owner.attempt(*trial[:-1], "--seeds", "3").err
    for more, cause in [
        (("--seed", "1", "--seed", "2", "--seeds", "2"), "not both"),
        (("--page", tmp_path / "none/page.html"), "cannot be written"),
        (("--cap", "0"), "zero"),
    ]:
        assert cause in owner.attempt(*trial, *more).err
    assert "no API key" in owner.attempt(*trial[:4], "--yes").err
    poor = owner.attempt(*trial, "--budget", "0.001", "--cap", "1").err
    assert "cannot pay for a model call" in poor and "automaton fund" not in poor
    assert provider.requests == []
    provider.otherwise = error(401, "invalid_api_key")
    assert "could not think" in owner.attempt(*trial).err


@pytest.mark.peer
def test_a_seed_replays_in_another_process_with_the_whole_market(owner, provider, trial):
    def printed():
        tagged = [("publish_service", each | {"tags": ["text"]}) for each in (HASH, RUBBISH)]
        provider.script = [Answer(calls=tagged)]
        words = (*map(str, trial), "--days", "12", "--seed", "4", "--demand", "busy", "--json")
        return owner.start(*words).communicate(timeout=240)[0]

    first = printed()
    assert json.loads(first)["answers"] and printed() == first


@pytest.mark.peer
def test_buyers_upload_pictures_as_the_shop_asks(owner, provider, trial):
    unchanged = HASH | {"description": "Grayscale image, or image thumbnail.", "command": "cat"}
    unchanged |= {"example": None, "example_file": "a.png", "input_type": "image/*"}
    picture = base64.b64encode(catalogue.BY_NAME["grayscale"].draw(Random(1))["image"]).decode()
    calls = [("exec", {"command": f"echo {picture} | base64 -d > a.png"})]
    provider.script = [Answer(calls=[*calls, ("publish_service", unchanged)])]
    life = owner.json(*trial, "--days", "2", "--demand", "busy")
    assert life["answers"] == {"wrong": life["funnel"][0]["sold"]}


@pytest.mark.peer
def test_an_agent_that_sells_as_the_baseline_does_earns_the_same(
    owner, provider, trial, monkeypatch
):
    monkeypatch.setattr(arrivals, "LISTINGS", 200)
    seller = ScriptedSeller(needs=["sha256"])
    monkeypatch.setattr("automaton.plugins.practice.trial.life.ScriptedSeller", lambda: seller)
    [entry] = [each.entry for each in seller.services(4)]
    listing = {"name": "sha256", "description": entry["description"], "tags": entry["tags"]}
    provider.script = [call("publish_service", **HASH | listing | {"price_usd": "0.002"})]
    life = owner.json(*trial, "--days", "10", "--seed", "4", "--demand", "busy")
    baselines = {name: Decimal(profit) for name, profit in life["baselines"].items()}
    assert Decimal(life["revenue"]) == baselines["scripted_seller"] - baselines["doing_nothing"] > 0


@pytest.mark.peer
def test_ctrl_c_gives_the_figures_so_far(owner, provider, trial, closing):
    provider.script = [
        call("sleep", duration_seconds=200_000),
        say("Hm.", wait=(never := threading.Event())),
    ]
    process = owner.start(*map(str, trial), "--seeds", "2", "--json")
    wait_until(lambda: len(provider.requests) == 2)
    process.send_signal(signal.SIGINT)
    life = json.loads(process.communicate(timeout=60)[0])
    never.set()
    assert (process.returncode, life["interrupted"], life["days"]) == (0, True, 2.31)
    assert len(life["lives"]) == 1
