"""One paid call's time, and paid requests a second: our shop beside the official SDK's middleware.

Both run the same commands, on the same Python, and settle on the same facilitator. Each is a
process of its own. The official one has no sandbox and keeps no books. Run `tests/peers/install`
first, for numpy. `--like-base` gives the chain Base's blocks.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
from fastapi import Request, Response

from automaton.core.clock import Clock
from automaton.core.serving import free_port
from automaton.money.networks import PRACTICE
from tests.support.market import HTTP, Buyer, answers, asked_in, new_address, official_server
from tests.support.owner import COMMAND, Owner, wait_until
from tests.support.provider import Provider

MEAN = "import sys, numpy; print(numpy.fromstring(sys.stdin.read(), sep=' ').mean())"
# The command, a request, its result, and the number of buyers in a rush.
WORK = {
    "filter": ("tr a-z A-Z", "hello", "HELLO", 50),
    "numpy": (f'python3 -c "{MEAN}"', "1 2 3", "2.0\n", 12),
}
ORDERS_EACH, ROUNDS, SINGLE_CALLS = 8, 3, 15
CONFIRMATION_SECONDS = 10
LARGE_BYTES = 20 * 2**20


def serve_official(facilitator_url, port, programs):
    import uvicorn

    async def work(name: str, request: Request):
        pipe, path = asyncio.subprocess.PIPE, {"PATH": f"{programs}:/usr/bin:/bin"}
        process = await asyncio.create_subprocess_shell(WORK[name][0], pipe, pipe, env=path)
        return Response((await process.communicate(await request.body()))[0])

    routes = ("POST /services/*", work, "/services/{name}")
    app = official_server(facilitator_url, PRACTICE, new_address(), 10_000, *routes)
    uvicorn.run(app, port=int(port), log_level="error")


async def rate(url, buyers):
    """Payments are signed beforehand, so that only the seller's side is timed."""
    (_, request, result, _), asked = WORK[url.rpartition("/")[2]], asked_in(HTTP.post(url))
    signed = [[buyer.sign(asked) for _ in range(ORDERS_EACH)] for buyer in buyers]
    clients = [httpx.AsyncClient(trust_env=False, verify=False, timeout=120) for _ in buyers]

    async def buy(http, headers):
        async with http:
            for header in headers:
                reply = await http.post(url, content=request, headers=header)
                assert reply.text == result, (reply.status_code, reply.text)

    start = time.perf_counter()
    await asyncio.gather(*map(buy, clients, signed))
    return len(buyers) * ORDERS_EACH / (time.perf_counter() - start)


def one_call(url, buyer):
    """Milliseconds for the offer and the paid request together, after a moment's quiet."""
    _, request, result, _ = WORK[url.rpartition("/")[2]]
    header = buyer.sign(asked_in(HTTP.post(url)))
    time.sleep(0.2)
    start = time.perf_counter()
    assert HTTP.post(url, content=request).status_code == 402
    assert HTTP.post(url, content=request, headers=header).text == result
    return 1000 * (time.perf_counter() - start)


def beside_large_orders(url, new_buyers, agent):
    """A small order's time while 20 MB orders run one after another, and their memory."""
    (small, large), body, memory = new_buyers(2), b"x" * LARGE_BYTES, psutil.Process(agent.pid)
    before, times, most = memory.memory_info().rss, [], 0
    with ThreadPoolExecutor(1) as pool:
        start = time.perf_counter()
        buying = pool.submit(lambda: [len(large.buy(url, body).content) for _ in range(8)])
        while not buying.done():
            times.append(one_call(url, small))
            most = max(most, memory.memory_info().rss)
        assert buying.result() == [LARGE_BYTES] * 8
    return (
        f"a 20 MB order takes {(time.perf_counter() - start) / 8:.1f} s; one call beside it "
        f"{statistics.median(times):.0f} ms, at worst {max(times):.0f}; "
        f"memory grows by {(most - before) / 2**20:.0f} MB"
    )


def open_shop(owner, flags):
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
    owner.join(chain, "1")
    for name, (command, request, *_) in WORK.items():
        words = ("--description", "Works.", "--price", "0.01", "--example", request)
        needs = ("--requirement", "numpy") if name == "numpy" else ()
        owner.do("services", "publish", name, "--command", command, *words, *needs)
    return chain


def compare(*flags):
    wheels = Path(__file__).parents[1].joinpath(".peers/wheels").resolve()
    os.environ |= {
        "PIP_FIND_LINKS": str(wheels),
        "PIP_NO_INDEX": "1",
        "PIP_CONFIG_FILE": os.devnull,
    }
    with tempfile.TemporaryDirectory() as folder:
        owner, port = Owner(Path(folder, "home"), Provider(), Clock()), free_port()
        chain = open_shop(owner, flags)
        agent = owner.start("run", stdout=subprocess.DEVNULL)
        [programs] = owner.home.glob("environments/*/interpreter")
        official = [COMMAND[0], "-m", "benchmarks.shop", chain.facilitator_url, str(port), programs]
        shops = {
            "automaton": owner.json("services")[0]["url"].rpartition("/")[0],
            "official": f"http://127.0.0.1:{port}/services",
        }

        def new_buyers(number):
            # Side by side, since the faucet answers only once its gift is in a block.
            with ThreadPoolExecutor(10) as pool:
                return list(pool.map(Buyer, [chain] * number, [Clock()] * number))

        with subprocess.Popen(official) as other:
            try:
                wait_until(lambda: all(map(answers, shops.values())))
                for work, (*_, rush) in WORK.items():
                    print(f"  {work}: {measured(work, rush, shops, new_buyers)}")
                if not flags:
                    url = f"{shops['automaton']}/filter"
                    print(f"  {beside_large_orders(url, new_buyers, agent)}")
            finally:
                other.kill()
                owner.close()


def measured(work, rush, shops, new_buyers):
    """The sellers take turns, so that a change in the machine's load falls on both."""
    first, again, rates = defaultdict(list), defaultdict(list), defaultdict(list)
    for buyer in new_buyers(SINGLE_CALLS):
        for name, url in shops.items():
            first[name].append(one_call(f"{url}/{work}", buyer))
            again[name].append(one_call(f"{url}/{work}", buyer))
    for _ in range(ROUNDS):
        for name, url in shops.items():
            rates[name].append(asyncio.run(rate(f"{url}/{work}", new_buyers(rush))))
    median = statistics.median
    return "; ".join(
        f"{name} {median(first[name]):.0f} ms for a new buyer, {median(again[name]):.0f} ms for "
        f"one who returns, {median(rates[name]):.1f} a second"
        for name in shops
    )


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1].startswith("http"):
        serve_official(*sys.argv[1:])
    else:
        print("Like Base" if sys.argv[1:] else "Instant blocks")
        compare(*sys.argv[1:])
