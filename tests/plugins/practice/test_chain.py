"""The chain and its token, through JSON-RPC."""

import secrets
import time
from decimal import Decimal
from importlib.resources import files

import pytest
from eth_abi import decode
from eth_account import Account
from eth_hash.auto import keccak
from web3 import Web3
from web3.exceptions import ContractLogicError

from automaton.core.clock import DAY, ManualClock
from automaton.money.networks import BASE, BASE_SEPOLIA, PRACTICE
from automaton.plugins.practice.chain import calldata, contracts, initialize
from tests.support.practice import NOBODY, TRANSFER, RpcError, RunningNetwork, sign_for_token

USED = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5"
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
VRS = ["uint8", "bytes32", "bytes32"]
BOB = Account.create().address


@pytest.fixture
def clock():
    return ManualClock(int(time.time()))


@pytest.fixture
def chain(clock):
    running = RunningNetwork(clock, instant=True)
    yield running
    running.close()


@pytest.fixture
def alice(chain):
    account = Account.create()
    chain.faucet(account.address, "10", wei=10**18)
    return account


def call(chain, data):
    output = chain.rpc("eth_call", {"to": chain.network.usdc, "data": "0x" + data.hex()}, "latest")
    return bytes.fromhex(output[2:])


def signed(chain, account, data=b"", **changes):
    transaction = {
        "to": PRACTICE.usdc,
        "data": data,
        "gas": 200_000,
        "gasPrice": int(chain.rpc("eth_gasPrice"), 16),
        "nonce": int(chain.rpc("eth_getTransactionCount", account.address, "pending"), 16),
        "chainId": PRACTICE.chain_id,
    }
    return account.sign_transaction(transaction | changes).raw_transaction.to_0x_hex()


def send(chain, account, data=b"", **changes):
    sent = chain.rpc("eth_sendRawTransaction", signed(chain, account, data, **changes))
    return chain.rpc("eth_getTransactionReceipt", sent)


def authorization(payer, after=0, before=2**40, nonce=None, form="vrs", signer=None):
    types = ["address", "address", "uint256", "uint256", "uint256", "bytes32"]
    names = ["from", "to", "value", "validAfter", "validBefore", "nonce"]
    values = [payer.address, BOB, 10**6, after, before, nonce or secrets.token_bytes(32)]
    fields = list(zip(types, names, values, strict=True))
    proof = sign_for_token(signer or payer, "TransferWithAuthorization", fields)
    if form == "bytes":
        types, values = [*types, "bytes"], [*values, bytes(proof.signature)]
    else:
        v, s = (55 - proof.v, CURVE_ORDER - proof.s) if form == "high s" else (proof.v, proof.s)
        types, values = types + VRS, [*values, v, proof.r.to_bytes(32), s.to_bytes(32)]
    return calldata("transferWithAuthorization", types, values)


def latest(chain):
    block = chain.rpc("eth_getBlockByNumber", "latest", False)
    return int(block["number"], 16), int(block["timestamp"], 16)


@pytest.mark.parametrize("contract", contracts(PRACTICE, bytes(20)), ids=lambda each: each.name)
@pytest.mark.peer
def test_the_committed_code_is_what_the_source_compiles_to(contract):
    import vyper

    source = files("automaton.plugins.practice").joinpath(f"{contract.name}.vy").read_text()
    compiled = vyper.compile_code(source, output_formats=["bytecode_runtime"])
    assert compiled["bytecode_runtime"] == "0x" + contract.code.hex()


@pytest.mark.parametrize(
    ("network", "separator"),
    [
        (BASE, "02fa7265e7c5d81118673727957699e4d68f74cd74b7db77da710fe8a2c7834f"),
        (BASE_SEPOLIA, "71f17a3b2ff373b803d70a5a07c046c1a2bc8e89c09ef722fcb047abe94c9818"),
    ],
)
def test_it_stands_in_for_a_public_network(clock, network, separator):
    chain = RunningNetwork(clock, network, instant=True)
    assert call(chain, calldata("DOMAIN_SEPARATOR", [], [])).hex() == separator
    assert int(chain.rpc("eth_chainId"), 16) == int(chain.rpc("net_version")) == network.chain_id
    chain.close()


def test_the_token_describes_itself_and_only_the_faucet_mints(chain, alice):
    facts = [
        ("name", "string", PRACTICE.usdc_name),
        ("version", "string", "2"),
        ("symbol", "string", "USDC"),
        ("decimals", "uint8", 6),
        ("totalSupply", "uint256", 10**7),
    ]
    for name, type_, value in facts:
        assert decode([type_], call(chain, calldata(name, [], []))) == (value,)
    mint = calldata("mint", ["address", "uint256"], [BOB, 1])
    for forbidden in (
        mint,
        initialize(PRACTICE, bytes.fromhex(alice.address[2:])),
    ):
        assert send(chain, alice, forbidden)["status"] == "0x0"
    assert chain.transfers() == [(NOBODY, alice.address, Decimal(10))]


@pytest.mark.parametrize(("form", "selector"), [("vrs", "e3ee160e"), ("bytes", "cf092995")])
def test_an_authorization_pays_once(chain, alice, form, selector):
    data = authorization(alice, form=form)
    assert data[:4].hex() == selector
    assert [log["topics"][0] for log in send(chain, alice, data)["logs"]] == [USED, TRANSFER]
    again = send(chain, alice, data)
    assert (again["status"], again["logs"], chain.balance(BOB)) == ("0x0", [], 1)


def test_the_token_refuses_what_usdc_refuses(chain, alice, clock):
    now, stranger = int(clock.now()), Account.create()
    assert call(chain, authorization(alice, now - 1, now + 1)) == b""
    refused = {
        "not yet valid": authorization(alice, after=now),
        "is expired": authorization(alice, before=now),
        "'s' value": authorization(alice, form="high s"),
        "invalid signature": authorization(alice, signer=stranger, form="bytes"),
        "exceeds balance": authorization(stranger),
        "^execution reverted$": calldata("unknown", [], []),
    }
    for reason, data in refused.items():
        with pytest.raises(RpcError, match=reason) as raised:
            call(chain, data)
        assert raised.value.code == 3


def test_a_canceled_authorization_cannot_pay(chain, alice):
    nonce, types = secrets.token_bytes(32), ["address", "bytes32"]
    fields = [("address", "authorizer", alice.address), ("bytes32", "nonce", nonce)]
    proof = sign_for_token(alice, "CancelAuthorization", fields)
    values = [alice.address, nonce, proof.v, proof.r.to_bytes(32), proof.s.to_bytes(32)]
    (log,) = send(chain, alice, calldata("cancelAuthorization", types + VRS, values))["logs"]
    assert log["topics"][0] == "0x" + keccak(b"AuthorizationCanceled(address,bytes32)").hex()
    assert call(chain, calldata("authorizationState", types, values[:2]))[-1] == 1
    with pytest.raises(RpcError, match="used or canceled"):
        call(chain, authorization(alice, nonce=nonce))


def test_block_time_follows_the_clock(chain, clock):
    for _ in range(10):
        chain.faucet(BOB, "1")
    chain.mine(2000)
    assert latest(chain) == latest(chain) == (2010, clock.now())
    clock.advance(30 * DAY)
    assert latest(chain) == (2011, clock.now())
    clock.advance(-DAY)
    chain.mine(1)
    assert latest(chain) == (2012, clock.now() + DAY)


def test_past_blocks_keep_their_state_and_logs(chain, alice):
    chain.mine(3000)
    paid = send(chain, alice, authorization(alice))
    chain.faucet(BOB, "2")
    number, to_bob = int(paid["blockNumber"], 16), "0x" + BOB[2:].rjust(64, "0")
    assert [chain.balance(BOB, hex(number + step)) for step in (-1, 0, 1)] == [0, 1, 3]
    with pytest.raises(RpcError, match="header not found"):
        chain.balance(BOB, hex(number + 2))
    assert chain.rpc("eth_getBlockByNumber", hex(number + 2), False) is None

    def found(**criteria):
        logs = chain.rpc("eth_getLogs", {"fromBlock": "earliest"} | criteria)
        return [int(log["blockNumber"], 16) for log in logs]

    assert found(topics=[TRANSFER, None, to_bob]) == [number, number + 1]
    assert found(topics=[[USED, TRANSFER]], toBlock=hex(number)) == [1, number, number]
    assert found(address=[BOB, PRACTICE.usdc], fromBlock=hex(number + 1)) == [number + 1]
    assert found(address=BOB) == []
    assert chain.rpc("eth_getLogs", {"blockHash": paid["blockHash"]}) == paid["logs"]


def test_web3_sends_and_reads(chain, alice):
    web3 = Web3(Web3.HTTPProvider(chain.rpc_url))
    inputs = [{"name": "to", "type": "address"}, {"name": "value", "type": "uint256"}]
    abi = [{"type": "function", "name": "transfer", "inputs": inputs, "outputs": []}]
    transfer = web3.eth.contract(PRACTICE.usdc, abi=abi).functions.transfer
    built = transfer(BOB, 10**6).build_transaction({"from": alice.address, "nonce": 0})
    sent = web3.eth.send_raw_transaction(alice.sign_transaction(built).raw_transaction)
    receipt = web3.eth.wait_for_transaction_receipt(sent)
    assert (receipt.status, receipt["from"], chain.balance(BOB)) == (1, alice.address, 1)
    fee = receipt.gasUsed * receipt.effectiveGasPrice
    assert web3.eth.get_balance(alice.address) == 10**18 - fee
    block = web3.eth.get_block(receipt.blockHash, full_transactions=True)
    assert block.transactions == [web3.eth.get_transaction(sent)]
    assert block.parentHash == web3.eth.get_block(block.number - 1).hash
    with pytest.raises(ContractLogicError, match="exceeds balance"):
        transfer(BOB, 10**9).estimate_gas({"from": alice.address})


def test_a_contract_can_be_deployed(chain, alice):
    returns_one_byte = bytes.fromhex("60015ff3")
    created = send(chain, alice, returns_one_byte, to=b"")["contractAddress"]
    assert chain.rpc("eth_getCode", created, "latest") == "0x00"


@pytest.mark.parametrize("opcodes", ["42", "43", "6001430340"], ids=["time", "number", "hash"])
def test_a_call_that_reads_its_block_is_answered_anew_in_each(chain, clock, opcodes):
    returns_it, answers = {"data": f"0x{opcodes}5f5260205ff3"}, set()
    for _ in range(3):
        clock.advance(1)
        answers.add(chain.rpc("eth_call", returns_it, "latest"))
    assert len(answers) == 3


def test_an_invalid_transaction_is_refused_and_not_mined(chain, alice):
    send(chain, alice, to=BOB, value=1)
    before = latest(chain)
    refused = {
        "nonce too low": signed(chain, alice, nonce=0),
        "nonce too high": signed(chain, alice, nonce=9),
        "invalid chain id": signed(chain, alice, chainId=BASE.chain_id),
        "insufficient funds": signed(chain, Account.create()),
        "intrinsic gas": signed(chain, alice, gas=100),
        "base fee": signed(chain, alice, gasPrice=1),
        "invalid transaction": "0x02c0",
    }
    for reason, raw in refused.items():
        with pytest.raises(RpcError, match=reason):
            chain.rpc("eth_sendRawTransaction", raw)
    assert latest(chain) == before


def test_each_request_in_a_batch_gets_its_own_answer(chain):
    cases = [
        ("eth_chainId", [], None),
        ("eth_sendTransaction", [{}], -32601),
        ("eth_getBalance", [], -32602),
        ("eth_getBalance", ["0x12", "latest"], -32602),
        ("eth_getBlockByNumber", [{}], -32602),
        ("eth_call", [{"to": BOB, "value": "0x1"}], -32000),
        ("eth_getLogs", [{"topics": "none"}], -32602),
        ("eth_getLogs", [{"fromBlock": "0x5", "toBlock": "0x1"}], -32602),
    ]
    batch = [{"id": n, "method": name, "params": p} for n, (name, p, _) in enumerate(cases)]
    replies = chain.http.post(chain.rpc_url, json=batch).json()
    assert [(reply["id"], reply.get("error", {}).get("code")) for reply in replies] == [
        (n, code) for n, (*_, code) in enumerate(cases)
    ]
