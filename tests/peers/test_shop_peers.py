"""The shop as a real process: the npm client, nginx, and a rush with a crash in the middle."""

import asyncio
import json
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

from automaton.core.clock import MINUTE, ManualClock
from automaton.core.serving import free_port
from automaton.features.shop.bodies import MOST_BODY_BYTES
from tests.support.market import HTTP, Buyer, answers, asked_in
from tests.support.owner import SharedClock, wait_until

pytestmark = pytest.mark.peer
ROOT = Path(__file__).parents[2]
PRICE = Decimal("0.01")


@pytest.fixture
def seller(owner, practice):
    words = ("--description", "é" * 1000, "--price", PRICE, "--command", "tr a-z A-Z")
    owner.join(practice, "0").do("services", "publish", "shout", *words, "--example", "x" * 2000)
    owner.url = owner.json("services")[0]["url"]
    owner.process = owner.start("run", stdout=subprocess.DEVNULL)
    wait_until(lambda: answers(owner.url))
    return owner


def buy_with_npm(seller, url):
    buyer = Buyer(seller.chain, SharedClock(seller))
    key, network = buyer.account.key.to_0x_hex(), seller.chain.network.caip2
    script, packages = Path(__file__).with_name("buy.mjs"), ROOT / ".peers/npm"
    ran = subprocess.run(["node", script, packages, key, network, url, "hi"], capture_output=True)
    assert json.loads(ran.stdout or "{}") == {"status": 200, "text": "HI"}, ran.stderr
    wait_until(lambda: seller.json("report")["revenue"] == "0.010000")


def test_the_official_npm_client_buys(seller):
    buy_with_npm(seller, seller.url)


@contextmanager
def nginx(lines, folder):
    """Runs nginx with these lines in its `server` block, and gives its URL."""
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"user {folder.owner()} {folder.group()}; daemon off; master_process off; "
        f"pid {folder}/pid; events {{}} http {{ access_log off; {scratch} "
        f"server {{ listen 127.0.0.1:{port}; location = /up {{ return 204; }} {lines} }} }}"
    )
    command = [ROOT / ".peers/bin/nginx", "-e", "stderr", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/up"))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_the_documented_nginx_setup_works(seller, tmp_path):
    shop = seller.url.removesuffix("/services/shout")
    documented = (ROOT / "docs/nginx.conf").read_text().replace("http://127.0.0.1:8402", shop)
    with nginx(documented, tmp_path) as public:
        seller.set(shop__public_url=public)
        wait_until(lambda: seller.json("services")[0]["url"].startswith(public))
        buyer, url = Buyer(seller.chain, SharedClock(seller)), f"{public}/services/shout"
        buy_with_npm(seller, url)
        headers = buyer.sign(asked_in(HTTP.post(url))) | {"x-long": "x" * 16_000}
        reply = HTTP.post(url, content=b"a" * MOST_BODY_BYTES, headers=headers)
        assert (reply.status_code, reply.content.count(b"A")) == (200, MOST_BODY_BYTES)


def test_1000_orders_from_50_buyers_with_a_kill_9_in_the_middle(seller):
    asked, received = asked_in(HTTP.post(seller.url)), Counter()
    buyers = [Buyer(seller.chain, SharedClock(seller)) for _ in range(50)]

    async def order(http, buyer, body, persistent):
        header = buyer.sign(asked)
        for _ in range(600):
            try:
                reply = await http.post(seller.url, content=body, headers=header)
            except httpx.ConnectError:
                pass
            except httpx.TransportError:
                if not persistent:
                    return
            else:
                if reply.status_code == 200:
                    assert reply.text == body.upper()
                    received[buyer.address] += 1
                    return
                assert reply.status_code in (202, 503), reply.text
            await asyncio.sleep(0.1)
        raise AssertionError("never served")

    async def shop_around(buyer, persistent):
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as http:
            for number in range(20):
                await order(http, buyer, f"order {number} of {buyer.address}", persistent)

    async def crash():
        while received.total() < 500:
            await asyncio.sleep(0.01)
        seller.process.kill()
        seller.process.wait()
        seller.process = await asyncio.to_thread(seller.start, "run", stdout=subprocess.DEVNULL)

    async def rush():
        # Half of the buyers give up on an order whose reply is lost.
        await asyncio.gather(crash(), *(shop_around(b, n % 2) for n, b in enumerate(buyers)))

    asyncio.run(rush())
    seller.do("stop")
    seller.clock = ManualClock(time.time() + 11 * MINUTE)
    seller.do("resume")
    seller.settle()

    assert received.total() >= 975
    for buyer in buyers:
        unfetched = (10 - buyer.balance) / PRICE - received[buyer.address]
        assert unfetched in ((0,) if buyers.index(buyer) % 2 else (0, 1))
    statuses = Counter(order["status"] for order in seller.json("orders"))
    revenue = Decimal(seller.json("report")["revenue"])
    assert revenue == seller.chain.balance(seller.address) == PRICE * statuses["delivered"]
    assert set(statuses) <= {"delivered", "refunded", "unpaid"}
    print(statuses)
