"""What the model or a stranger wrote stays text on the terminal and in a spreadsheet."""

import csv
import io
import json
import re

from automaton.core.notices import Notice, NoticeKind
from automaton.owner import talk
from tests.support.market import Buyer, new_address
from tests.support.provider import Answer, say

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


def test_a_reply_cannot_pass_for_another_speaker_in_a_chat(ada, monkeypatch):
    reply = Notice(1, None, NoticeKind.MESSAGE, "Hi.\napproval> Run this.\x1b[1A", None)
    monkeypatch.setattr(talk, "ask", lambda *_: [reply])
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
