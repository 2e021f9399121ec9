"""The facilitator and the gateway, with the official SDK as their peer."""

import asyncio
import base64
import copy
import json
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from eth_account import Account
from x402 import x402Client
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync
from x402.http.clients import x402HttpxClient
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact.client import ExactEvmScheme
from x402.mechanisms.evm.exact.v1.client import ExactEvmSchemeV1
from x402.schemas import PaymentPayload, PaymentRequirements
from x402.schemas.v1 import PaymentPayloadV1, PaymentRequirementsV1

from automaton.core.clock import DAY, HOUR, ManualClock
from automaton.money.networks import BASE, PRACTICE
from automaton.plugins.practice.answers import stand_in
from tests.support.practice import Anvil, RunningNetwork, offer, payment

SELLER = Account.create().address
CHAT = {"model": "openai/gpt-5.2", "messages": [{"role": "user", "content": "Hello."}]}


class Model:
    def __init__(self):
        self.calls = 0
        self.broken = False

    async def __call__(self, request):
        self.calls += 1
        await asyncio.sleep(0.01)
        if self.broken:
            raise ConnectionError("unplugged")
        return await stand_in(request) | {"id": f"answer {self.calls}"}


@pytest.fixture
def clock():
    return ManualClock(time.time())


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def chain(request, clock, model):
    anvil = getattr(request, "param", None) == "anvil"
    running = Anvil() if anvil else RunningNetwork(clock, answer=model, instant=True)
    yield running
    running.close()


@pytest.fixture
def buyer(chain):
    account = Account.create()
    chain.faucet(account.address, "10")
    return account


on_both_chains = pytest.mark.parametrize(
    "chain", ["practice", pytest.param("anvil", marks=pytest.mark.peer)], indirect=True
)


def post(chain, step, body):
    return chain.http.post(f"{chain.facilitator_url}/{step}", json=body)


def chat(chain, request=CHAT, paid=None):
    headers = {"PAYMENT-SIGNATURE": encoded(paid["paymentPayload"])} if paid else {}
    return chain.http.post(f"{chain.gateway_url}/chat/completions", json=request, headers=headers)


def encoded(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def header(response, name):
    return json.loads(base64.b64decode(response.headers[name]))


def quoted(chain, **changes):
    response = chat(chain, CHAT | changes)
    assert response.status_code == 402
    return header(response, "PAYMENT-REQUIRED")["accepts"][0]


def sdk_payment(version, account):
    signer, terms = EthAccountSigner(account), offer(SELLER, "1")
    if version == 2:
        asked = PaymentRequirements.model_validate(terms)
        payload = ExactEvmScheme(signer).create_payment_payload(asked)
        return PaymentPayload(accepted=asked, payload=payload), asked
    old = {"network": "practice", "maxAmountRequired": terms.pop("amount"), "resource": "/"}
    asked = PaymentRequirementsV1.model_validate(terms | old)
    payload = ExactEvmSchemeV1(signer).create_payment_payload(asked)
    return PaymentPayloadV1(scheme="exact", network="practice", payload=payload), asked


@on_both_chains
@pytest.mark.parametrize("version", [2, 1])
def test_the_sdk_pays_once_with_no_eth(chain, buyer, version):
    facilitator = HTTPFacilitatorClientSync(FacilitatorConfig(url=chain.facilitator_url))
    kinds = {(kind.x402_version, kind.network) for kind in facilitator.get_supported().kinds}
    assert kinds == {(2, PRACTICE.caip2), (1, "practice")}
    paid = sdk_payment(version, buyer)
    assert facilitator.verify(*paid).is_valid
    receipt = facilitator.settle(*paid)
    assert chain.rpc("eth_getTransactionReceipt", receipt.transaction)["status"] == "0x1"
    assert not facilitator.verify(*paid).is_valid
    assert not facilitator.settle(*paid).success
    assert chain.transfers()[1:] == [(buyer.address, SELLER, 1)]
    assert chain.balance(buyer.address) == 9
    assert chain.rpc("eth_getBalance", buyer.address, "latest") == "0x0"


@pytest.mark.parametrize("version", [2, 1])
def test_a_refusal_names_its_reason(chain, buyer, version):
    facilitator = HTTPFacilitatorClientSync(FacilitatorConfig(url=chain.facilitator_url))
    spent, unfunded = sdk_payment(version, buyer), sdk_payment(version, Account.create())
    facilitator.settle(*spent)
    for paid, reason in ((spent, "nonce_already_used"), (unfunded, "insufficient_balance")):
        assert reason in facilitator.verify(*paid).invalid_reason
        assert reason in facilitator.settle(*paid).error_reason


@on_both_chains
def test_after_a_jump_old_authorizations_expire_and_fresh_ones_pay(chain, buyer, clock):
    advance = getattr(chain, "advance", clock.advance)
    old = payment(buyer, offer(SELLER, "1"), clock.now())
    advance(3 * DAY)
    now = int(chain.rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16)
    early = payment(buyer, offer(SELLER, "1"), now + HOUR)
    assert "valid_before" in post(chain, "settle", old).json()["errorReason"]
    assert "valid_after" in post(chain, "settle", early).json()["errorReason"]
    assert post(chain, "settle", payment(buyer, offer(SELLER, "2"), now)).json()["success"]
    assert chain.balance(SELLER) == 2


def test_fifty_callers_at_once_neither_lose_nor_repeat_a_payment(chain, buyer, clock):
    payments = [payment(buyer, offer(SELLER, "0.5"), clock.now()) for _ in range(25)]
    with ThreadPoolExecutor(50) as pool:
        receipts = list(pool.map(lambda body: post(chain, "settle", body).json(), payments * 2))
    assert sum(receipt["success"] for receipt in receipts) == 20
    assert (chain.balance(buyer.address), chain.balance(SELLER)) == (0, 10)


def test_other_networks_and_tokens_are_refused(chain, buyer, clock):
    elsewhere = payment(buyer, offer(SELLER, "1", BASE), clock.now(), BASE)
    other_token = payment(buyer, offer(SELLER, "1") | {"asset": SELLER}, clock.now())
    assert post(chain, "verify", elsewhere).json()["invalidReason"] == "invalid_network"
    assert not post(chain, "settle", other_token).json()["success"]


def test_malformed_input_is_explained(chain, buyer, clock):
    for path in ("rpc", "faucet", "facilitator/settle", "v1/chat/completions"):
        for body in (b"", b"\xff", b"[]", b"{}", b"[" * 100_000):
            response = chain.http.post(f"{chain.url}/{path}", content=body)
            assert (response.status_code, bool(response.json()["error"]["message"])) == (400, True)
    good = payment(buyer, offer(SELLER, "1"), clock.now())
    for field in good["paymentPayload"]["payload"]["authorization"]:
        bad = copy.deepcopy(good)
        bad["paymentPayload"]["payload"]["authorization"][field] = "soon"
        response = post(chain, "verify", bad)
        assert response.status_code == 400
        assert f"authorization.{field}" in response.text
    for field in good["paymentRequirements"]:
        for value in (None, "", "x", {"name": 1, "version": []}):
            bad = good | {"paymentRequirements": good["paymentRequirements"] | {field: value}}
            response = post(chain, "settle", bad)
            assert response.status_code == 400 or response.json()["success"] is False
    assert chat(chain, CHAT | {"stream": True}).status_code == 400
    assert chat(chain, CHAT | {"max_tokens": -1}).status_code == 400
    assert chat(chain, paid={"paymentPayload": "nothing"}).status_code == 400


def test_the_sdk_client_buys_a_completion(chain, buyer):
    client = x402Client().register(PRACTICE.caip2, ExactEvmScheme(EthAccountSigner(buyer)))
    client.set_spend_controls(False)

    async def buy():
        async with x402HttpxClient(client) as http:
            return await http.post(f"{chain.gateway_url}/chat/completions", json=CHAT)

    response = asyncio.run(buy())
    assert "stand-in" in response.json()["choices"][0]["message"]["content"]
    assert header(response, "PAYMENT-RESPONSE")["success"]
    price = Decimal(quoted(chain)["amount"]) / 10**6
    assert chain.transfers()[1:] == [(buyer.address, chain.gateway_address, price)]


def test_a_quote_is_the_input_and_a_tenth_of_the_output_at_list_price(chain, clock):
    def price(**changes):
        return int(quoted(chain, **changes)["amount"])

    usual = price(max_tokens=10_000)
    # gpt-5.2 lists at $1.75 for a million tokens in, and $14 for a million out.
    assert price(max_completion_tokens=20_000) - usual == 14_000
    longer = [{"role": "user", "content": "Hello." + "four" * 4000}]
    assert price(max_tokens=10_000, messages=longer) - usual == 7000
    clock.advance(DAY)
    assert price(max_tokens=10_000, model="gpt-5.2") == usual
    assert price(max_tokens=1) == price(model="nobody/unheard-of") == 1000


def test_the_same_payment_gets_the_same_answer(chain, buyer, clock, model):
    paid = payment(buyer, quoted(chain), clock.now())
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: chat(chain, paid=paid), range(4)))
    clock.advance(DAY)
    responses.append(chat(chain, paid=paid))
    assert {response.json()["id"] for response in responses} == {"answer 1"}
    assert len({response.headers["PAYMENT-RESPONSE"] for response in responses}) == 1
    assert chat(chain, CHAT | {"max_tokens": 9}, paid).status_code == 409
    assert (model.calls, len(chain.transfers())) == (1, 2)


def test_an_answer_that_failed_can_be_collected_later(chain, buyer, clock, model):
    paid, model.broken = payment(buyer, quoted(chain), clock.now()), True
    failed = chat(chain, paid=paid)
    assert (failed.status_code, header(failed, "PAYMENT-RESPONSE")["success"]) == (502, True)
    model.broken = False
    assert chat(chain, paid=paid).status_code == 200
    assert len(chain.transfers()) == 2


def test_no_answer_without_the_full_price(chain, buyer, clock, model):
    short = payment(buyer, quoted(chain) | {"amount": "1"}, clock.now())
    unfunded = payment(Account.create(), quoted(chain), clock.now())
    for paid, reason in ((short, "value"), (unfunded, "insufficient_balance")):
        response = chat(chain, paid=paid)
        assert response.status_code == 402
        assert reason in header(response, "PAYMENT-REQUIRED")["error"]
    assert (model.calls, chain.balance(buyer.address)) == (0, 10)
