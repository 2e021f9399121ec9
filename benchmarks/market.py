"""`python -m benchmarks.market` times a Bazaar of 15,000 listings, and counts tokens."""

import json
import random
import time
from contextlib import closing, contextmanager

from automaton.core.clock import DAY
from benchmarks.counting import tokens
from benchmarks.setting import fresh_owner
from tests.support.listings import listing
from tests.support.market import HTTP
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork

LISTINGS = 15_000
TOPICS = ["weather", "token", "wallet", "search", "flight", "image", "news", "document", "email"]
QUERY = "current weather data"


@contextmanager
def timed(what, times=1):
    start = time.perf_counter()
    yield
    print(f"{what}: {(time.perf_counter() - start) * 1000 / times:,.1f} ms")


def fill(bazaar, now):
    chance, usual = random.Random(1), listing("", "")
    with bazaar.batch():
        for number in range(LISTINGS):
            topic = chance.choice(TOPICS)
            url = f"https://api.seller{number % 2000}.test/v1/{topic}/{number}"
            text = f"Current {topic} data from several sources, as JSON, refreshed every minute."
            entry = usual | {"resource": url, "description": text, "tags": [topic]}
            bazaar.add(entry, at=now - DAY)
            for payer in range(int(chance.paretovariate(1.5))):
                bazaar.record(url, str(payer), at=now - DAY, calls=chance.randint(1, 4))


def main():
    with fresh_owner() as owner, closing(RunningNetwork(SharedClock(owner))) as chain:
        owner.join(chain, "1")
        with timed(f"Listing {LISTINGS:,} routes with their usage"):
            fill(chain.bazaar, owner.clock.now())
        for what, query in (("a ninth", "weather"), ("all", QUERY)):
            with timed(f"A search whose words are in {what} of them", 20):
                for _ in range(20):
                    chain.bazaar.search(query)
        for what, words in (("QUERY", [QUERY]), ("with no query", []), ("again", [])):
            with timed(f"`market` {what}"):
                text = owner.do("market", *words)
            print(f"  {len(tokens(text)):,} tokens")
        raw = HTTP.get(f"{chain.url}/discovery/search", params={"query": QUERY, "limit": 8}).json()
        print(f"The same eight as the index's JSON: {len(tokens(json.dumps(raw))):,} tokens")


if __name__ == "__main__":
    main()
