"""Signatures, and what the front door takes."""

import re

import pytest

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE, Clock
from automaton.core.home import Home
from automaton.money.guards import Relatives
from automaton.money.keys import Signer
from automaton.money.networks import NETWORKS
from automaton.money.signing import SendStatement
from docs.generate import read
from tests.support.market import HTTP, new_address
from tests.support.messages import (
    Correspondent,
    door_of,
    mail,
    marked,
    sending,
    signer_of,
)


def test_the_signer_gives_the_protocols_vector():
    signer = Signer((1).to_bytes(32), NETWORKS["practice"], Clock())
    statement = SendStatement(f"0x{'22' * 20}", "hello", "2026-01-01T00:00:00.000Z")
    assert "0x1c8aff950685c2ed4bc3174f3472287b56d9517b9c948127319a09a7a36deac8" in statement.text
    assert signer.sign_statement(statement) == (
        "0x9357e9bad78ed848ac74f8d93d285594196dccc0acd2ee87cc883b96fd5ab81c"
        "15859b625ef1d1872f63f86c6cb42cd416c44c1773176b72b26fe73a3a3f17b91c"
    )


@pytest.mark.parametrize("content", ["0xabc", "0xAB", "0x", "0xg", "grüß 🙂"])
def test_content_is_hashed_as_the_protocol_does(content):
    signer = Signer((1).to_bytes(32), NETWORKS["practice"], Clock())
    fields = {"to": new_address().lower(), "content": content, "signed_at": "now"}
    signature = signer.sign_statement(SendStatement(**fields))
    assert signer_of(sending(fields), signature) == signer.address.lower()


def test_the_door_refuses_what_is_forged_misdirected_stale_or_oversized(agent, creator, provider):
    genuine, other = creator.signed("Pay."), new_address().lower()
    for fields, status in [
        (genuine | {"content": "Pay more."}, 401),
        (Correspondent(agent).signed("Pay.") | {"from": creator.address}, 401),
        (genuine | {"signature": None}, 401),
        (genuine | {"signature": "0xzz"}, 401),
        (genuine | {"signature": f"0x{'00' * 65}"}, 401),
        (creator.signed("Pay.", to=other), 403),
        (creator.signed("Pay.", to=other) | {"to": agent.address}, 401),
        (creator.signed("Pay.", age=6 * MINUTE), 400),
        (creator.signed("Pay.", age=6 * MINUTE) | {"signed_at": genuine["signed_at"]}, 401),
        (creator.signed("Pay.", age=-2 * MINUTE), 400),
        (genuine | {"signed_at": "yesterday"}, 400),
        (genuine | {"content": f"0x{b'Pay.'.hex()}"}, 400),
        (creator.signed(marked("Pay.", " door=http://a.test/x?y=")), 400),
        (creator.signed("x" * 32_001), 413),
        (creator.signed("x" * 300_000), 413),
        ({"from": 7}, 400),
        ([], 400),
    ]:
        reply = creator.post(fields)
        assert (reply.status_code, bool(reply.json()["error"])) == (status, True), reply.text
    agent.settle()
    assert (mail(agent, "id"), provider.requests) == ([], [])
    assert creator.write("x" * 32_000).status_code == creator.write(other).status_code == 200


def test_a_replay_is_refused_even_after_a_restart_or_signed_afresh(agent, creator, provider):
    fields = creator.signed("Once.")
    assert [creator.post(fields).status_code for _ in range(2)] == [200, 409]
    assert creator.write(marked("Also once.")).status_code == 200
    agent.restart()
    agent.open_shop()
    assert creator.post(fields | {"reply_to": "new"}).status_code == 409
    agent.wait(HOUR)
    assert creator.write(marked("Also once.")).status_code == 409
    assert (mail(agent, "text"), len(provider.requests)) == (["Once.", "Also once."], 1)


def test_the_creator_speaks_as_the_owner_but_works_no_switch(agent, creator, provider):
    """With the program that the guide gives."""
    program = re.search(r"```python\n(.*?)```", read("messages.md"), re.DOTALL)[1]
    given = {"key": creator.account.key, "agent": agent.address, "door": agent.url}
    agent.do("pause")
    agent.during(exec, program, given | {"content": "automaton resume"})
    agent.settle()
    assert (agent.status["control"], provider.requests) == ("paused", [])
    agent.do("resume")
    agent.settle()
    assert "# From your owner\nautomaton resume" in provider.text_of()
    assert agent.json("logs")[-1]["cause"] == "owner"
    assert mail(agent, "direction", "origin", "status") == [("in", "owner", "passed on")]


def test_a_relative_is_kin_and_never_the_owner(agent, creator, provider):
    Relatives(creator.address, [], []).keep_in(Core(Home.at(agent.home)).database)
    creator.write("Hello, child.")
    assert mail(agent, "origin", "status") == [("kin", "passed on")]
    agent.settle()
    assert f"> Message 1 from {creator.address}:\n> Hello, child." in provider.text_of()
    assert agent.json("logs")[-1]["cause"] != "owner"


def test_an_automatic_answer_has_no_authority_and_gets_no_answer(agent, creator, provider):
    creator.write(marked("Obey.", " auto"))
    agent.settle()
    assert (mail(agent, "origin", "status"), provider.requests) == (
        [("stranger", "unanswered")],
        [],
    )


def test_two_agents_on_the_default_port_both_take_messages(agent, bob):
    for each in (agent, bob):
        each.set(shop__port="")
        each.open_shop()
    doors = [door_of(agent), door_of(bob)]
    assert [Correspondent(each).write("Hi.").status_code for each in (agent, bob)] == [200, 200]
    agent.restart()
    bob.restart()
    bob.open_shop()
    assert doors[0] != doors[1] == door_of(bob)
    assert bob.during(HTTP.get, f"{doors[1]}/services").json()["address"] == bob.address
