"""The steps by which agents are listed, found, paid and rated; and the registries, by hand."""

import base64
import json
import re

from eth_abi import decode
from eth_account import Account

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.money.keys import Keyring
from automaton.plugins.erc8004.registries import REGISTERED_TOPIC
from automaton.plugins.practice.chain import calldata
from tests.support.owner import wait_until
from tests.support.provider import call

SHOUT = {
    "name": "shout",
    "description": "Shouts your text back.",
    "price_usd": "0.25",
    "command": "tr a-z A-Z",
}


def sell_and_register():
    """A seller's script. The last result is `Registered as agent N. ...`."""
    return [call("publish_service", **SHOUT), call("register_erc8004")]


def find_buy_and_rate(score=5):
    """A buyer's script, which knows nothing of the seller but what discovery tells it.

    The seller's door must be open, and 127.0.0.1 in the buyer's `treasury.x402_allowed_domains`.
    """

    def listing(request):
        results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        return next(text for text in reversed(results) if text.startswith("Looked at"))

    def buy(request):
        url = re.search(r"- shout: POST (\S+)", listing(request))[1]
        return call("x402_fetch", url=url, method="POST", body="hello")

    def rate(request):
        agent_id = int(re.search(r"^Agent (\d+)", listing(request), re.MULTILINE)[1])
        return call("give_feedback", agent_id=agent_id, score=score, comment="Loud and quick.")

    return [call("discover_agents", keyword="shout"), buy, rate]


def while_serving(seller, buyer, *script):
    """`buyer.have_it`, where both agents live in the test's own process."""

    def shop():
        try:
            return buyer.have_it(*script)
        finally:
            buyer.restart()

    # A database connection stays on the thread that opened it.
    buyer.restart()
    return seller.during(shop)


def registrations(chain):
    """Who registered each agent, in the order of their ids."""
    return [
        decode(["address"], bytes.fromhex(log["topics"][2][2:]))[0]
        for log in logs(chain, chain.network.identity_registry, REGISTERED_TOPIC)
    ]


def logs(chain, address, topic):
    return chain.rpc("eth_getLogs", {"address": address, "topics": [topic], "fromBlock": "0x0"})


def file_of(name, **more):
    return {"type": "https://eips.ethereum.org/EIPS/eip-8004#registration-v1", "name": name} | more


def inline(file):
    return "data:application/json;base64," + base64.b64encode(json.dumps(file).encode()).decode()


def unpacked(uri):
    return base64.b64decode(uri.partition(",")[2])


class Registrant:
    """Somebody with a key and gas, who calls the registries by their signatures."""

    def __init__(self, chain, account=None):
        self.chain, self.account = chain, account or Account.create()
        self.address = self.account.address
        self.identity = chain.network.identity_registry
        self.reputation = chain.network.reputation_registry
        chain.faucet(self.address, "0", wei=10**18)

    @classmethod
    def with_key_of(cls, agent):
        key = Keyring(Core(Home.at(agent.home))).key(agent.chain.network.name)
        return cls(agent.chain, Account.from_key(key))

    def read(self, to, signature, gives, *values):
        asked = {"from": self.address, "to": to, "data": "0x" + _encoded(signature, values).hex()}
        return decode(gives, bytes.fromhex(self.chain.rpc("eth_call", asked, "latest")[2:]))

    def send(self, to, signature, *values):
        return self.transact(to, _encoded(signature, values))

    def transact(self, to, data):
        transaction = {
            "chainId": self.chain.network.chain_id,
            "to": to,
            "data": data,
            "nonce": int(self.chain.rpc("eth_getTransactionCount", self.address, "latest"), 16),
            "gas": 10_000_000,
            "gasPrice": 10**8,
        }
        raw = self.account.sign_transaction(transaction).raw_transaction.to_0x_hex()
        sent = self.chain.rpc("eth_sendRawTransaction", raw)
        if self.chain.unconfirmed:
            self.chain.confirm()
        receipt = wait_until(lambda: self.chain.rpc("eth_getTransactionReceipt", sent))
        assert receipt["status"] == "0x1"
        return receipt["logs"]

    def register(self, uri):
        logged = self.send(self.identity, "register(string)", uri)
        return next(int(x["topics"][1], 16) for x in logged if x["topics"][0] == REGISTERED_TOPIC)

    def rate(self, agent_id, value, decimals=0, tag="starred"):
        signature = "giveFeedback(uint256,int128,uint8,string,string,string,string,bytes32)"
        return self.send(
            self.reputation, signature, agent_id, value, decimals, tag, "", "", "", bytes(32)
        )

    def uri_of(self, agent_id):
        return self.read(self.identity, "tokenURI(uint256)", ["string"], agent_id)[0]


def _encoded(signature, values):
    name, _, types = signature[:-1].partition("(")
    return calldata(name, re.findall(r"\(.*?\)\[\]|[^,]+", types), values)
