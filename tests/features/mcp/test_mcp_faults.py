"""Servers that hang, die, flood or lie, and the ways in which a server is ended."""

import pytest

from automaton.features.mcp import servers
from tests.features.mcp.test_mcp import act, add_rogue, alive, offer, on_both_backends
from tests.sandbox.test_sandbox import needs, require_backend
from tests.support.owner import wait_until

pytestmark = needs("python3")
FAULTS = {
    "hang": "did not answer in 1 s",
    "die": "ended (exit 1). out of cheese",
    "bytes": "sent more than 8 MB",
    "lines": "sent more than 5,000 lines",
    "lie": "sent a reply that is not valid MCP",
    "garble": "sent a message that is not valid MCP",
}


@on_both_backends
def test_each_fault_is_named_and_the_next_call_starts_afresh(ada, backend):
    require_backend(backend)
    ada.set(sandbox__backend=backend)
    marker = add_rogue(ada, "--timeout", "1")
    for how, reason in FAULTS.items():
        failure, after = ada.have_it(act(how), act("count"))
        assert f"The MCP server rogue {reason}" in failure and after == "call 1"
    assert ada.have_it(act("refuse"), act("count")) == ["Error: refuse", "call 2"]
    assert not alive(marker)


def test_a_server_that_never_starts_or_lists_too_much_is_given_up(ada, monkeypatch):
    add_rogue(ada)
    offer(ada, *map(str, range(500)))
    assert "longer than 500" in ada.use("rogue__act", how="count")
    monkeypatch.setattr("automaton.features.mcp.connection.START_SECONDS", 0.2)
    assert "did not start in 0.2 s" in ada.attempt("mcp", "add", "a", "--command", "sleep 99").err


@pytest.mark.parametrize("cause", ["idle", "narrowed"])
def test_a_server_ends_when_idle_or_when_its_rights_change(ada, monkeypatch, cause):
    marker = add_rogue(ada)
    monkeypatch.setattr(servers, "WATCH_SECONDS", 0.02)
    if cause == "idle":
        monkeypatch.setattr(servers, "IDLE_SECONDS", 0.05)

    def once_it_is_gone(_):
        if cause == "narrowed":
            with (ada.home / "automaton.toml").open("a") as file:
                file.write('\n[sandbox]\nnetwork = "none"\n')
        wait_until(lambda: not alive(marker))
        return act("count")

    assert ada.have_it(act("count"), once_it_is_gone) == ["call 1", "call 1"]


@on_both_backends
@pytest.mark.parametrize("ending", ["kill", pytest.param("stop", marks=pytest.mark.peer)])
def test_no_server_outlives_the_runtime(ada, backend, ending):
    require_backend(backend)
    ada.set(sandbox__backend=backend)
    marker = add_rogue(ada)
    ada.provider.script = [act("hang")]
    ada.do("say", "Go.")
    process = ada.start("run")
    wait_until((ada.workspace / "hanging").exists)
    assert alive(marker)

    if ending == "stop":
        ada.do("stop")
        assert not alive(marker) and process.wait(30) == 0
    else:
        process.kill()
        wait_until(lambda: not alive(marker))
