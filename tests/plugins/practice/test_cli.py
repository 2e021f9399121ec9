"""`automaton practice`, as its user runs it."""

import base64
import json
import signal
import subprocess
import sys
import time
from decimal import Decimal

import pytest
from eth_account import Account

from automaton.core.errors import InputError
from automaton.core.fields import parse_address
from automaton.core.serving import listen
from automaton.money.networks import PRACTICE
from tests.support.practice import Node, offer, payment

ADDRESS = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
CHAT = {"model": "llama3", "messages": [{"role": "user", "content": "Hello."}]}


def serve(owner, port, *more):
    process = owner.start("practice", "serve", "--port", str(port), "--json", *more)
    return process, json.loads(process.stdout.readline())


@pytest.mark.peer
def test_the_network_survives_a_kill(owner, provider):
    process, ready = serve(owner, 0, "--upstream", provider.url)
    origin = ready["rpc_url"].removesuffix("/rpc")
    assert ready == {
        "rpc_url": f"{origin}/rpc",
        "facilitator_url": f"{origin}/facilitator",
        "chain_id": PRACTICE.chain_id,
        "usdc_address": PRACTICE.usdc,
        "usdc_name": PRACTICE.usdc_name,
        "usdc_version": PRACTICE.usdc_version,
        "gateway_url": f"{origin}/v1",
        "identity_registry": PRACTICE.identity_registry,
        "reputation_registry": PRACTICE.reputation_registry,
    }
    port, node, buyer = origin.rpartition(":")[2], Node(ready["rpc_url"]), Account.create()
    assert "$5.00" in owner.do("practice", "faucet", buyer.address.lower(), "$5", "--port", port)
    owner.do("practice", "faucet", ADDRESS, "0", "--eth", "0.25", "--port", port)
    ether = [int(node.rpc("eth_getBalance", a, "latest"), 16) for a in (buyer.address, ADDRESS)]
    assert ether == [0, 25 * 10**16]

    def settle(body):
        return node.http.post(f"{origin}/facilitator/settle", json=body).json()

    def chat(**headers):
        return node.http.post(f"{origin}/v1/chat/completions", json=CHAT, headers=headers).json()

    spent = payment(buyer, offer(ADDRESS, "1"), time.time())
    assert settle(spent)["success"]
    thought = payment(buyer, chat()["accepts"][0], time.time())["paymentPayload"]
    paid = {"PAYMENT-SIGNATURE": base64.b64encode(json.dumps(thought).encode()).decode()}
    answer = chat(**paid)
    assert answer["choices"][0]["message"]["content"] == "Done."
    block = node.rpc("eth_getBlockByNumber", "latest", True)
    logs = node.rpc("eth_getLogs", {"fromBlock": "0x0"})
    process.kill()
    process.wait()

    process, _ = serve(owner, port)
    assert node.balance(buyer.address) == Decimal("3.999")
    assert node.rpc("eth_getBlockByNumber", block["number"], True) == block
    assert node.rpc("eth_getLogs", {"fromBlock": "0x0"}) == logs
    assert "nonce_already_used" in settle(spent)["errorReason"]
    assert (chat(**paid), provider.requests) == (answer, [CHAT])
    assert settle(payment(buyer, offer(ADDRESS, "1"), time.time()))["success"]
    process.terminate()
    assert (process.communicate(), process.returncode) == (("", ""), 0)
    assert owner.init().status["name"] == "Ada"


@pytest.mark.peer
def test_a_person_gets_a_summary_and_stops_it_with_ctrl_c(owner):
    process = owner.start("practice", "serve", "--port", "0")
    assert "play money" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert "automaton practice faucet" in process.stdout.read()
    assert (process.wait(), process.stderr.read()) == (0, "")


def test_a_port_that_is_taken_or_silent_is_explained(owner, provider):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        ran = owner.attempt("practice", "serve", "--port", port)
    assert (ran.status, "already in use" in ran.err, "--port" in ran.err) == (1, True, True)
    ran = owner.attempt("practice", "faucet", ADDRESS, "1", "--port", port)
    assert (ran.status, f"practice serve --port {port}" in ran.err) == (1, True)


@pytest.mark.parametrize(
    "url",
    ["https://models.example/v1", "http://localhost.example", "http://u:p@127.0.0.1", "11434"],
)
def test_the_upstream_must_be_on_loopback(owner, url):
    ran = owner.attempt("practice", "serve", "--port", 0, "--upstream", url)
    assert (ran.status, "loopback" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["ada", "1"], "not an address"),
        ([ADDRESS, "-1"], "negative"),
        ([ADDRESS, "0"], "zero"),
        ([ADDRESS, "1", "--eth", "lots"], "amount of ETH"),
    ],
)
def test_the_faucet_explains_bad_input(owner, words, complaint):
    ran = owner.attempt("practice", "faucet", *words, "--port", 0)
    assert (ran.status, complaint in ran.err) == (2, True)


def test_an_address_is_read_in_any_form_that_holds_no_typo():
    for typed in (ADDRESS, ADDRESS.lower(), ADDRESS.upper(), f" {ADDRESS}\n"):
        assert parse_address(typed) == ADDRESS
    for typed, complaint in ((ADDRESS[:-1], "39 digits"), (ADDRESS[:-1] + "D", "checksum")):
        with pytest.raises(InputError, match=complaint):
            parse_address(typed)


def test_other_commands_load_none_of_the_network():
    program = "import sys, automaton.cli.main as m; m.application(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    own = {name for name in loaded if name.startswith("automaton.plugins.practice.")}
    assert own == {"automaton.plugins.practice.commands"}
    assert not {"eth", "eth_hash", "x402", "web3", "httpx"} & loaded
