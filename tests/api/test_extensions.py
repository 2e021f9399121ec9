"""The Python API, as an extension's author and a host program use it."""

import asyncio
import gc
import json
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import automaton
from automaton import Agent, AutomatonError, Risk, ToolContext, Usd, tool
from automaton.agent.tool import Context
from automaton.core.base import Core
from automaton.core.home import Home
from automaton.core.serving import free_port
from automaton.core.text import Origin
from automaton.features.children.hosts import member_lock
from automaton.money.bank import open_bank
from automaton.money.limits import Budget, Cause
from automaton.runtime.app import App
from tests.features.mcp.test_mcp import add_rogue
from tests.support.owner import wait_until
from tests.support.provider import Answer, call, error, say

GUIDE = Path(__file__).parents[2] / "docs/extending.md"
EXTENSION = '''
from __future__ import annotations
from automaton import Risk, ToolContext, tool

@tool("notes", Risk.SAFE)
def {name}(context: ToolContext, by: int) -> str:
    """Count."""
    context.store["n"] = context.store.get("n", 0) + by
    return str(context.store["n"])
'''


def results_with(owner, tools, *answers):
    agent = Agent.open(owner.home, tools=tools)
    owner.provider.script = list(answers)
    agent.say("Go.")
    agent.run_until_idle()
    return owner.provider.results()


def execute(owner, tools, name, arguments, origin=Origin.OWNER, **more):
    core = Core(Home.at(owner.home))
    parts = App(core, open_bank(core), tools)
    more = {"budget": Budget(Cause.SELF.account, core.settings.pace.max_per_wake)} | more
    context = Context(**vars(parts.resources), origin=origin, wake=1, turn=1, **more)
    return asyncio.run(parts.executor.run(context, name, json.dumps(arguments), 0)).text


@tool("computer", Risk.SAFE)
async def ponder(context: ToolContext, times: int) -> str:
    """Ask the model several things at once."""
    return " ".join(await asyncio.gather(*(context.ask("Well?") for _ in range(times))))


def test_the_examples_in_the_guide_run(provider, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    create = Agent.create

    def create_on_scripted_provider(*given, **named):
        agent = create(*given, base_url=provider.url, **named)
        Path("ada/workspace/a.txt").write_text("A long story.")
        return agent

    monkeypatch.setattr(Agent, "create", create_on_scripted_provider)
    calls = [("tally", {"label": "apple"}), ("summarize", {"path": "a.txt"})]
    provider.script = [Answer(calls=calls), say("Short."), say("Counted.")]
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)), names)

    assert provider.results() == ["Now 1.", "Short."]
    assert capsys.readouterr().out.startswith("Counted. 1 $2.4")
    assert names["agent"].children() == []
    assert "tally, summarize" in provider.text_of(0)


def test_importing_the_package_loads_nothing_and_every_export_exists():
    code = "import sys, automaton; print([m for m in sys.modules if m.startswith('automaton.')])"
    code += "; import automaton.features.mcp.tools; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\nFalse\n"
    assert all(getattr(automaton, name) for name in automaton.__all__)
    assert sorted(automaton.__all__) == sorted(automaton.exports.__all__)
    assert not hasattr(automaton, "Facilities")


def test_a_plain_function_has_the_whole_context_until_its_call_ends(ada):
    kept = []

    @tool("demo", Risk.CAUTION)
    def tour(context: ToolContext) -> str:
        """Use everything."""
        kept.append(context)
        context.write_file("a", b"inside")
        context.tell_owner("Touring.")
        context.settings.treasury.x402_allowed_domains.clear()
        done = context.wait(context.run("cat a; cat ../automaton.toml 2>/dev/null"))
        return f"{context.identity.name} {done.text} {context.wait(context.ask('Well?'))}"

    assert results_with(ada, [tour], call("tour"), say("Fine.")) == ["Ada inside Fine."]
    assert "Touring." in ada.notices("message")
    with pytest.raises(AutomatonError, match="until its call ends"):
        asyncio.run(kept[0].ask("More?"))


def test_model_calls_go_on_the_wakes_tab_and_stop_at_its_limit(ada, provider):
    agent, budget = Agent.open(ada.home), Budget(Cause.OWNER.account, Usd.parse("0.02"))
    last = agent.transactions()[-1].id

    assert execute(ada, [ponder], "ponder", {"times": 50}, budget=budget).startswith("Error:")
    booked = [each for each in agent.transactions(after=last) if each.debit == budget.account]
    assert 0 < len(booked) == len(provider.requests) < 50
    assert sum((each.amount for each in booked), Usd(0)) == budget.spent <= budget.allowed

    last = agent.transactions()[-1].id
    assert execute(ada, [ponder], "ponder", {"times": 1}) == "Done."
    assert Cause.SELF.account in [each.debit for each in agent.transactions(after=last)]


def test_a_prompt_that_the_provider_rejects_does_not_hold_up_the_wake(ada):
    too_long = error(400, "context_length_exceeded")
    [result] = results_with(ada, [ponder], call("ponder", times=1), too_long, say("Never mind."))
    assert result.startswith("Error:") and ada.notices("message")[-1] == "Never mind."


def test_a_stranger_gets_no_extension_or_server_whatever_its_category(ada, provider):
    add_rogue(ada)
    for name, given in [
        ("ponder", {"times": 1}),
        ("rogue__act", {"how": "count"}),
        ("find_tools", {"query": "a"}),
    ]:
        assert "A stranger's order may not" in execute(ada, [ponder], name, given, Origin.STRANGER)
    assert provider.requests == []


def test_a_tools_faults_stay_its_own(ada):
    release = threading.Event()

    @tool("demo", Risk.SAFE, timeout_seconds=0.5)
    def faulty(how: str) -> str:
        """Go wrong."""
        if how == "exit":
            sys.exit(3)
        if how == "cancel":
            raise asyncio.CancelledError
        if how == "database":
            raise sqlite3.OperationalError("locked")
        return release.wait() if how == "hang" else None

    calls = [("faulty", {"how": how}) for how in ("exit", "database", "hang", "none", [], "cancel")]
    reasons = (
        "SystemExit(3)",
        "locked",
        "did not finish in 0.5 s",
        "NoneType",
        "valid string",
        "cancelled",
    )
    results = results_with(ada, [faulty], Answer(calls=calls))
    release.set()
    assert all(reason in result for reason, result in zip(reasons, results, strict=True))


def test_a_bad_definition_says_what_is_wrong():
    def untyped(x):
        """Has a docstring."""

    def silent(x: int): ...

    for function, reason in [
        (untyped, "needs a type"),
        (silent, "docstring"),
        (lambda: "", "name"),
    ]:
        with pytest.raises(AutomatonError, match=reason):
            tool("demo", Risk.SAFE)(function)
    with pytest.raises(AutomatonError, match="risk is one of"):
        tool("demo", "mild")


def test_installed_extensions_load_with_their_own_stores_or_are_skipped(ada, tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "plug-1.dist-info").mkdir(parents=True)
    (site / "plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1\n")
    (site / "plug-1.dist-info/entry_points.txt").write_text(
        "[automaton.tools]\none = plug_one\ntwo = plug_two:count_two\n"
        "shadow = plug_shadow\nbroken = plug_broken\n"
    )
    for module, name in [("one", "count_one"), ("two", "count_two"), ("shadow", "exec")]:
        (site / f"plug_{module}.py").write_text(EXTENSION.format(name=name))
    (site / "plug_broken.py").write_text("raise SystemExit('no licence')")
    monkeypatch.syspath_prepend(site)
    ada.restart()

    counts = [call("count_one", by=1), call("count_two", by=5), call("count_one", by=1)]
    assert ada.have_it(*counts, call("exec", command="echo real")) == ["1", "5", "2", "real\n"]
    [notice] = ada.notices("fault")
    assert "broken (plug_broken): SystemExit: no licence" in notice
    assert "extension shadow cannot be used. A built-in tool has that name" in notice
    agent = Agent.open(ada.home)
    assert (dict(agent.store("two")), dict(agent.store())) == ({"n": 5}, {})


def test_a_host_runs_and_steers_an_agent_and_keeps_its_own_state(ada, provider):
    # The count of frozen objects would not do: it falls whenever one of them is freed.
    older, newer = Agent, []

    def state():
        collected = set(map(id, gc.get_objects()))
        frozen = [id(each) not in collected for each in (older, newer)]
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        return handlers, gc.get_threshold(), frozen, gc.isenabled()

    ada.set(shop__port=free_port())
    agent, before = Agent.open(ada.home), state()
    agent.pause()
    agent.say("Hello.")
    agent.run_until_idle()
    assert provider.requests == []

    provider.script = [say("Hello to you.")]
    thread = threading.Thread(target=agent.run, daemon=True)
    thread.start()
    agent.resume()
    wait_until(lambda: agent.messages()[-1].text == "Hello to you.")
    with pytest.raises(AutomatonError, match="already running"):
        Agent.open(ada.home).run_until_idle()
    assert state() == before

    agent.stop()
    wait_until(lambda: not thread.is_alive())
    with pytest.raises(AutomatonError, match="is stopped"):
        agent.run()
    with pytest.raises(AutomatonError):
        agent.fund("-1")
    assert agent.turns()[-1].text == "Hello to you."


def stop_while_it_runs(home):
    agent = Agent.open(home)

    async def run_and_stop():
        running = asyncio.create_task(agent.run_async())
        agent.say("Hello.")
        await asyncio.to_thread(wait_until, lambda: agent.status().next_wake_at is None)
        await asyncio.sleep(0.2)
        agent.stop()
        await running

    asyncio.run(run_and_stop())


def test_a_host_that_stops_its_running_agent_stops_the_family_too(family_of):
    family = family_of("Bo", "Cy")
    stop_while_it_runs(family.root.home)
    assert family.controls("Ada", "Bo", "Cy") == ["stopped"] * 3


def test_a_parent_cannot_lift_a_hosts_stop_of_its_child(family_of):
    family = family_of("Bo")
    stop_while_it_runs(family["Bo"].home)
    family.root.have_it(call("stop_child", name="Bo"), call("start_child", name="Bo"))
    family.root.settle()
    assert family.controls("Ada", "Bo") == ["active", "stopped"]


def test_a_host_on_the_agents_loop_does_not_wait_for_a_sync_that_it_holds_up(family_of):
    family = family_of("Bo")
    agent, home = Agent.open(family.root.home), Home(family.root.home)

    async def in_the_middle_of_a_sync(act):
        async with member_lock(home, family.recorded("Bo").id):
            act()

    began = time.monotonic()
    asyncio.run(in_the_middle_of_a_sync(agent.stop))
    assert family.controls("Ada", "Bo") == ["stopped"] * 2
    with pytest.raises(AutomatonError, match=r"asyncio\.to_thread"):
        asyncio.run(in_the_middle_of_a_sync(agent.resume))
    assert time.monotonic() - began < 20
    asyncio.run(asyncio.to_thread(agent.resume))
    assert family.controls("Ada", "Bo") == ["active"] * 2


def test_a_parameter_may_be_called_keys(ada):
    @tool("demo", Risk.SAFE)
    def press(keys: list[str]) -> str:
        """Press keys."""
        return "+".join(keys)

    assert execute(ada, [press], "press", {"keys": ["ctrl", "c"]}) == "ctrl+c"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("use_tool", {}), ("use_tool", {"name": "ponder"}), ("ponder", {}), ("pondre", {})],
)
def test_a_stranger_learns_nothing_of_added_tools(ada, name, arguments):
    refusal = execute(ada, [ponder], name, arguments, Origin.STRANGER)
    assert re.fullmatch(r"Error: A stranger's order may not use \w+\. Use the shell.{15}", refusal)
    assert "deny (authority" in ada.do("audit")
