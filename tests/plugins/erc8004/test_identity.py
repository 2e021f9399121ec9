"""Registering, the registration file and its gas, through the model's tools and the command."""

import json
import shutil
import threading
from decimal import Decimal

import pytest
import rlp

from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.database import Database
from automaton.core.home import Home
from automaton.money import gas
from automaton.money.networks import BASE
from tests.support.market import HTTP, Relay, new_address
from tests.support.owner import SharedClock, wait_until
from tests.support.practice import Anvil, RunningNetwork
from tests.support.provider import HANG_UP, Raw, call
from tests.support.registry import SHOUT, Registrant, registrations, unpacked

PATH = "/.well-known/agent-registration.json"
SENDING = b"eth_sendRawTransaction"


@pytest.fixture
def agent(owner, practice):
    return owner.join(practice, "20")


@pytest.fixture
def node(agent, practice, closing):
    """Stands between the agent and its chain."""
    relay = closing(Relay(practice.url))
    agent.set(chain__rpc_url=f"{relay.origin}/rpc")
    return relay


@pytest.fixture
def on_base(owner, closing):
    """With Base's addresses, confirmations and lack of a faucet."""
    return owner.join(closing(RunningNetwork(SharedClock(owner), BASE)), "20")


def lose_sendings(forward, body):
    return HANG_UP if SENDING in body else forward()


def nonce_of(agent):
    return int(agent.chain.rpc("eth_getTransactionCount", agent.address, "latest"), 16)


def outcomes(agent):
    return [each["outcome"] for each in agent.json("identity")["transactions"]]


def test_an_agent_with_nothing_but_usdc_registers_once_and_its_gas_is_booked(agent, practice):
    Registrant(practice).register("")
    first, second = agent.have_it(
        call("register_erc8004", agent_uri="https://elsewhere.test/card", network="Testnet"),
        call("register_erc8004"),
    )
    assert first.startswith("Registered as agent 1.") and "agent_uri was not used" in first
    assert second.startswith("You are already registered as agent 1.")
    assert registrations(practice)[1:] == [agent.address.lower()]

    shown = agent.json("identity")
    (signed,) = shown["transactions"]
    receipt = practice.rpc("eth_getTransactionReceipt", signed["transaction"])
    fee = int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16)
    assert Decimal(agent.json("report")["gas_eth"]) * 10**18 == fee
    assert (shown["agent_id"], shown["current"], agent.wallet) == (1, True, 20)
    assert signed["transaction"] in agent.do("audit")
    assert "no ratings" in agent.do("identity")
    assert "wallet is on practice" in agent.use("register_erc8004", network="mainnet")


def test_the_file_follows_the_shop_without_a_transaction_and_leaks_nothing(agent, practice):
    agent.set(creator_address=(creator := new_address()))
    agent.use("register_erc8004")
    door, uri = agent.open_shop(), Registrant(practice).uri_of(0)
    assert uri == door + PATH

    def sales():
        reply = agent.during(HTTP.get, uri)
        for private in ("Be useful", "tr a-z", creator, str(agent.home), "gpt-5"):
            assert private not in reply.text
        file = reply.json()
        registry = f"eip155:402402:{practice.network.identity_registry}"
        assert file["registrations"] == [{"agentId": 0, "agentRegistry": registry}]
        assert file["name"] == "Ada" and "AI agent" in file["description"]
        listed = [(s["endpoint"], s["price"]) for s in file["services"] if s["name"] == "x402"]
        assert file["x402Support"] == bool(listed)
        return listed

    assert sales() == []
    agent.use("publish_service", **SHOUT)
    assert sales() == [(f"{door}/services/shout", "0.250000")]
    agent.do("services", "withdraw", "shout")
    assert sales() == []
    assert agent.use("update_agent_card").startswith("It is current.")
    assert nonce_of(agent) == 1


def test_a_moved_door_is_followed_once_an_hour_and_not_while_paused(agent, practice):
    agent.use("register_erc8004")
    reader = Registrant(practice)
    agent.do("pause")
    agent.set(shop__port=1001)
    agent.wait(MINUTE)
    assert "(out of date)" in agent.do("identity")
    agent.do("resume")
    agent.wait(MINUTE)
    agent.set(shop__port=1002)
    agent.wait(MINUTE)
    assert ":1001/" in reader.uri_of(0)
    agent.wait(HOUR)
    assert ":1002/" in reader.uri_of(0)
    agent.set(shop__port=1003)
    assert agent.use("update_agent_card").startswith("Updated.")
    assert ":1003/" in reader.uri_of(0)


def test_the_identity_and_the_hours_rest_that_0_2_0_stored_are_carried_over(agent, practice):
    agent.use("register_erc8004")
    uri, now = agent.json("identity")["uri"], agent.clock.now()
    agent.restart()
    database = Database(Home.at(agent.home).database)
    database.run("DROP TABLE identities")
    database.run("DELETE FROM versions WHERE feature = 'identities'")
    database.keep("identity:practice", {"agent_id": 0, "uri": uri, "registered_at": now})
    database.keep("identity:practice:followed_at", now)

    shown = agent.json("identity")
    assert (shown["agent_id"], shown["uri"], shown["current"]) == (0, uri, True)
    assert database.rows("SELECT key FROM state WHERE key LIKE 'identity%'") == []
    agent.set(shop__port=1001)
    agent.wait(MINUTE)
    assert Registrant(practice).uri_of(0) == uri
    agent.wait(HOUR)
    assert ":1001/" in Registrant(practice).uri_of(0)


def test_a_public_chain_is_told_only_an_address_that_has_led_here(on_base, names, closing):
    agent, chain = on_base, on_base.chain
    agent.use("publish_service", **SHOUT)
    assert f"ETH to {agent.address} on Base" in agent.use("register_erc8004")
    chain.faucet(agent.address, "0", wei=10**16)
    proxy = closing(Relay(agent.open_shop()))
    public = proxy.origin.replace("127.0.0.1", "inner.test")
    proxy.meddle = lambda *_: Raw(502, b"")
    agent.set(shop__public_url=public)
    agent.open_shop()

    assert "lists no services until" in agent.use("register_erc8004")
    assert agent.use("update_agent_card").startswith("Updated.")
    reader = Registrant(chain)
    file = json.loads(unpacked(reader.uri_of(0)))
    assert file["services"] == [{"name": "agentWallet", "endpoint": f"eip155:8453:{agent.address}"}]
    assert file["registrations"][0]["agentId"] == 0

    proxy.meddle = None
    agent.open_shop()
    agent.wait(MINUTE)
    assert reader.uri_of(0) == public + PATH
    assert "127.0.0.1" not in agent.during(HTTP.get, public + PATH).text

    proxy.meddle, sent = lambda *_: Raw(502, b""), nonce_of(agent)
    agent.wait(2 * HOUR)
    agent.open_shop()
    agent.wait(2 * HOUR)
    assert nonce_of(agent) == sent

    proxy.meddle = None
    agent.set(shop__public_url=proxy.origin)
    agent.open_shop()
    agent.wait(2 * HOUR)
    assert "127.0.0.1" not in unpacked(reader.uri_of(0)).decode()


def test_gas_is_capped_and_none_is_spent_while_paused(agent, practice):
    agent.set(treasury__max_gas_daily_eth="0.000001")
    assert "max_gas_daily_eth allows 0.000001 now" in agent.use("register_erc8004")
    agent.set(treasury__max_gas_daily_eth="0.0005")
    agent.do("pause")
    assert "is paused" in agent.attempt("identity", "--register", "--yes").err
    agent.do("resume")
    assert "Add --yes" in agent.attempt("identity", "--register").err
    assert (nonce_of(agent), outcomes(agent)) == (0, [])
    assert "not registered" in agent.do("identity")
    assert agent.json("identity", "--register", "--yes")["agent_id"] == 0


def test_a_frozen_wallet_spends_no_gas(agent, practice):
    thief = Registrant.with_key_of(agent)
    thief.send(practice.network.usdc, "transfer(address,uint256)", new_address(), 1)
    assert "It is frozen" in agent.use("register_erc8004")
    assert outcomes(agent) == []


def test_a_lost_reply_registers_once(agent, node, practice):
    def go_down_after_sending(forward, body):
        reply = forward()
        if SENDING not in body:
            return reply
        node.meddle = lambda *_: HANG_UP
        return HANG_UP

    node.meddle = go_down_after_sending
    assert "outcome is unknown" in agent.use("register_erc8004")
    shown = agent.json("identity")
    assert "cannot be read" in shown["unreadable"] and shown["agent_id"] is None
    node.meddle = None
    agent.wait(10 * MINUTE)
    assert agent.json("identity")["agent_id"] == 0
    assert "already registered" in agent.use("register_erc8004")
    assert len(registrations(practice)) == 1


def test_a_lost_request_is_resent_but_not_while_paused_nor_past_the_cap(agent, node, practice):
    node.meddle = lose_sendings
    results = agent.have_it(call("register_erc8004"), call("register_erc8004"))
    assert "outcome is unknown" in results[0] and results[0] == results[1]
    node.meddle = None
    agent.do("pause")
    agent.wait(MINUTE)
    agent.wait(2 * DAY)
    agent.set(treasury__max_gas_daily_eth="0")
    agent.do("resume")
    agent.wait(MINUTE)
    assert registrations(practice) == []
    agent.set(treasury__max_gas_daily_eth="0.0005")
    agent.wait(MINUTE)
    assert (agent.json("identity")["agent_id"], outcomes(agent)) == (0, ["mined"])
    assert agent.json("report", "--days", 1)["gas_eth"] != "0"


@pytest.mark.peer
@pytest.mark.parametrize("arrives", [True, False], ids=["after sending", "before sending"])
def test_kill_9_while_registering_registers_once(agent, node, practice, provider, arrives):
    killed = threading.Event()

    def kill(forward, body):
        if SENDING not in body:
            return forward()
        if arrives:
            forward()
        process.kill()
        killed.set()
        return HANG_UP

    node.meddle = kill
    provider.script = [call("register_erc8004")] * 2
    agent.do("say", "Register.")
    process = agent.start("run")
    wait_until(killed.is_set)
    agent.outlive(process)
    node.meddle = None
    agent.settle()
    assert "as agent 0" in provider.results()[-1]
    assert (len(registrations(practice)), outcomes(agent)) == (1, ["mined"])


def test_an_unsent_registration_holds_up_no_withdrawal(agent, node, practice):
    node.meddle = lose_sendings
    agent.use("register_erc8004")
    node.meddle = None
    agent.set(chain__facilitator_url="none")
    agent.do("withdraw", "--to", (home := new_address()), "--amount", "5", "--yes")
    assert practice.balance(home) == 5
    agent.wait(MINUTE)
    assert '"Register the agent" was displaced' in agent.provider.text_of()
    assert agent.use("register_erc8004").startswith("Registered as agent 0.")
    assert (outcomes(agent), len(registrations(practice))) == (["displaced", "mined"], 1)


class Pool:
    """A node's queue, in which a transaction waits while it offers less than `needed`."""

    def __init__(self, agent):
        self.agent, self.price, self.needed, self.waiting = agent, 0, 10**9, {}

    def __call__(self, forward, body):
        asked = json.loads(body)
        method, params = asked.get("method"), asked.get("params")
        if method == "eth_gasPrice":
            return Raw(200, {"result": hex(self.price)})
        if method == "eth_getTransactionCount" and params[1] == "pending":
            return Raw(200, {"result": hex(nonce_of(self.agent) + len(self.waiting))})
        if method != "eth_sendRawTransaction":
            return forward()
        nonce, price = map(int.from_bytes, rlp.decode(bytes.fromhex(params[0][2:]))[:2])
        if nonce in self.waiting and price < 1.1 * self.waiting[nonce][0]:
            return Raw(200, {"error": {"message": "replacement transaction underpriced"}})
        if nonce >= nonce_of(self.agent):
            self.waiting[nonce] = price, forward
        while self.waiting.get(nonce := nonce_of(self.agent), (0,))[0] >= self.needed:
            self.waiting.pop(nonce)[1]()
        return Raw(200, {"result": "0x"})


@pytest.mark.parametrize("stuck", ["registration", "withdrawal", "both"])
def test_a_rise_in_the_price_of_gas_holds_up_no_withdrawal(agent, node, practice, stuck):
    agent.set(chain__facilitator_url="none")
    practice.faucet(agent.address, "0", wei=10**16)
    withdrawal = ("withdraw", "--to", (home := new_address()), "--amount", "5", "--yes")
    node.meddle = pool = Pool(agent)
    pool.price = 10**8
    if stuck != "withdrawal":
        assert "outcome is unknown" in agent.use("register_erc8004")
    if stuck != "registration":
        assert "not confirmed" in agent.attempt(*withdrawal).err
    assert len(pool.waiting) == 1 + (stuck == "both")
    pool.price = pool.needed
    agent.do(*withdrawal)
    agent.wait(MINUTE)
    assert (practice.balance(home), agent.wallet, registrations(practice)) == (5, 15, [])


@pytest.mark.peer
def test_a_real_node_lets_a_withdrawal_replace_what_is_stuck(owner, closing):
    agent, home = owner.join(anvil := closing(Anvil()), "20"), new_address()
    anvil.faucet(agent.address, "0", wei=10**17)
    agent.set(chain__facilitator_url="none", treasury__max_gas_daily_eth="0.01")
    anvil.rpc("evm_setAutomine", False)
    assert "outcome is unknown" in agent.use("register_erc8004")
    withdrawal = ("withdraw", "--to", home, "--yes")
    assert "not confirmed" in agent.attempt(*withdrawal).err
    anvil.rpc("anvil_setNextBlockBaseFeePerGas", hex(10**11))
    anvil.mine()
    agent.attempt(*withdrawal)
    anvil.mine()
    assert (anvil.balance(home), registrations(anvil)) == (20, [])


def test_a_payment_whose_nonce_a_registration_took_is_signed_anew(agent, node, practice):
    agent.set(chain__facilitator_url="none")
    practice.faucet(agent.address, "0", wei=10**16)
    withdrawal = ("withdraw", "--to", (home := new_address()), "--amount", "5", "--yes")
    node.meddle = lose_sendings
    assert agent.attempt(*withdrawal).status == 1
    node.meddle = None
    agent.do("identity", "--register", "--yes")
    agent.do(*withdrawal)
    assert (practice.balance(home), nonce_of(agent)) == (5, 2)


def test_the_owner_may_use_the_key_elsewhere(agent, node, practice):
    node.meddle = lose_sendings
    agent.use("register_erc8004")
    elsewhere = Registrant.with_key_of(agent)
    elsewhere.transact(new_address(), b"")
    node.meddle = None
    assert "outcome is unknown" in agent.use("register_erc8004")
    agent.wait(11 * MINUTE)
    assert agent.use("register_erc8004").startswith("Registered as agent 0.")

    giving = "transferFrom(address,address,uint256)"
    elsewhere.send(elsewhere.identity, giving, agent.address, new_address(), 0)
    agent.wait(11 * MINUTE)
    assert "no longer this wallet's" in agent.use("update_agent_card")
    assert "no longer this wallet's" in agent.do("identity")
    assert agent.use("register_erc8004").startswith("Registered as agent 1.")


def test_a_restored_home_finds_its_identity_and_ignores_a_gift(agent, practice, tmp_path):
    stranger = Registrant(practice)
    giving = "transferFrom(address,address,uint256)"
    stranger.send(stranger.identity, giving, stranger.address, agent.address, stranger.register(""))
    agent.restart()
    backup = shutil.copytree(
        agent.home, tmp_path / "backup", ignore=shutil.ignore_patterns("*bell*")
    )
    assert agent.use("register_erc8004").startswith("Registered as agent 1.")
    agent.restart()
    agent.home = backup
    assert agent.use("register_erc8004").startswith("You are already registered as agent 1.")
    assert len(registrations(practice)) == 2


def test_gas_from_an_earlier_release_stays_on_the_books(tmp_path):
    database = Database(tmp_path / "state.db")
    database.migrate("gas", gas._MIGRATIONS[:1])
    for payment, paid in [(7, 40), (8, None)]:
        database.run(
            "INSERT INTO gas VALUES (NULL, 1, 'base', ?, '0xaa', '0xbb', 100, ?)", payment, paid
        )
    kept = gas.Transactions(database, None)
    assert kept.spent_wei("base") == 140
    assert kept.open("base") == [kept.standing("base", "payment 8")]
    assert kept.standing("base", "payment 7").raw == "0xaa"


def test_without_a_network_there_is_no_identity(ada):
    assert "config set network" in ada.attempt("identity").err
    assert "on no network" in ada.use("register_erc8004")
    assert "register_erc8004" not in ada.provider.requests[0]["messages"][0]["content"]
