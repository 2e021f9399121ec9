"""Alerts, metrics and log lines."""

import json
import logging
import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from automaton.commands.live_view import LogFormatter
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.home import Home
from automaton.core.serving import free_port
from automaton.core.settings_file import setting_fields
from tests.support.market import HTTP
from tests.support.owner import wait_until
from tests.support.provider import Answer, call, say

KEY = "sk-live-0123456789abcdefghij"


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_a_short_runway_is_told_once_and_again_after_it_was_mended(ada):
    ada.set(upkeep_per_day="1")
    ada.settle()
    assert ada.notices("alert") == []
    ada.set(alerts__runway_days=6)
    ada.live(3 * MINUTE, MINUTE)
    [told] = ada.notices("alert")
    assert "5 days" in told and "automaton fund" in told and told in ada.do("status")
    ada.do("fund", "5")
    ada.settle()
    assert ada.status["notices"] == []
    ada.live(5 * DAY, 5 * DAY)
    assert len(ada.notices("alert")) == 2
    ada.set(alerts__runway_days=0)
    ada.settle()
    assert ada.status["notices"] == []


@pytest.mark.parametrize(
    ("kind", "mishap", "words"),
    [
        ("errors", ("read_file", {"path": "absent"}), "3 tool calls failed"),
        ("denials", ("read_file", {"nonsense": 1}), "3 tool calls were denied"),
    ],
)
def test_many_errors_or_denials_in_an_hour_raise_one_alert(ada, kind, mishap, words):
    ada.set(alerts__errors_per_hour=3, alerts__denials_per_hour=3)
    ada.have_it(Answer(calls=[mishap] * 2))
    assert ada.notices("alert") == []
    for _ in range(2):
        ada.have_it(Answer(calls=[mishap]))
    [told] = ada.notices("alert")
    assert words in told and samples(ada.do("metrics"))[f"automaton_recent_{kind}",] == 4
    ada.live(2 * HOUR, HOUR)
    assert ada.status["notices"] == []


def test_metrics_equal_the_books(ada):
    ada.set(name='A "b" \\ c')
    found, report = samples(ada.do("metrics")), ada.json("report")
    assert found["automaton_info", 'A "b" \\ c', "none"] == 1
    assert found["automaton_balance_dollars",] == float(ada.balance)
    assert found["automaton_expenses_dollars_total", "inference"] == float(report["expenses"]) > 0
    assert found["automaton_runway_seconds",] == report["runway_days"] * DAY
    assert (found["automaton_tier", "normal"], found["automaton_tier", "high"]) == (1, 0)
    assert (found["automaton_turns_total",], found["automaton_running",]) == (1, 0)
    ada.set(upkeep_per_day="0")
    ada.clock.advance(8 * DAY)
    assert samples(ada.do("metrics"))["automaton_runway_seconds",] == math.inf


@pytest.mark.peer
def test_a_running_agent_serves_metrics_and_logs_json_without_secrets(ada, provider):
    port = free_port()
    ada.do("key", "OPENAI_API_KEY", stdin=KEY)
    ada.set(log_format="json", shop__port=port, metrics__port=port)
    provider.script = [call("check_credits"), say(f"{'x' * 185} {KEY}\nhttp://me:pw@127.0.0.1\x9b")]
    ada.do("say", "Go.")
    process = ada.start("run")
    wait_until(lambda: len(ada.notices("message")) == 2)
    assert "is the shop's" in ada.notices("fault")[0]

    ada.set(log_level="error", shop__port=free_port())
    wait_until(lambda: not ada.status["notices"])
    url = f"http://127.0.0.1:{port}/metrics"
    assert ada.do("say", "Again.", "--wait")
    found = samples(HTTP.get(url).text)
    assert (found["automaton_running",], found["automaton_turns_total",]) == (1, 4)
    assert HTTP.get(url, headers={"host": "rebound.test"}).status_code == 400
    ada.do("stop")

    out, _ = process.communicate(timeout=30)
    lines = [json.loads(line) for line in out.splitlines()]
    assert out.isascii() and KEY[:8] not in out and "me:pw" not in out and "[secret]" in out
    turns = [(line["turn"], line["cost"]) for line in lines if line.get("event") == "turn"]
    assert turns == [(2, "0.002450"), (3, "0.002450")]
    assert {(line["level"], line.get("kind") or line.get("tool")) for line in lines} >= {
        ("warning", "fault"),
        ("info", "check_credits"),
    }


# The shop's is advertised.
PRIVATE_URLS = {key for key, _ in setting_fields() if key.endswith("_url")} - {"shop.public_url"}


@pytest.mark.parametrize("key", sorted(PRIVATE_URLS))
def test_a_token_in_any_url_of_the_settings_stays_out_of_the_logs(owner, key):
    token = "0123456789abcdefghij"
    owner.init().do("config", "set", key, f"https://service.test/{token}")
    record = logging.makeLogRecord({"msg": f"no answer from /{token}"})
    assert LogFormatter(Core(Home.at(owner.home))).format(record).endswith("from /[secret]")


def test_the_metrics_come_as_json_too(ada):
    ada.set(upkeep_per_day=0)
    ada.clock.advance(8 * 24 * 3600)
    values = {each["name"]: each["value"] for each in ada.json("metrics")}
    assert values["automaton_balance_dollars"] == ada.status["balance"]
    assert (values["automaton_turns_total"], values["automaton_runway_seconds"]) == (1, None)
