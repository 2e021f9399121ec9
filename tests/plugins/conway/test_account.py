"""Signing in to Conway, and the client's manners."""

import hashlib
import math
from contextlib import closing

import pytest
from eth_account import Account
from eth_hash.auto import keccak

from automaton.core.clock import MINUTE
from automaton.core.database import Database
from automaton.core.home import Home
from automaton.money.accounts import PLAY_CREDITS
from automaton.plugins.conway.sign_in import ConwayIdentity
from tests.support.conway import at_conway, refusal, registration_message
from tests.support.market import new_address
from tests.support.provider import Raw


@pytest.fixture
def newcomer(owner, conway):
    owner.init().set(conway__api_url=conway.origin)
    return owner


def test_the_registration_vector():
    identity = ConwayIdentity((1).to_bytes(32))
    body = identity.registration("a-1", "n-1", name="Zoë", creator="0x" + "22" * 20)
    message = registration_message(body)
    assert (
        body["payload_hash"] == "0x3c4cec9d1441b9bf3de1ab6456014a6ee7d8faaed6e6792b9c9d1f8d3f68c6f2"
    )
    digest = keccak(b"\x19\x01" + message.header + message.body).hex()
    assert digest == "2360617c4021108c7cca1e7320170e4051fd5a8d22cf8a54ddb4a8facd415ada"
    signer = Account.recover_message(message, signature=body["signature"])
    assert signer == "0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf"


def test_login_keeps_the_key_in_private_and_shows_it_nowhere(newcomer, conway):
    said = newcomer.do("conway", "login")
    [(key, account)] = conway.keys.items()
    assert account == newcomer.status["address"] == newcomer.json("conway", "status")["account"]
    holders = [
        f for f in newcomer.home.rglob("*") if f.is_file() and key.encode() in f.read_bytes()
    ]
    assert holders == [newcomer.home / "private/secrets.json"]
    assert key not in said
    newcomer.set(models__critical="openai:gpt-4.1-nano")
    assert "does not serve openai:gpt-4.1-nano" in newcomer.do("conway", "login")


def test_a_nonce_that_meets_a_500_is_never_used_again_and_the_first_error_shows(newcomer, conway):
    conway.faults.verify_fails = 1
    newcomer.do("conway", "login")
    assert (conway.calls["nonce"], conway.calls["verify"], len(conway.keys)) == (2, 2, 1)

    conway.faults.refuse["verify"] = [
        refusal(500, "Database error"),
        *[refusal(401, "Invalid")] * 2,
    ]
    ran = newcomer.attempt("conway", "login")
    assert ran.status == 1 and "HTTP 500: Database error" in ran.err and "401" not in ran.err


def test_while_sign_in_is_broken_a_key_from_elsewhere_works(newcomer, conway):
    conway.faults.verify_fails = math.inf
    assert "--key-of" in newcomer.attempt("conway", "login").err
    conway.keys["cnwy_k_old"] = address = new_address()
    conway.cents[address] = 250
    said = newcomer.do("conway", "login", "--key-of", address, stdin="cnwy_k_old\r\n")
    assert address in said and "$2.50" in said


def test_a_nonce_cannot_add_lines_to_what_is_signed(newcomer, conway):
    conway.faults.refuse["nonce"] = Raw(200, {"nonce": "12345678\nResources:\n- everything"})
    assert "cannot be read" in newcomer.attempt("conway", "login").err
    assert conway.calls["verify"] == 0


def test_a_key_is_neither_made_twice_nor_quoted_nor_sent_in_the_clear(newcomer, conway):
    conway.faults.lose_reply = {"create_key"}
    assert newcomer.attempt("conway", "login").status == 1
    assert len(conway.keys) == 1
    assert "conway login" in newcomer.attempt("conway", "models").err
    newcomer.do("key", "CONWAY_API_KEY", stdin="cnwy_k_wrong")
    assert "Invalid API key [key]" in newcomer.attempt("conway", "models").err
    newcomer.set(conway__api_url="http://conway.example")
    assert "Use https://" in newcomer.attempt("conway", "models").err


def test_registration_is_signed_and_can_be_repeated(newcomer, conway):
    newcomer.do("conway", "login")
    assert "creator_address" in newcomer.attempt("conway", "register").err
    newcomer.set(creator_address=new_address(), name="Zoë")
    assert newcomer.do("conway", "register") == newcomer.do("conway", "register")
    [known] = conway.automatons.values()
    assert (known["name"], known["genesis_prompt_hash"]) == (
        "Zoë",
        f"0x{keccak(b'Be useful.').hex()}",
    )
    known["automaton_id"] = "another"
    assert "already knows" in newcomer.attempt("conway", "register").err


def test_reads_are_retried_until_the_breaker_opens_for_a_minute(owner, conway):
    at_conway(owner, conway)
    conway.faults.refuse["models"] = [refusal(503, "busy"), refusal(404, "misrouted")]
    assert "gpt-5.2: $1.75 in, $14.00 out" in owner.use("list_models")

    conway.faults.refuse["models"], conway.calls["models"] = refusal(503, "down"), 0
    assert "HTTP 503: down" in owner.use("list_models")
    for _ in range(2):
        assert "left alone for a minute" in owner.use("list_models")
    assert conway.calls["models"] == 5
    conway.faults.refuse.clear()
    owner.wait(MINUTE)
    assert "gpt-5.2" in owner.use("list_models")


def test_the_tools_are_in_the_catalogue_only_with_a_key(newcomer, provider):
    assert "no tool 'create_sandbox'" in newcomer.use("create_sandbox")
    assert "create_sandbox" not in provider.text_of(0)
    newcomer.do("conway", "login")
    assert newcomer.use("list_sandboxes").startswith("You have none.")
    assert "create_sandbox" in provider.requests[-1]["messages"][0]["content"]


def test_the_account_and_a_freeze_that_0_2_0_stored_are_carried_over(owner, conway):
    owner.join(conway.chain, "20").set(conway__api_url=conway.origin)
    conway.keys["cnwy_k_old"] = address = new_address()
    owner.do("key", "CONWAY_API_KEY", stdin="cnwy_k_old")
    stored = {
        "conway:account": {"address": address, "key": hashlib.sha256(b"cnwy_k_old").hexdigest()},
        "conway:credits": {
            "account": PLAY_CREDITS,
            "read_at": 1_700_000_000.0,
            "unreadable": None,
            "unexplained_micros": 3_000_000,
        },
    }
    with closing(Database(Home.at(owner.home).database)) as database:
        for key, value in stored.items():
            database.keep(key, value)
        conway.faults.refuse["balance"] = [refusal(400, "Not now")]
        status = owner.json("conway", "status")
        assert (status["account"], status["missing"]) == (address, "3.000000")
        assert status["frozen"] and status["read_at"].startswith("2023-11-14T22:13:20")
        assert [database.recall(key) for key in stored] == [None, None]
    assert "$3.00 of credits are missing" in owner.attempt("conway", "top-up", "5", "--yes").err
    assert not owner.json("conway", "reconcile", "--accept")["frozen"]
    assert owner.json("conway", "top-up", "5", "--yes")["credits"] == "5.000000"
    assert conway.cents[address] == 500


def test_a_sandbox_id_in_the_settings_is_one_word(newcomer):
    for word in ("5f2c-9e_0b", "größe"):
        newcomer.do("config", "set", "conway.sandbox_id", word)
    for refused in ("a/b", "a b", "a" * 65):
        assert newcomer.attempt("config", "set", "conway.sandbox_id", refused).status != 0
