"""What is sent once, what is never queued, and what an earlier release left on its way."""

import json
import sqlite3
from contextlib import closing
from unittest import mock

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.features.children.family_view import FamilyOutbox, FamilyView
from automaton.features.children.protocol import TextMessage
from automaton.features.children.public import FamilyRegistry

CY = "cy-0123abcd"


def leave_as_0_2_0_did(owner, letters=(), **state):
    """Takes the tables back to that release's, with these letters for the root undelivered."""
    owner.restart()
    with closing(sqlite3.connect(Home(owner.home).database)) as database, database:
        database.executescript(
            """
            DROP TABLE unfunded_births;
            DROP TABLE last_approved_birth;
            ALTER TABLE members DROP COLUMN birth_in_doubt;
            ALTER TABLE members DROP COLUMN unreached;
            DELETE FROM versions WHERE feature = 'births';
            UPDATE versions SET version = 1 WHERE feature = 'register';
            """
        )
        for key, value in state.items():
            database.execute("INSERT INTO state VALUES (?, ?)", (key, json.dumps(value)))
        for number, (sender, body) in enumerate(letters):
            letter = {"id": str(number), "sender": sender, "recipient": "root", "body": body}
            sql = "INSERT INTO letters VALUES (?, 'root', ?)"
            database.execute(sql, (letter["id"], json.dumps(letter)))


def test_the_root_queues_nothing_for_itself(family_of):
    family, put = family_of(), FamilyOutbox.put
    with mock.patch.object(FamilyOutbox, "put", autospec=True, side_effect=put) as queued:
        assert "born and healthy" in family.spawn("Bo")
        assert "is cleaned up" in family.root.use("clean_up_child", name="Bo")
    bo = family.recorded("Bo").id
    routes = [(call.args[1].sender, call.args[1].recipient) for call in queued.call_args_list]
    assert routes == [("root", bo), (bo, "root")]


def test_a_birth_that_0_2_0_had_only_asked_for_is_funded_once(family_of):
    family = family_of()
    ada = family.root
    gift = {"micros": 3_000_000, "allowance": True, "turn": 1, "approval": None}
    leave_as_0_2_0_did(
        ada,
        [("root", {"kind": "spawn", "child": CY, "name": "Cy", "genesis": "Be Cy."})],
        wishes=[{"child": CY, "name": "Cy", "letter": "0", "gift": gift}],
    )
    for _ in range(2):
        ada.settle()
        ada.restart()
        assert (family.statuses(), family["Cy"].balance) == ({"Cy": "healthy"}, 3)
    assert family.allowance_accounted_for() == 200


def test_an_approved_birth_that_0_2_0_had_begun_is_not_begun_again(family_of):
    family = family_of("Bo")
    ada = family.root
    ada.set(lineage__require_approval="true")
    family.spawn("Cy")
    [request] = ada.json("approvals")
    ada.do("approve", request["id"])
    leave_as_0_2_0_did(ada, last_approved_birth=[request["id"], family.recorded("Bo").id])
    ada.settle()
    assert (family.statuses(), ada.json("approvals")) == ({"Bo": "healthy"}, [])
    assert "Bo: healthy" in ada.provider.text_of()


def test_what_0_2_0_left_undelivered_at_the_root_is_acted_on_once(family_of):
    family = family_of("Bo")
    ada, bo = family.root, family.recorded("Bo").id
    leave_as_0_2_0_did(
        ada,
        [
            ("root", {"kind": "order", "child": bo, "what": "stop", "reason": ""}),
            (bo, {"kind": "allowance", "micros": 2_000_000, "returned": True, "debt_micros": 0}),
            (bo, {"kind": "words", "text": "Here is some back."}),
            ("root", {"kind": "news", "child": bo, "text": "Your child Bo has news."}),
        ],
    )
    ada.settle()
    assert "Your child Bo writes:\n> Here is some back." in ada.provider.text_of()
    assert "Your child Bo has news." in ada.provider.text_of()
    ada.restart()
    ada.settle()
    assert (family.statuses(), family.allowance_accounted_for()) == ({"Bo": "stopped"}, 202)


def test_a_birth_that_0_2_0_doubted_stays_in_doubt(family_of):
    family = family_of("Bo", "Cy")
    leave_as_0_2_0_did(family.root, births_in_doubt=[family.recorded("Cy").id])
    core = Core(Home(family.root.home))
    with closing(core.database):
        assert [member.birth_in_doubt for member in FamilyRegistry(core).living()] == [False, True]


def test_a_birth_that_waits_behind_a_full_outbox_keeps_its_funding(family_of, monkeypatch):
    family = family_of("Bo")
    core = Core(Home(family["Bo"].home))
    with closing(core.database), core.database.transaction():
        for _ in range(100):
            FamilyView(core).send("root", TextMessage(text="Hello?"))
    with monkeypatch.context() as cut_off:
        cut_off.setattr("automaton.features.children.component.root_of", lambda _: None)
        cut_off.setattr("automaton.features.children.tools._PATIENCE_SECONDS", 0)
        assert "is being born" in family.spawn("Cy", "1", by="Bo")
    family["Bo"].settle()
    assert (family.statuses()["Cy"], family["Cy"].balance) == ("healthy", 1)
