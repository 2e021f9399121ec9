"""The practice registries, held against the selectors and topics of the real ones."""

import time
from importlib.resources import files
from unittest import mock

import pytest
from eth_account import Account

from automaton.core.clock import ManualClock
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.money.contracts import ContractFunction
from automaton.money.keys import Fee, Signer
from automaton.money.networks import BASE, BASE_SEPOLIA, PRACTICE
from automaton.plugins.erc8004 import registries
from automaton.plugins.practice import chain as practice_chain
from automaton.plugins.practice.chain import calldata, contracts
from automaton.plugins.practice.network import PracticeNetwork
from tests.support.practice import Node, RpcError, ServerThread
from tests.support.registry import Registrant

# Computed from the ABI files of erc-8004/erc-8004-contracts, version 2.0.0.
SELECTORS = {
    "identity": {
        "register()": "1aa3a008",
        "register(string)": "f2c298be",
        "register(string,(string,bytes)[])": "8ea42286",
        "setAgentURI(uint256,string)": "0af28bd3",
        "tokenURI(uint256)": "c87b56dd",
        "ownerOf(uint256)": "6352211e",
        "balanceOf(address)": "70a08231",
        "getMetadata(uint256,string)": "cb4799f2",
        "setMetadata(uint256,string,bytes)": "466648da",
        "getAgentWallet(uint256)": "00339509",
        "setAgentWallet(uint256,address,uint256,bytes)": "2d1ef5ae",
        "unsetAgentWallet(uint256)": "3fddcf19",
        "isAuthorizedOrOwner(address,uint256)": "d95e72be",
        "getVersion()": "0d8e6e2c",
    },
    "reputation": {
        "giveFeedback(uint256,int128,uint8,string,string,string,string,bytes32)": "3c036a7e",
        "revokeFeedback(uint256,uint64)": "4ab3ca99",
        "appendResponse(uint256,address,uint64,string,bytes32)": "c2349ab2",
        "getSummary(uint256,address[],string,string)": "81bbba58",
        "readFeedback(uint256,address,uint64)": "232b0810",
        "readAllFeedback(uint256,address[],string,string,bool)": "d9d84224",
        "getResponseCount(uint256,address,uint64,address[])": "6e04cacd",
        "getClients(uint256)": "42dd519c",
        "getLastIndex(uint256,address)": "f2d81759",
        "getIdentityRegistry()": "bc4d861b",
    },
}
# Each with the number of its indexed arguments.
REGISTERED = "0xca52e62c367d81bb2e328eb795f7c7ba24afb478408a26c0e201d155c449bc4a", 2
URI_UPDATED = "0x3a2c7fffc2cba7582c690e3b82c453ea02a308326a98a3ad7576c606336409fb", 2
METADATA_SET = "0x2c149ed548c6d2993cd73efe187df6eccabe4538091b33adbd25fafdb8a1468b", 2
TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef", 3
NEW_FEEDBACK = "0x6a4a61743519c9d648a14e6493f47dbe3ff1aa29e7785c96c8326a205e58febc", 3
FEEDBACK_REVOKED = "0x25156fd3288212246d8b008d5921fde376c71ed14ac2e072a506eb06fde6d09d", 3
RESPONSE_APPENDED = "0xb1c6be0b5b8aef6539e2fac0fd131a2faa7b49edf8e505b5eb0ad487d56051d4", 3
NONEXISTENT_TOKEN = "0x7e273289"


def events(logs):
    return [(log["topics"][0], len(log["topics"]) - 1) for log in logs]


@pytest.mark.parametrize("name", SELECTORS)
def test_the_practice_registries_have_the_real_selectors(name):
    import vyper

    source = files("automaton.plugins.practice").joinpath(f"{name}.vy").read_text()
    ours = vyper.compile_code(source, output_formats=["method_identifiers"])["method_identifiers"]
    assert {each: f"{int(ours[each], 16):08x}" for each in SELECTORS[name]} == SELECTORS[name]


def test_the_agent_calls_the_real_selectors_at_the_real_addresses():
    functions = [each for each in vars(registries).values() if isinstance(each, ContractFunction)]
    assert len(functions) == 10
    for function in functions:
        is_identity = function.address_on(BASE) == BASE.identity_registry
        selectors = SELECTORS["identity" if is_identity else "reputation"]
        real = selectors[f"{function.name}({function.takes})"]
        assert function.selector.hex() == real
    assert REGISTERED[0] == registries.REGISTERED_TOPIC
    for network, identity, reputation in [
        (BASE, "A169FB4a3325136EB29fA0ceB6D2e539a432", "BAa17C55a88189AE136b182e5fdA19dE9b63"),
        (
            BASE_SEPOLIA,
            "A818BFB912233c491871b3d84c89A494BD9e",
            "B663056A597Dffe9eCcC1965A193B7388713",
        ),
    ]:
        assert registries.OWNER_OF(0).on(network)["to"] == f"0x8004{identity}"
        assert registries.GET_CLIENTS(0).on(network)["to"] == f"0x8004{reputation}"


def test_the_signer_signs_no_call_that_it_does_not_know():
    signer = Signer(bytes(Account.create().key), PRACTICE, ManualClock(0))
    give_away = ContractFunction(registries.REGISTER.address_on, "approve", "address,uint256")
    with pytest.raises(AutomatonError, match="signs no call of approve"):
        signer.sign_contract_call(give_away(signer.address, 0), Fee(0, 100_000, 1))


def test_the_identity_registry(chain):
    alice, bob = Registrant(chain), Registrant(chain)
    at = alice.identity

    def wallet():
        return bob.read(at, "getAgentWallet(uint256)", ["address"], 0)[0]

    with pytest.raises(RpcError) as missing:
        alice.read(at, "ownerOf(uint256)", ["address"], 0)
    assert missing.value.data.startswith(NONEXISTENT_TOKEN)
    assert events(alice.send(at, "register()")) == [TRANSFER, REGISTERED, METADATA_SET]
    alice.send(at, "register(string,(string,bytes)[])", "ipfs://x", [("colour", b"red")])
    assert alice.read(at, "getMetadata(uint256,string)", ["bytes"], 1, "colour") == (b"red",)
    assert alice.read(at, "balanceOf(address)", ["uint256"], alice.address) == (2,)
    assert events(alice.send(at, "setAgentURI(uint256,string)", 0, "new")) == [URI_UPDATED]
    assert (alice.uri_of(0), alice.uri_of(1), wallet()) == (
        "new",
        "ipfs://x",
        alice.address.lower(),
    )
    with pytest.raises(RpcError, match="Not authorized"):
        bob.read(at, "setAgentURI(uint256,string)", [], 0, "mine")
    with pytest.raises(RpcError, match="reserved key"):
        alice.read(at, "setMetadata(uint256,string,bytes)", [], 0, "agentWallet", b"x")

    deadline = int(chain.rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16) + 200
    fields = {"agentId": 0, "newWallet": bob.address, "owner": alice.address, "deadline": deadline}
    kinds = [
        {"name": k, "type": "address" if isinstance(v, str) else "uint256"}
        for k, v in fields.items()
    ]
    domain = {
        "name": "ERC8004IdentityRegistry",
        "version": "1",
        "chainId": PRACTICE.chain_id,
        "verifyingContract": at,
    }
    forged, consent = (
        each.account.sign_typed_data(domain, {"AgentWalletSet": kinds}, fields).signature
        for each in (alice, bob)
    )
    setting = "setAgentWallet(uint256,address,uint256,bytes)"
    with pytest.raises(RpcError, match="invalid wallet sig"):
        alice.read(at, setting, [], 0, bob.address, deadline, forged)
    alice.send(at, setting, 0, bob.address, deadline, consent)
    assert wallet() == bob.address.lower()
    alice.send(at, "transferFrom(address,address,uint256)", alice.address, bob.address, 0)
    assert bob.read(at, "ownerOf(uint256)", ["address"], 0) == (bob.address.lower(),)
    assert int(wallet(), 16) == 0


def test_the_reputation_registry(chain):
    seller, buyer = Registrant(chain), Registrant(chain)
    at, agent = seller.reputation, seller.register("")
    giving = "giveFeedback(uint256,int128,uint8,string,string,string,string,bytes32)"

    def summary(clients, tag):
        signature = "getSummary(uint256,address[],string,string)"
        return buyer.read(at, signature, ["uint64", "int128", "uint8"], agent, clients, tag, "")

    for who, rated, reason in [
        (seller, agent, "Self-feedback not allowed"),
        (buyer, 9, "reverted"),
    ]:
        with pytest.raises(RpcError, match=reason):
            who.read(at, giving, [], rated, 100, 0, "", "", "", "", bytes(32))
    assert events(buyer.rate(agent, 100)) == [NEW_FEEDBACK]
    buyer.rate(agent, 60)
    buyer.rate(agent, 995, 1, "uptime")
    assert summary([buyer.address], "starred") == (2, 80, 0)
    assert summary([buyer.address], "") == (3, 86, 0)
    with pytest.raises(RpcError, match="clientAddresses required"):
        summary([], "")
    assert events(buyer.send(at, "revokeFeedback(uint256,uint64)", agent, 1)) == [FEEDBACK_REVOKED]
    lists = ["address[]", "uint64[]", "int128[]", "uint8[]", "string[]", "string[]", "bool[]"]
    reading = "readAllFeedback(uint256,address[],string,string,bool)"
    assert buyer.read(at, reading, lists, agent, [], "", "", False)[1:] == (
        (2, 3), (60, 995), (0, 1), ("starred", "uptime"), ("", ""), (False, False)
    )  # fmt: skip
    responding = "appendResponse(uint256,address,uint64,string,bytes32)"
    logged = seller.send(at, responding, agent, buyer.address, 2, "ipfs://sorry", bytes(32))
    assert events(logged) == [RESPONSE_APPENDED]
    counting = "getResponseCount(uint256,address,uint64,address[])"
    counts = [buyer.read(at, counting, ["uint64"], agent, buyer.address, n, []) for n in (1, 2)]
    assert counts == [(0,), (1,)]


def test_a_chain_from_before_the_registries_gains_them_and_keeps_its_money(tmp_path, closing):
    clock, store, holder = ManualClock(time.time()), tmp_path / "chain.db", Account.create().address
    with mock.patch.object(practice_chain, "contracts", lambda *given: contracts(*given)[:1]):
        old = PracticeNetwork(clock, store=store)
    old.faucet(holder, Usd.parse("7"))
    old.close()

    for _ in range(2):
        network = PracticeNetwork(clock, store=store)
        server = ServerThread(network.app)
        node = closing(Node(f"{server.url}/rpc"))
        asked = {
            "to": PRACTICE.reputation_registry,
            "data": "0x" + calldata("getIdentityRegistry", [], []).hex(),
        }
        assert node.rpc("eth_call", asked, "latest").endswith(PRACTICE.identity_registry[2:])
        assert node.rpc("eth_getCode", PRACTICE.identity_registry, "0x1") == "0x"
        assert (node.balance(holder), node.rpc("eth_blockNumber")) == (7, "0x2")
        server.close()
        network.close()
