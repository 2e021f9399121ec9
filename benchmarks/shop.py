"""Paid requests a second: our shop beside the official SDK's middleware.

Both run the same command for each order and settle on the same facilitator, each in a process of
its own. The official one has no sandbox and keeps no books.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
from fastapi import Request, Response

from automaton.core.clock import Clock
from automaton.core.serving import free_port
from automaton.money.networks import PRACTICE
from tests.support.market import HTTP, Buyer, answers, asked_in, new_address, official_server
from tests.support.owner import COMMAND, Owner, wait_until
from tests.support.provider import Provider

WORK = "tr a-z A-Z"
BUYERS, ORDERS_EACH, ROUNDS = 50, 8, 3
CONFIRMATION_SECONDS = 10


def serve_official(facilitator_url, port):
    import uvicorn

    async def shout(request: Request):
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_shell(WORK, stdin=pipe, stdout=pipe)
        return Response((await process.communicate(await request.body()))[0])

    route = "POST /services/shout"
    app = official_server(facilitator_url, PRACTICE, new_address(), 10_000, route, shout)
    uvicorn.run(app, port=int(port), log_level="error")


async def rate(url, buyers):
    """Payments are signed beforehand, so that only the seller's side is timed."""
    asked = asked_in(HTTP.post(url))
    signed = [[buyer.sign(asked) for _ in range(ORDERS_EACH)] for buyer in buyers]
    clients = [httpx.AsyncClient(trust_env=False, verify=False, timeout=120) for _ in buyers]

    async def buy(http, headers):
        async with http:
            for header in headers:
                reply = await http.post(url, content="hello", headers=header)
                assert reply.text == "HELLO", (reply.status_code, reply.text)

    start = time.perf_counter()
    await asyncio.gather(*map(buy, clients, signed))
    return len(buyers) * ORDERS_EACH / (time.perf_counter() - start)


def compare(*flags):
    with tempfile.TemporaryDirectory() as folder:
        owner, port = Owner(Path(folder, "home"), Provider(), Clock()), free_port()
        network = owner.start("practice", "serve", "--port", "0", "--json", *flags)
        urls = json.loads(network.stdout.readline())
        faucet = urls["rpc_url"].replace("/rpc", "/faucet")
        chain = SimpleNamespace(
            **urls,
            network=PRACTICE,
            unconfirmed=False,
            faucet=lambda to, usd, **_: HTTP.post(faucet, json={"address": to, "usd": usd}),
            confirm=lambda: time.sleep(CONFIRMATION_SECONDS if flags else 0),
        )
        words = ("--description", "Shouts.", "--price", "0.01", "--command", WORK)
        owner.join(chain, "1").do("services", "publish", "shout", *words)
        owner.start("run", stdout=subprocess.DEVNULL)
        official = [COMMAND[0], "-m", "benchmarks.shop", chain.facilitator_url, str(port)]
        shops = {
            "automaton": owner.json("services")[0]["url"],
            "official middleware": f"http://127.0.0.1:{port}/services/shout",
        }
        with subprocess.Popen(official) as other:
            try:
                wait_until(lambda: all(map(answers, shops.values())))
                rates = {name: [] for name in shops}
                for _ in range(ROUNDS):
                    for name, url in shops.items():
                        # Side by side, since the faucet answers only once its gift is in a block.
                        with ThreadPoolExecutor(10) as pool:
                            buyers = list(pool.map(Buyer, [chain] * BUYERS, [Clock()] * BUYERS))
                        rates[name].append(asyncio.run(rate(url, buyers)))
            finally:
                other.kill()
                owner.close()
    return {name: statistics.median(each) for name, each in rates.items()}


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_official(*sys.argv[1:])
    else:
        for network, flags in {"instant": (), "like Base": ("--like-base",)}.items():
            for name, per_second in compare(*flags).items():
                print(f"{network}, {name}: {per_second:.0f} paid requests a second")
