"""Providers by name, defaults that exist, and models that are retired."""

import re
from pathlib import Path

import pytest
from pydantic_ai.providers import _model_deprecations

from automaton.core.clock import DAY
from automaton.core.settings import Models
from automaton.models.selection import PROVIDERS
from tests.support.provider import call, error
from tests.support.thinking import costs, point_at

ROOT = Path(__file__).parents[2]
RETIRED = {
    name
    for table, names in vars(_model_deprecations).items()
    if table.endswith("_MODEL_DEPRECATIONS")
    for name in names
}


def retired_in(text):
    names = {name.rstrip(".-") for name in re.findall(r"[\w.-]+", text)}
    # The oldest models have plain words for names, such as `ada`.
    return {name for name in names & RETIRED if re.search(r"\d", name)}


@pytest.fixture
def openai(provider, monkeypatch):
    point_at(provider, monkeypatch, "openai")
    provider.unknown_models = set(RETIRED)
    return provider


def test_no_default_and_no_example_names_a_retired_model():
    assert retired_in("Use `openai:gpt-5-mini`.") == {"gpt-5-mini"}
    sources = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    sources += [path for part in ("cli", "demo") for path in ROOT.glob(f"src/*/{part}/*.py")]
    texts = {str(path.relative_to(ROOT)): path.read_text() for path in sources}
    texts["defaults"] = f"{Models()} {PROVIDERS}"
    assert {where: found for where, text in texts.items() if (found := retired_in(text))} == {}


def model_checks(owner):
    report = owner.attempt("doctor", "--json")
    checks = re.findall(r"\{[^{}]*\}", report.out)
    return report.status, [check for check in checks if "openai:" in check]


def test_doctor_passes_for_the_readmes_agent(owner, openai):
    [model] = set(re.findall(r"--model (openai:\S+)", (ROOT / "README.md").read_text()))
    status, checks = model_checks(owner.init(model=model, direct=True))
    assert (status, ["answered, for" in check for check in checks]) == (0, [True, True])


@pytest.mark.parametrize(("budget", "retired"), [("0.3", "gpt-5-mini"), ("0.09", "gpt-4.1-nano")])
def test_a_home_with_the_former_defaults_goes_on_working(owner, openai, budget, retired):
    former = ("--cheap-model", "openai:gpt-5-mini", "--cheapest-model", "openai:gpt-4.1-nano")
    openai.script = [call("exec", command="true")]
    owner.init(*former, budget=budget, direct=True).settle()
    assert openai.models == [retired, "gpt-6-luna", "gpt-6-luna"]
    owner.clock.advance(DAY)
    owner.do("say", "Again.")
    owner.settle()
    assert owner.notices("message") == ["Done.", "Done."]
    [notice] = owner.notices("fault")
    assert "openai:gpt-6-luna, which costs no more, answers in its place" in notice

    status, checks = model_checks(owner)
    assert status == 0
    assert "config set models.critical openai:gpt-6-luna" in checks[-1]


def test_a_retired_model_is_used_for_as_long_as_its_server_knows_it(owner, provider):
    owner.init(model="openai:gpt-5-mini").settle()
    assert (provider.models, owner.notices("fault")) == (["gpt-5-mini"], [])


def test_the_makers_successor_comes_first_if_it_costs_no_more(owner, provider, monkeypatch):
    point_at(provider, monkeypatch, "anthropic")
    provider.unknown_models = RETIRED
    owner.init(model="anthropic:claude-sonnet-4-5", direct=True).settle()
    assert provider.models == ["claude-sonnet-4-5", "claude-sonnet-5-5"]


def test_a_dearer_successor_is_only_proposed(owner, openai):
    owner.init(model="openai:gpt-5-nano", direct=True).settle()
    assert openai.models == ["gpt-5-nano"]
    assert "openai:gpt-6-luna succeeds it, but costs more" in owner.notices("fault")[0]
    status, [check] = model_checks(owner)
    assert status == 1 and "Its successor openai:gpt-6-luna costs more" in check


def test_a_passing_fault_of_the_stand_in_is_waited_out_in_seconds(owner, openai):
    openai.script = [error(500, "server_error")]
    owner.init(model="openai:gpt-5-mini", direct=True).live(10, step=5)
    assert owner.notices("message") == ["Done."]


@pytest.mark.parametrize("name", sorted(PROVIDERS))
def test_each_provider_is_called_by_name_with_its_own_key(owner, provider, monkeypatch, name):
    point_at(provider, monkeypatch, name)
    provider.script = [call("exec", command="touch made")]
    owner.init(model=f"{name}:maker/some-model", direct=True)
    owner.do("config", "set", f"models.prices.{name}:maker/some-model", "input=1,output=2")
    owner.settle()
    assert (owner.workspace / "made").exists() and costs(owner) == ["0.001100"] * 2
    headers = provider.headers[0]
    assert (headers["x-api-key"] or headers["authorization"]).endswith("sk-test")


def test_gemini_has_a_list_price_an_effort_and_a_cheaper_sibling(owner, provider, monkeypatch):
    point_at(provider, monkeypatch, "google")
    owner.init(model="google:gemini-3.5-flash", direct=True).settle()
    assert (costs(owner), provider.requests[0]["reasoning_effort"]) == (["0.001950"], "medium")
    assert owner.json("config", "get", "models.critical") == "google:gemini-3.1-flash-lite"
