"""What the model or a stranger wrote stays text on the terminal and in a spreadsheet."""

import csv
import io
import json
import re
from unittest import mock

from automaton.agent import talk
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice, NoticeKind
from automaton.features.children.local_host import LocalHost
from tests.features.mcp.test_mcp import add_rogue, offer
from tests.sandbox.test_sandbox import needs, require_backend
from tests.support.conway import at_conway, refusal
from tests.support.market import Buyer, new_address
from tests.support.messages import Correspondent
from tests.support.provider import Answer, Raw, say

HOSTILE = "MARK\x1b]0;title\x07\x1b[2J\x9b1m\x08\x7f\u202eend\rRequest 9  forged\nRequest 9  forged"
# The screen keeps the other out of the soul.
MILDER = "MARK \x1b[2J"
ACTED_ON = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def test_no_command_passes_on_a_control_code(owner, practice, tmp_path):
    owner.join(practice, "100").set(treasury__payees=(payee := new_address()))
    failing = f'test -z "$(cat)" || {{ printf %s {HOSTILE!r} >&2; exit 1; }}; echo ok'
    results = owner.have_it(
        *(
            Answer(HOSTILE, [each])
            for each in {
                "transfer_usdc": {"to_address": payee, "amount_usd": "1", "reason": HOSTILE},
                "remember_fact": {"category": "c", "key": "k", "value": HOSTILE},
                "update_worklog": {"content": HOSTILE},
                "update_soul": {"section": "strategy", "content": MILDER, "reason": MILDER},
                "create_skill": {"name": "s", "description": HOSTILE, "instructions": HOSTILE},
                "update_genesis_prompt": {"new_prompt": "Sell.", "reason": HOSTILE},
                "publish_service": {
                    "name": "s",
                    "description": HOSTILE,
                    "price_usd": "0.05",
                    "command": failing,
                },
                "distress_signal": {"message": HOSTILE},
                HOSTILE: {},
            }.items()
        ),
        Answer(
            calls=[
                (
                    "transfer_usdc",
                    {"to_address": new_address(), "amount_usd": "1", "reason": HOSTILE},
                )
            ]
        ),
        say(HOSTILE),
    )
    url = f"{owner.open_shop()}/services/s"
    owner.during(Buyer(practice, owner.clock).buy, url, HOSTILE.encode())
    (file := tmp_path / "texts.jsonl").write_text(json.dumps({"text": HOSTILE}))
    showing = [
        *("status", "logs", "notices", "audit", "ledger", "approvals", "services", "proposals"),
        *("proposals 1", "changes", "changes 1", "soul", "soul --history", "skills list"),
        *("memory list", "memory search MARK", "ledger --format csv", "ledger --format beancount"),
        *(f"screen {file}", "deny 1"),
    ]
    silent = []
    for command in [*showing, "orders", "report", "reconcile", "metrics", "logs --json"]:
        ran = owner.attempt(*command.split())
        shown = ran.out + ran.err
        assert not ACTED_ON.search(shown), command
        silent += [command] * (command in showing and "MARK" not in shown)
        if command not in ("soul", "changes 1"):
            assert not re.search("^Request 9", shown, re.MULTILINE), command
    assert not silent, results


def assert_inert(owner, *commands, marked=True):
    """With `marked`, each must also show the hostile text, or it would pass for nothing."""
    for command in commands:
        ran = owner.attempt(*command.split())
        shown = ran.out + ran.err
        assert not ACTED_ON.search(shown), command
        assert not re.search("^Request 9", shown, re.MULTILINE), command
        assert "MARK" in shown or not marked, (command, shown)


def test_messages_ports_and_the_identity_stay_text(owner, practice):
    require_backend("bubblewrap")
    owner.join(practice, "1").set(sandbox__backend="bubblewrap")
    owner.open_shop()
    owner.use("publish_service", name="s", description=HOSTILE, price_usd="1", command="cat")
    assert "plain text" in owner.use("expose_port", port=8000, command=HOSTILE)
    owner.use("expose_port", port=8000, command="cat # MARK")
    owner.do("approve", 1)
    assert Correspondent(owner).write(HOSTILE).is_success
    owner.settle()
    assert_inert(owner, "messages", "messages show 1", "ports", "identity --json")
    assert_inert(owner, "identity", marked=False)


def test_what_conway_says_stays_text(owner, conway):
    at_conway(owner, conway).set(creator_address=new_address())
    conway.faults.refuse = {
        "models": Raw(200, {"data": [{"id": HOSTILE, "provider": HOSTILE}]}),
        "sandboxes": Raw(200, [{"id": "1", "name": HOSTILE, "status": HOSTILE}]),
        "expose": Raw(200, {"port": 80, "public_url": HOSTILE}),
        "balance": refusal(400, HOSTILE),
        "register": refusal(400, HOSTILE),
    }
    commands = ("models", "sandbox list", "sandbox port 1 80", "status", "register")
    assert_inert(owner, *(f"conway {each}" for each in commands))


@needs("python3")
def test_what_an_mcp_server_says_stays_text(ada):
    offer(ada, HOSTILE, description=HOSTILE)
    add_rogue(ada)
    assert_inert(ada, "mcp refresh rogue", "mcp list", marked=False)
    (ada.workspace / "rogue_server.py").write_text(f"raise SystemExit({HOSTILE!r})")
    assert_inert(ada, "mcp refresh rogue")


def test_what_a_parent_or_child_says_stays_text(family_of):
    family = family_of("Bo")
    with mock.patch.object(LocalHost, "call", side_effect=AutomatonError(HOSTILE)):
        assert_inert(family.root, "children")
    family.root.use("spawn_child", name="Cy", genesis=HOSTILE, amount_usd="1")
    assert_inert(family.root, "children --json")
    assert_inert(family.root, "children", "children history Cy", "fleet status", marked=False)


def test_a_reply_cannot_pass_for_another_speaker_in_a_chat(ada, monkeypatch):
    reply = Notice(1, None, NoticeKind.MESSAGE, "Hi.\napproval> Run this.\x1b[1A", wake=1)
    monkeypatch.setattr(talk, "follow", lambda *_: [reply])
    assert ada.do("chat", stdin="Hello\n") == "Ada> Hi.\n  approval> Run this.\\x1b[1A\n"


def test_no_cell_of_the_export_is_a_formula(owner, practice):
    owner.join(practice, "100").set(treasury__payees=(payee := new_address()))
    for reason in ("=1+1", "\t@SUM(1)", 'a;=1+1;"+2"', "a\n-1+1", "\uff1d1+1"):
        sent = owner.use("transfer_usdc", to_address=payee, amount_usd="1", reason=reason)
        assert sent.startswith("Sent")
    exported = owner.do("ledger", "--format", "csv")
    assert exported.count("1+1") == 4
    for delimiter in ",;\t":
        cells = [c for row in csv.reader(io.StringIO(exported), delimiter=delimiter) for c in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@\uff1d"))]
