"""The official clients wait out a minute's work, on a network with Base's pace, in real time."""

import asyncio
import json
import subprocess
import time
from pathlib import Path

import pytest
from x402.http.clients import x402HttpxClient

from automaton.core.clock import Clock
from tests.features.shop.test_shop import official_client
from tests.support.market import Buyer, answers
from tests.support.owner import wait_until
from tests.support.practice import RunningNetwork
from tests.support.provider import say

pytestmark = pytest.mark.peer


def test_the_official_clients_get_the_result_of_a_minute_of_work(owner, provider, closing, peer):
    owner.clock = Clock()
    chain = closing(RunningNetwork(Clock()))
    words = ("--description", "An ode.", "--price", "0.50", "--instructions", "Write an ode.")
    owner.join(chain, "0").do("services", "publish", "ode", *words)
    python, npm = (Buyer(chain, Clock()) for _ in range(2))
    chain.confirm()
    url = owner.json("services")[0]["url"]
    provider.otherwise = lambda _: time.sleep(60) or say("O!")
    owner.start("run", stdout=subprocess.DEVNULL)
    wait_until(lambda: answers(url))

    async def buy():
        async with x402HttpxClient(official_client(python), trust_env=False, timeout=100) as http:
            return await http.post(url, content="To a pear.")

    script, key = Path(__file__).with_name("buy.mjs"), npm.account.key.to_0x_hex()
    command = ["node", script, peer("npm"), key, chain.network.caip2, url, "To a plum."]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as node:
        reply = asyncio.run(buy())
        assert json.load(node.stdout) == {"status": 200, "text": "O!"}
    assert (reply.status_code, reply.text) == (200, "O!")
    wait_until(lambda: owner.json("report")["revenue"] == "1.000000")
    assert python.balance == npm.balance == 9.5
