"""Properties of what reads the original's files and Conway's replies."""

import json
import posixpath
from contextlib import closing

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from automaton.core.http import HttpResponse
from automaton.core.serving import free_port
from automaton.plugins.conway import api
from automaton.plugins.conway.api import parse_reply
from automaton.plugins.conway.shell import _in_workspace
from tests.support.original import HEARTBEAT, OriginalHome
from tests.support.owner import Owner
from tests.support.properties import (
    altered,
    damaged,
    few,
    json_values,
    made_of,
    value_or_refusal,
)

REPLIES = [
    (api.BalanceReply, {"balance_cents": 250}),
    (api.NonceReply, {"nonce": "abcdefgh"}),
    (api.ExecResult, {"stdout": "hi", "stderr": "", "exitCode": 0}),
    (api.ListReply[api.Sandbox], {"sandboxes": [{"id": "s1", "status": "running", "vcpu": 1}]}),
    (
        api.ListReply[api.Size],
        [{"vcpu": 1, "memory_mb": 512, "disk_gb": 5, "monthly_cents": 500}],
    ),
    (
        api.ListReply[api.Domain],
        {"results": [{"domain": "a.xyz", "pricing": {"registration": 2}}]},
    ),
]
ROWS = {
    "turns": {"timestamp": "2026-03-01 08:00:00", "input": "Hi.", "token_usage": "{}"},
    "semantic_memory": {"category": "self", "key": "k", "value": "v", "confidence": 1},
    "procedural_memory": {"name": "n", "description": "d", "steps": "[]"},
    "children": {"name": "Bo", "status": "running", "created_at": "2026-03-01 08:00:00"},
}


@given(st.sampled_from(REPLIES), st.data())
def test_an_altered_reply_of_conways_is_read_or_refused(reply, data):
    shape, sound = reply
    assert parse_reply(shape, HttpResponse(200, json.dumps(sound).encode()))
    value_or_refusal(
        parse_reply, shape, HttpResponse(200, json.dumps(data.draw(altered(sound))).encode())
    )


@given(made_of("workspace", "self", "/", "/", ".", "..", ".git", "a"))
def test_no_name_from_a_sandbox_leads_out_of_the_workspace(name):
    if path := _in_workspace(f"workspace/{name}"):
        assert not posixpath.normpath(posixpath.dirname(path)).startswith(("/", "../"))
        assert ".." not in path.split("/")[:-1]


@settings(few, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_damaged_original_is_imported_or_refused_with_nothing_left(
    tmp_path_factory, provider, data
):
    folder, no_node = tmp_path_factory.mktemp("import"), f"http://127.0.0.1:{free_port()}"
    with (
        closing(OriginalHome(folder / "old", no_node)) as original,
        closing(Owner(folder / "new", provider)) as owner,
    ):
        original.config = data.draw(altered(original.config))
        original.configure(rpcUrl=no_node)
        original.write("heartbeat.yml", data.draw(st.just(HEARTBEAT) | damaged(HEARTBEAT)))
        table = data.draw(st.sampled_from(sorted(ROWS)))
        column, value = data.draw(st.sampled_from(sorted(ROWS[table]))), data.draw(json_values)
        original.add(table, **ROWS[table] | {column: None if value is None else json.dumps(value)})

        ran = owner.attempt("import", original.root)
        assert "bug in automaton" not in ran.err
        assert (owner.home / "private").exists() == (ran.status == 0), ran.err
        if ran.status == 0:
            assert owner.status["address"] == original.address
