"""Chains for tests, on loopback: the practice network, and anvil as an independent one."""

import asyncio
import contextlib
import json
import secrets
import subprocess
import threading
import time
from decimal import Decimal
from pathlib import Path
from unittest import mock

import httpx
from eth_account import Account
from eth_hash.auto import keccak
from starlette.applications import Starlette
from x402.mechanisms.evm.signers import FacilitatorWeb3Signer

from automaton.core.clock import Clock
from automaton.core.fields import parse_address
from automaton.core.serving import listen, serving, url_of
from automaton.core.usd import Usd
from automaton.money.networks import PRACTICE
from automaton.plugins.practice.answers import stand_in
from automaton.plugins.practice.chain import calldata, contracts, mint
from automaton.plugins.practice.facilitator import PracticeFacilitator
from automaton.plugins.practice.http import ERROR_HANDLERS
from automaton.plugins.practice.network import PracticeNetwork
from automaton.plugins.practice.rpc import NodeConditions, Rpc
from automaton.plugins.practice.store import NetworkStore

ANVIL = Path(__file__).parents[2] / ".peers" / "bin" / "anvil"
TRANSFER = "0x" + keccak(b"Transfer(address,address,uint256)").hex()
NOBODY = "0x" + "00" * 20


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]
        self.data = error.get("data")


class Node:
    """Reads a chain over JSON-RPC."""

    unconfirmed = pristine = False

    def __init__(self, rpc_url, network=PRACTICE):
        self.rpc_url = rpc_url
        self.network = network
        self.confirmations = network.confirmations
        # Plain HTTP only, so loading certificates would be wasted time.
        self.http = httpx.Client(trust_env=False, verify=False, timeout=60)

    def rpc(self, method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = self._ask(request)
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def _ask(self, request):
        return self.http.post(self.rpc_url, json=request).json()

    def balance(self, address, block="latest"):
        data = "0x" + calldata("balanceOf", ["address"], [address]).hex()
        return _dollars(self.rpc("eth_call", {"to": self.network.usdc, "data": data}, block))

    def transfers(self):
        """Each as (sender, recipient, dollars). The faucet's come from NOBODY."""
        wanted = {"address": self.network.usdc, "topics": [TRANSFER], "fromBlock": "0x0"}
        return [
            (*(parse_address("0x" + t[-40:]) for t in log["topics"][1:]), _dollars(log["data"]))
            for log in self.rpc("eth_getLogs", wanted)
        ]

    def close(self):
        self.http.close()


class RunningNetwork(Node):
    """The practice network, with Base's blocks, confirmations and limits unless it is `instant`.

    `node` and `facilitator` hold the limits and faults, and count the requests: see
    `NodeConditions` and `FacilitatorConditions`. A test's own reads meet none of them.
    """

    def __init__(self, clock, network=PRACTICE, answer=None, instant=False, store=None):
        self._practice = PracticeNetwork(
            clock, network, store, answer or stand_in, like_base=not instant
        )
        self._clock, self.instant = clock, instant
        self.node, self.facilitator = self._practice.node, self._practice.facilitator
        self.bazaar = self._practice.bazaar
        self._own_rpc = Rpc(self._practice.chain, clock, NodeConditions())
        self._server = ServerThread(self._practice.app)
        self.url = self._server.url
        self.facilitator_url = f"{self.url}/facilitator"
        self.gateway_url = f"{self.url}/v1"
        self.gateway_address = self._practice.gateway_address
        super().__init__(f"{self.url}/rpc", network)
        self.confirmations = self._practice.chain.confirmations

    @property
    def head(self):
        return self._practice.chain.head().number

    @property
    def unconfirmed(self):
        """Whether a transaction still waits for its block or its confirmations."""
        head, history = self.head, self._practice.chain.history
        return any(map(history.transactions_in, range(head + 1, head - self.confirmations, -1)))

    def faucet(self, address, dollars, wei=0, *, confirmed=True):
        """Gives money. It is in a block on return, and confirmed if that is wanted."""
        self._practice.faucet(address, Usd.parse(dollars), wei)
        if confirmed:
            self.confirm()
        elif not self.instant:
            self.mine()

    def mine(self, blocks=1):
        """Lets the time pass that the blocks take."""
        if self.instant:
            return self._practice.mine(blocks)
        due = self._practice.chain.head().later(blocks).timestamp
        getattr(self._clock, "advance", time.sleep)(max(0, due - self._clock.now()))

    def confirm(self):
        """Lets all that has been sent be mined and confirmed."""
        while self.unconfirmed:
            self.mine()

    def _ask(self, request):
        return self._own_rpc.respond(json.dumps(request).encode())[1]

    def close(self):
        super().close()
        self._server.close()
        self._practice.close()


class UsualNetwork(RunningNetwork):
    """Has the same throwaway secrets in every test, so it can take on another's blocks."""

    def __init__(self, clock):
        with mock.patch.object(NetworkStore, "secret", lambda _, name: keccak(name.encode())):
            super().__init__(clock)
        self._new = self._state()

    @property
    def pristine(self):
        return self._state() == self._new

    def dump(self):
        return self._database.serialize()

    def load(self, dumped):
        self._database.deserialize(dumped)

    @property
    def _database(self):
        return self._practice._store._connection

    def _state(self):
        return self._database.total_changes, repr(self.node), repr(self.facilitator)


class Anvil(Node):
    """With our contracts, and the SDK's facilitator on the SDK's own signer.

    Its time is the wall's plus all that `advance` added; `clock` tells it. It mines nothing when
    idle.
    """

    def __init__(self, network=PRACTICE):
        options = ["--port", "0", "--accounts", "0", "--chain-id", str(network.chain_id)]
        fees = ["--base-fee", "10000000", "--gas-price", "10000000"]
        self._process = subprocess.Popen(
            [ANVIL, *options, *fees], stdout=subprocess.PIPE, text=True
        )
        ready = next(line for line in self._process.stdout if line.startswith("Listening on"))
        # It logs every request, and would block on a full pipe.
        threading.Thread(target=self._process.stdout.read, daemon=True).start()
        super().__init__(f"http://{ready.split()[-1]}", network)
        self.clock = _ShiftedClock()
        self._minter, relayer = Account.create().address, secrets.token_hex(32)
        for address in (self._minter, Account.from_key(relayer).address):
            self.rpc("anvil_setBalance", address, hex(10**30))
        self.rpc("anvil_impersonateAccount", self._minter)
        for contract in contracts(network, bytes.fromhex(self._minter[2:])):
            self.rpc("anvil_setCode", contract.address, "0x" + contract.code.hex())
            if contract.setup:
                self._send(contract.address, contract.setup)
        facilitator = PracticeFacilitator(
            FacilitatorWeb3Signer(relayer, self.rpc_url), self.clock, network
        )
        app = Starlette(routes=facilitator.routes, exception_handlers=ERROR_HANDLERS)
        self._server = ServerThread(app)
        self.url = self._server.url
        self.facilitator_url = f"{self.url}/facilitator"

    def faucet(self, address, dollars, wei=0, *, confirmed=True):
        if amount := Usd.parse(dollars):
            self._send(self.network.usdc, mint(bytes.fromhex(address[2:]), amount))
        if wei:
            self._send(address, wei=wei)
        if confirmed:
            self.confirm()

    def mine(self, blocks=1):
        self.rpc("anvil_mine", hex(blocks))

    def confirm(self):
        if self.confirmations:
            self.mine(self.confirmations)

    def advance(self, seconds):
        """Also mines a block, which shows the new time."""
        self.rpc("evm_increaseTime", int(seconds))
        self.clock.shift += int(seconds)
        self.mine()

    def close(self):
        super().close()
        self._server.close()
        self._process.kill()
        self._process.wait()

    def _send(self, to, data=b"", wei=0):
        sent = {"from": self._minter, "to": to, "data": "0x" + data.hex(), "value": hex(wei)}
        assert self.rpc("eth_sendTransactionSync", sent)["status"] == "0x1"


class _ShiftedClock(Clock):
    shift = 0

    def now(self):
        return time.time() + self.shift


class ServerThread:
    def __init__(self, app):
        listener = listen(0)
        self.url = url_of(listener)
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(app, listener), daemon=True)
        self._thread.start()

    def close(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    def _run(self, app, listener):
        async def serve():
            async with serving(app, listener):
                await self._stop.wait()

        with contextlib.closing(self._loop):
            self._loop.run_until_complete(serve())


def _dollars(word):
    return Decimal(int(word, 16)).scaleb(-6)


def offer(recipient, dollars, network=PRACTICE):
    """What a seller asks for, in x402 version 2."""
    return {
        "scheme": "exact",
        "network": network.caip2,
        "amount": str(Usd.parse(dollars).micros),
        "asset": network.usdc,
        "payTo": recipient,
        "maxTimeoutSeconds": 300,
        "extra": {"name": network.usdc_name, "version": network.usdc_version},
    }


def sign_for_token(account, kind, fields, network=PRACTICE):
    """EIP-712 under the token's domain. `fields` are triples of type, name and value."""
    domain = {
        "name": network.usdc_name,
        "version": network.usdc_version,
        "chainId": network.chain_id,
        "verifyingContract": network.usdc,
    }
    types = {kind: [{"type": type_, "name": name} for type_, name, _ in fields]}
    return account.sign_typed_data(domain, types, {name: value for _, name, value in fields})


def payment(account, asked, now, network=PRACTICE):
    """A facilitator's request that pays `asked`, valid from just before `now`."""
    fields = [
        ("address", "from", account.address),
        ("address", "to", asked["payTo"]),
        ("uint256", "value", int(asked["amount"])),
        ("uint256", "validAfter", int(now) - 5),
        ("uint256", "validBefore", int(now) + asked["maxTimeoutSeconds"]),
        ("bytes32", "nonce", "0x" + secrets.token_hex(32)),
    ]
    signed = sign_for_token(account, "TransferWithAuthorization", fields, network)
    payload = {
        "signature": signed.signature.to_0x_hex(),
        "authorization": {name: str(value) for _, name, value in fields},
    }
    return {
        "x402Version": 2,
        "paymentPayload": {"x402Version": 2, "accepted": asked, "payload": payload},
        "paymentRequirements": asked,
    }
