"""The prompt, the tools' front door, and what a wake remembers."""

import pytest

from automaton.core.clock import HOUR
from tests.support.provider import Answer, call, say


def test_the_nine_layers_come_stable_first(owner, provider):
    owner.init("--message", "Welcome.")
    (owner.home / "self/SOUL.md").write_bytes("\ufeffI like café.\r\n".encode())
    (owner.home / "self/skills/juggling").mkdir(parents=True)
    (owner.home / "self/skills/juggling/SKILL.md").write_text("Throw.")
    owner.settle()
    prompt = provider.text_of()
    layers = (
        *("You pay for your compute or you die", "Your name is Ada", "1. Never harm"),
        *("outranks your survival", "soul\nI like café.\n", "Be useful.", "juggling"),
        *("# How you work", "# Catalogue", "Welcome.", "[balance $5.000"),
    )
    places = [prompt.index(layer) for layer in layers]
    assert places == sorted(places)
    assert len(provider.requests[0]["tools"]) <= 11
    assert owner.use("use_skill", name="juggling") == "Skill juggling\n\nThrow."


def test_a_reply_with_calls_and_no_content_stays_in_the_history(ada, provider):
    ada.have_it(Answer(calls=[("exec", {"command": "echo a"}), ("exec", {"command": "echo b"})]))
    roles = [message["role"] for message in provider.requests[-1]["messages"]]
    assert roles[-4:] == ["user", "assistant", "tool", "tool"]
    assert provider.results() == ["a\n", "b\n"]


def test_only_ten_calls_run_in_a_turn(ada):
    calls = [("write_file", {"path": f"f{n}", "content": ""}) for n in range(12)]
    results = ada.have_it(Answer(calls=calls))
    assert len(list(ada.workspace.iterdir())) == 10
    assert all("Only 10 calls" in result for result in results[10:])
    verdicts = [record["detail"].split()[0] for record in ada.json("audit")[-12:]]
    assert verdicts == ["allow:"] * 10 + ["deny"] * 2


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("exec", '{"command": "ls', "not valid JSON"),
        ("exec", "[1]", "must be a JSON object"),
        ("exec", "", "command: missing"),
        ("exec", '{"cmd": "ls"}', "cmd: unknown name. Usage: exec(command: string"),
        ("exec", '{"command": "ls", "timeout_seconds": -1}', "greater than 0"),
        ("exec", '{"command": "a\\u0000b"}', "no NUL"),
        ("exec", '{"command": "\\ud800"}', "not valid JSON"),
        ("sleep", '{"duration_seconds": NaN}', "duration_seconds"),
        ("sleep", '{"duration_seconds": 1e999}', "duration_seconds"),
        ("sleep", '{"duration_seconds": "soon"}', "valid number"),
        ("exce", "{}", "Did you mean exec"),
        ("use_tool", "{}", "check_credits"),
        ("use_tool", '{"name": "watch", "arguments": {}}', "Usage: watch(name: string"),
        ("use_tool", '{"name": "watch", "arguments": 7}', "must be a JSON object"),
    ],
)
def test_bad_arguments_get_an_error_that_the_model_can_act_on(ada, name, arguments, told):
    [result] = ada.have_it(Answer(calls=[(name, arguments)]))
    assert result.startswith("Error: ")
    assert told in result


def test_a_catalogued_tool_explains_itself_and_works_either_way(ada):
    results = ada.have_it(
        call("use_tool", name="modify_heartbeat"),
        call("use_tool", name="check_credits"),
        call("check_credits"),
    )
    assert results[0].startswith("modify_heartbeat(action: add|update|remove, name: string")
    assert results[1].startswith("Balance $4.99")
    assert results[2].startswith("Balance $4.99")


def test_broken_unicode_from_the_model_does_no_harm(ada):
    ada.have_it(Answer("\ud800", [("exec", {"command": "echo ok", "timeout_seconds": None})]))
    assert ada.json("logs")[-2]["tools"][0]["result"] == "ok\n"


def test_a_fact_is_found_later_and_reaches_the_briefing(ada, provider):
    facts = [("remember_fact", {"category": "c", "key": n, "value": "filler"}) for n in range(8)]
    ada.have_it(
        call("remember_fact", category="shop", key="port", value="The server listens on 8000."),
        call("remember_fact", category="shop", key="port", value="The server listens on 9000."),
        Answer(calls=facts),
    )
    [found] = ada.use("recall_facts", query='"listening" OR (*').splitlines()
    assert found.endswith("] shop/port: The server listens on 9000.")
    ada.do("say", "Where does the server listen?")
    ada.settle()
    assert "] shop/port: The server listens on 9000." in provider.text_of()


def test_a_message_joins_a_wake_that_is_under_way(owner, provider):
    provider.script = [
        lambda _: owner.do("say", "Change of plan.") and call("exec", command="echo 1"),
        say("Understood."),
    ]
    owner.init().settle()
    heard = provider.requests[1]["messages"][-1]["content"]
    assert heard.startswith("# From your owner\nChange of plan.\n")
    assert [turn["cause"] for turn in owner.json("logs")] == ["genesis", "owner", "owner"]


def test_a_timer_wakes_the_agent_with_its_note(ada, provider):
    ada.do("say", "Look at the oven later.")
    provider.script = [
        Answer("Will do.", [("sleep", {"duration_seconds": HOUR, "reason": "oven"})])
    ]
    ada.settle()
    assert ada.notices("message")[-1] == "Will do."
    ada.live(HOUR - 600)
    assert len(provider.requests) == 1
    ada.live(600)
    assert "# Your timer ran out\n> oven" in provider.text_of()


def test_the_agent_can_write_to_its_owner_while_it_works(ada):
    ada.use("message_owner", text="Halfway.")
    assert ada.notices("message")[-2:] == ["Halfway.", "Done."]
