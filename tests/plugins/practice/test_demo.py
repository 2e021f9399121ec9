"""The whole life."""

import json
import subprocess
from decimal import Decimal

import pytest

from tests.support.owner import COMMAND
from tests.support.provider import Answer, call

LIFE = ["high", "normal", "low_compute", "critical", "dead", "normal"]


def test_the_demo_earns_falls_through_every_tier_and_revives(owner):
    shown = owner.do("demo")
    assert " → ".join(LIFE) in " ".join(shown.split())
    for part in (
        "stand-in",
        "setting upkeep_per_day = 0.40",
        "a poet pays $0.20",
        "asks for funds",
    ):
        assert part in shown
    assert "$1.70 (play money)" in shown
    assert not owner.home.exists()


@pytest.mark.peer
def test_a_real_model_needs_a_yes_and_stays_under_the_cap(owner, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_BASE_URL", provider.url)
    demo = ("demo", "--model", "openrouter:openai/gpt-5.2")
    assert "--yes" in owner.attempt(*demo).err
    assert "key in the environment" in owner.attempt(*demo, "--yes").err

    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or")
    service = {"name": "up", "description": "Shouts.", "price_usd": "0.3", "command": "tr a-z A-Z"}
    dear = {"prompt_tokens": 2000, "completion_tokens": 4000, "total_tokens": 6000}
    provider.script = [call("publish_service", **service)]
    provider.otherwise = lambda r: Answer(
        "Hm.", usage=dear | {"completion_tokens": min(4000, r["max_tokens"])}
    )
    ran = subprocess.run([*COMMAND, *demo, "--yes", "--json"], capture_output=True, check=True)
    life = json.loads(ran.stdout)
    assert (life["tiers"], life["revenue"]) == (LIFE, "2.700000")
    assert (
        Decimal("0.20") < Decimal(life["real_cost"]) <= Decimal("0.25") < Decimal(life["expenses"])
    )
    assert provider.results(1)[0].startswith("On sale")
