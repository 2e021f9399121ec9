"""Properties of what reads other programs' words: x402, the proxy, messages, errands."""

import asyncio
import base64
import json
from urllib.parse import quote

import h11
from eth_account import Account
from eth_account.messages import encode_defunct
from hypothesis import example, given
from hypothesis import strategies as st

from automaton.core.fields import parse_address
from automaton.core.home import Home
from automaton.core.http import HttpResponse
from automaton.core.text import printable
from automaton.core.usd import Usd
from automaton.features.children import rpc_server
from automaton.features.children.protocol import RpcReply, RpcRequest
from automaton.features.messages.wire import Envelope, MessageBody, stamp
from automaton.features.shop.collection import objection, read_payload
from automaton.money import x402
from automaton.money.networks import PRACTICE
from automaton.money.signing import Authorization, SendStatement
from automaton.plugins.erc8004.discovery import read_file
from automaton.plugins.practice import wire
from automaton.sandbox.proxy import parse_request
from tests.support.properties import addresses, altered, damaged, few, made_of, value_or_refusal

KEY = Account.from_key(b"\1" * 32)
SELLER, PRICE, NOW = parse_address("0x" + "ab" * 20), Usd(10_000), 2 * 10**9
DEMAND = {
    "x402Version": 2,
    "resource": {"url": "u"},
    "accepts": [x402.terms(PRACTICE, SELLER, PRICE)],
}
SIGNED = Authorization(KEY.address, SELLER, PRICE, 0, NOW + 300, "0x" + "cd" * 32)
PAYMENT = {
    "payload": x402.payload(
        SIGNED, KEY.unsafe_sign_hash(SIGNED.digest(PRACTICE)).signature.to_0x_hex()
    ),
    "extensions": {"payment-identifier": {"info": {"id": "x" * 16}}},
}
HEAD = (
    b"GET http://a.test:81/p?q HTTP/1.1\r\nHost: b\r\nProxy-Authorization: Basic c2VjcmV0\r\n\r\n"
)
FILE = {
    "type": "t",
    "name": "Bo",
    "description": "d",
    "services": [{"name": "web", "endpoint": "http://a.test", "price": 1}],
    "registrations": [{"agentId": 1, "agentRegistry": "r"}],
}
VISIT = {
    "kind": "visit",
    **dict.fromkeys(["by_lineage", "release", "owner_resumes", "read_chain"], False),
    **dict.fromkeys(["descendants", "collected"], []),  # noqa: RUF024
    "position": "active",
    "terms": {"settings": {"pace.max_turns": 1}, "keys": {}, "constitution": "c"},
    "constitution": None,
    "letters": [
        {"id": "1", "sender": "root", "recipient": "bo", "body": {"kind": "allowance", "micros": 1}}
    ],
    "decisions": [{"number": 1, "action": "a", "approved": True}],
    "notices_after": 0,
}
ids = st.binary(min_size=16, max_size=16).map(bytes.hex)


def envelope_of(content):
    text = SendStatement(SELLER, content, stamp(NOW)).text
    signature = KEY.sign_message(encode_defunct(text=text)).signature.to_0x_hex()
    fields = {"to": SELLER, "content": content, "signed_at": stamp(NOW), "signature": signature}
    return {"from": KEY.address, **fields}


@few
@given(st.lists(st.tuples(addresses, st.integers(1, 10**15 - 1).map(Usd)), min_size=1, max_size=3))
def test_the_cheapest_offer_is_chosen_and_its_payment_reads_back(offers):
    demand = {"accepts": [x402.terms(PRACTICE, *offer) for offer in offers]}
    chosen = x402.choose_offer(
        HttpResponse(402, b"", {"payment-required": x402.encode(demand)}), PRACTICE
    )
    assert (chosen.payee, chosen.amount) == min(offers, key=lambda offer: offer[1])
    signed = Authorization(KEY.address, chosen.payee, chosen.amount, 0, NOW, SIGNED.nonce)
    tender = read_payload(x402.payment_header(chosen.envelope, signed, "0x01"))
    assert (tender.version, tender.authorization, tender.signature) == (2, signed, "0x01")


@example({"accepts": [DEMAND["accepts"][0] | {"amount": "0" * 5000 + "1"}]})
@given(altered(DEMAND))
def test_an_altered_demand_is_refused_or_paid_as_it_asks(demand):
    reply = HttpResponse(402, json.dumps(demand).encode())
    if offer := value_or_refusal(x402.choose_offer, reply, PRACTICE):
        (asked,) = demand["accepts"]
        assert (offer.payee, asked["network"], asked["asset"]) == (
            SELLER,
            PRACTICE.caip2,
            PRACTICE.usdc,
        )
        assert str(offer.amount.micros) == str(asked["amount"]).lstrip("0")
        assert 0 < offer.seconds <= 86_400


@given(altered(PAYMENT).map(x402.encode) | damaged(x402.encode(PAYMENT)))
def test_an_altered_payment_is_taken_only_for_what_was_signed(header):
    tender = value_or_refusal(read_payload, {"payment-signature": header})
    signed = tender and tender.authorization.signed_by_payer(PRACTICE, tender.signature)
    if signed and not objection(tender, SELLER, PRICE, NOW):
        assert tender.authorization == SIGNED


@given(damaged(HEAD))
def test_the_proxy_sends_on_one_request_for_the_host_that_it_checked(head):
    request = value_or_refusal(parse_request, head)
    if request is None or request.onward is None:
        return
    server = h11.Connection(h11.SERVER)
    server.receive_data(request.onward)
    try:
        seen = dict(server.next_event().headers)
    except h11.RemoteProtocolError:
        return  # A server would refuse it.
    assert server.trailing_data[0] == b""
    assert request.host in seen[b"host"].decode().lower()
    assert seen[b"connection"] == b"close" and b"proxy-authorization" not in seen


@few
@given(
    st.builds(
        MessageBody,
        made_of("0x41", "\n\n", f"-- automaton id={'0' * 32}", " auto", most=4),
        ids,
        st.none() | ids,
        st.booleans(),
        st.sampled_from([None, "http://a.test:1/b"]),
    )
)
def test_a_letter_reads_back_whatever_its_text_claims(letter):
    envelope = Envelope.read(envelope_of(letter.content))
    assert (envelope.body, envelope.moment, envelope.is_genuine) == (letter, NOW, True)


@few
@given(altered(envelope_of("Hello.")))
def test_an_altered_message_is_refused_or_not_genuine(fields):
    if envelope := value_or_refusal(Envelope.read, fields):
        value_or_refusal(lambda: (envelope.body, envelope.moment))
        assert not envelope.is_genuine


@given(altered(FILE), st.booleans(), st.data())
def test_any_registration_file_gives_single_harmless_lines_or_a_refusal(document, packed, data):
    text = json.dumps(document)
    uri = (
        f"data:;base64,{base64.b64encode(text.encode()).decode()}"
        if packed
        else f"data:,{quote(text)}"
    )
    uri = data.draw(st.just(uri) | damaged(uri[5:]).map("data:{}".format))
    if file := value_or_refusal(lambda: asyncio.run(read_file(uri, None, None))):
        lines = [file.name, file.description, *(v for s in file.services for _, v in s)]
        assert all(printable(line) == line and len(line.splitlines()) <= 1 for line in lines)


@few
@given(altered({"ask": VISIT}))
def test_any_errand_reads_back_or_is_answered_with_the_cause(tmp_path_factory, document):
    nowhere, text = Home(tmp_path_factory.getbasetemp() / "nobody"), json.dumps(document)
    told = RpcReply.model_validate_json(rpc_server.answer(nowhere, text)).error
    if not told.startswith("That is no errand of this release: ask"):
        assert told.startswith("There is no agent")
        errand = RpcRequest.model_validate_json(text)
        assert (
            RpcRequest.model_validate_json(errand.model_dump_json()).ask.letters
            == errand.ask.letters
        )


@few
@given(
    altered({"to": SELLER, "from": SELLER, "data": "0x00", "value": "0x1", "gas": "0x1"}),
    st.binary(),
)
def test_the_practice_chain_reads_a_call_or_refuses_it(fields, raw):
    call = value_or_refusal(wire.read_call, fields)
    assert call is None or (len(call.sender) == 20 and len(call.to) in (0, 20))
    assert wire.read_bytes(wire.data(raw)) == raw
