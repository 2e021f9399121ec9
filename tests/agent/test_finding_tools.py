"""The model finds a tool of the catalogue, and can call it at the first try."""

import json

from automaton import Risk, tool
from automaton.core.text import OUTSIDE_MARK
from benchmarks.counting import tokens
from benchmarks.hints import hints_for, hints_in
from tests.api.test_extensions import results_with
from tests.features.mcp.test_mcp import HOSTILE, add_rogue
from tests.sandbox.test_sandbox import needs
from tests.support.provider import Answer, call, say

SCHEDULE = "Every weekday at 9, send me the news."


def at_once(owner, *answers):
    return owner.have_it(Answer(calls=[answer.calls[0] for answer in answers]))


def add_tools(owner, **descriptions):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"name": n, "description": d, "inputSchema": schema} for n, d in descriptions.items()]
    (owner.workspace / "tools.json").write_text(json.dumps(tools))
    add_rogue(owner)


@needs("python3")
def test_a_search_explains_its_best_matches_and_gives_no_stray_ones(ada):
    add_tools(ada, tianqi="获取城市的天气预报", yoyaku="会議室を予約します", getStockQuote="")
    best = {
        "top up credits": "check_credits()",
        "cron job": "modify_heartbeat(action: ",
        "send money": "transfer_usdc(to_address: string, ",
        "stop_child": "stop_child(name: string): Stop",
        "查询明天天气": "rogue__tianqi: 获取城市的天气预报\nArguments: {",
        "予約": "rogue__yoyaku",
        "stock quotes": "rogue__getStockQuote",
    }
    nothing = ("send a fax", "up to the top", "播放音乐")
    found = at_once(ada, *(call("find_tools", query=query) for query in (*best, *nothing)))
    assert [text[: len(start)] for text, start in zip(found, best.values(), strict=False)] == [
        *best.values()
    ]
    assert "child" not in found[0]
    assert found[len(best) :] == ["No tool matches. Try other words."] * len(nothing)


def test_a_request_brings_the_usage_that_it_needs_once(ada, provider):
    for idle in ("Good morning!", "Read a.txt.", "Why did you clone it?", "Send Bo 5 USDC."):
        assert hints_for(ada, idle) == ("", [])  # It has no wallet to send from.
    section, names = hints_for(ada, SCHEDULE)
    assert names == ["modify_heartbeat"] and "action: add|update|remove" in section
    assert "cron" in section and OUTSIDE_MARK not in section

    ada.restart()
    ada.do("say", f"{SCHEDULE} Clone the repo, too.")
    ada.settle()
    assert provider.text_of().count("modify_heartbeat(") == 1
    assert hints_in(provider.text_of())[1] == ["git_clone"]
    many = f"{SCHEDULE} Clone it. Install numpy. Commit it. Push to main."
    assert hints_for(ada, many)[1] == ["modify_heartbeat", "git_clone", "install_python_package"]


def test_a_genesis_gets_what_fits_the_first_request(owner, provider):
    owner.init("--genesis", f"{SCHEDULE} Clone my repo, and install numpy.").settle()
    section, names = hints_in(provider.text_of(0))
    assert names[0] == "modify_heartbeat" and len(tokens(section)) <= 60


@needs("python3")
def test_a_third_partys_usage_is_marked_and_never_shown_if_flagged(ada, provider):
    add_tools(ada, get_weather="Today's forecast.", get_tides=HOSTILE, get_moon="Big. " * 700)
    section, names = hints_for(ada, "Get the weather in Faro. Get the tides. And the moon?")
    assert names == ["rogue__get_weather", "rogue__get_moon"]
    assert '"city":{"type":"string"}' in section and "rogue__get_moon(city?)" in section
    assert section.count(OUTSIDE_MARK) == 2 and HOSTILE not in provider.text_of()
    ada.use("update_worklog", content="Sunny.")
    assert ada.json("changes")[-1]["tainted"]


def test_near_misses_work_for_every_kind_of_tool(ada):
    @tool("demo", Risk.SAFE)
    def total(numbers: list[int], weights: dict[str, float], label: str) -> str:
        """Add up."""
        return f"{label} {sum(numbers) * weights['all']}"

    parameters = {
        "type": "object",
        "properties": {"tags": {"type": "array"}, "o": {"type": "object"}},
    }
    own = {
        "name": "echo",
        "description": "d",
        "parameters": json.dumps(parameters),
        "script": "cat",
    }
    calls = [
        ("create_tool", own),
        ("use_tool", {"name": "echo", "tags": '["a"]', "o": '{"b": 1}'}),
        (
            "use_tool",
            {
                "name": "total",
                "label": "[1]",
                "arguments": '{"numbers": "[1, 2]", "weights": "{\\"all\\": 2}"}',
            },
        ),
        ("exec", {"command": "echo hi", "secrets": "[]"}),
        ("use_tool", {"name": "git_clone", "arguments": None, "url": None}),
        ("use_tool", {"name": "git_clone", "adress": "x"}),
    ]
    _, echoed, summed, ran, usage, wrong = results_with(
        ada, [total], Answer(calls=calls), say("Ok")
    )
    assert json.loads(echoed) == {"tags": ["a"], "o": {"b": 1}}
    assert (summed, ran) == ("[1] 6.0", "hi\n")
    assert usage.startswith("git_clone(url: ") and wrong.startswith("Error:") and usage in wrong
