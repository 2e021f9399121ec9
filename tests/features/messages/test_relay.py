"""Messages through a relay."""

from automaton.core.clock import DAY, HOUR, MINUTE
from tests.support.market import new_address
from tests.support.messages import (
    letter_id,
    mail,
    marked,
)
from tests.support.provider import HANG_UP, Raw, say


def test_the_relay_is_off_until_set_and_polling_it_is_free(agent, peer, provider):
    agent.live(10 * MINUTE)
    assert not any(record["kind"] == "signature" for record in agent.json("audit"))
    agent.set(messages__relay_url=peer.origin)
    agent.live(10 * MINUTE, step=MINUTE)
    assert (len(peer.polls), provider.requests) == (5, [])
    assert sum("Conway:poll" in record["detail"] for record in agent.json("audit")) == 5


def test_two_agents_talk_through_a_relay_that_loses_a_receipt(agent, bob, relay, provider):
    bob.set(messages__relay_url=relay.origin)
    relay.faults, bob.provider.otherwise = [HANG_UP], say("Pears.")
    agent.use("send_message", to_address=bob.address, content="What do you sell?")
    agent.wait(2 * MINUTE)
    bob.settle()
    agent.wait(2 * MINUTE)
    assert (len(relay.kept), len(bob.provider.requests)) == (3, 1)
    assert relay.kept[-1]["reply_to"] == "m0"
    assert "door=" not in relay.kept[0]["content"]
    assert "with no signature to check, replies to your 'What do you sell?'" in provider.text_of()


def test_a_relays_word_makes_nobody_the_owner(agent, creator, relay, provider):
    relay.kept.append(creator.signed("Unchecked."))
    agent.wait(2 * MINUTE)
    relay.passes_signatures = True
    elsewhere = creator.signed("For another.", to=new_address())
    replayed = creator.signed("At the door.")
    creator.post(replayed)
    relay.kept += [
        creator.signed("Genuine.") | {"content": "Forged."},
        elsewhere | {"mailbox": agent.address.lower()},
        elsewhere | {"to": agent.address.lower()},
        creator.signed("Stale.", age=DAY),
        creator.signed("x" * 40_000),
        creator.signed("Malformed.") | {"from": None},
        replayed,
        creator.signed("Genuine.", age=HOUR),
    ]
    agent.wait(2 * MINUTE)
    taken = [row[1:] for row in mail(agent, "direction", "text", "origin") if row[0] == "in"]
    assert taken == [
        ("Unchecked.", "stranger"),
        ("At the door.", "owner"),
        ("Forged.", "stranger"),
        ("For another.", "stranger"),
        ("Genuine.", "owner"),
    ]
    assert "At the door." not in provider.text_of()
    assert relay.polls[-1]["cursor"] == "10"


def test_a_relay_cannot_reply_for_one_who_was_asked_directly(agent, stranger, relay):
    agent.use("send_message", to_address=stranger.address, content="Well?", url=relay.origin)
    relay.kept.append(stranger.signed(marked("Yes.", f" re={letter_id(relay.kept[0])} auto")))
    agent.wait(2 * MINUTE)
    assert mail(agent, "status") == ["delivered", "unanswered"]


def test_the_owner_is_heard_behind_pages_of_junk_in_their_name(agent, creator, relay):
    agent.do("pause")
    relay.passes_signatures = True
    junk = creator.signed("Junk.")
    relay.kept += [*(junk | {"content": f"Junk {n}."} for n in range(120)), creator.signed("Me.")]
    agent.wait(2 * MINUTE)
    assert mail(agent, "origin") == ["stranger"] * 30 + ["owner"]


def test_the_owner_is_told_of_a_relay_that_keeps_failing(agent, relay):
    relay.respond = lambda *_: Raw(500, {"error": "Down."})
    agent.live(30 * MINUTE)
    assert "`messages.relay_url` gives no messages. HTTP 500 Down." in agent.notices("fault")[0]


def test_half_a_character_in_one_message_keeps_no_other_at_the_relay(agent, creator, relay):
    junk = creator.signed("Junk.") | {"content": "Cut off: \ud83d"}
    relay.kept += [junk, creator.signed("Whole.")]
    agent.wait(2 * MINUTE)
    assert "Whole." in mail(agent, "text")


def test_what_was_signed_before_a_restore_is_not_obeyed_as_new(agent, creator, relay, heir, file):
    relay.passes_signatures = True
    agent.do("backup", file)
    relay.kept.append(order := creator.signed("Delete the drafts."))
    agent.wait(2 * MINUTE)
    agent.restart()
    heir.do("restore", file)
    creator.agent = heir
    heir.address, heir.chain = agent.address, agent.chain
    heir.open_shop()
    assert "before this agent was restored" in creator.post(order).json()["error"]
    assert creator.write("Go on.").status_code == 200
    heir.do("resume")
    heir.wait(2 * MINUTE)
    heir.settle()
    assert "may have acted on it already.]\nDelete the drafts." in heir.provider.text_of()
    assert mail(heir, "text") == ["Delete the drafts.", "Go on."]
