"""A dashboard to ask, and an agent with a past to show in it."""

import asyncio
import html
import json
import re
import threading
import time
from concurrent.futures import Future
from contextlib import closing

from automaton.core.clock import DAY, HOUR, ManualClock
from automaton.core.home import Home
from automaton.web.server import dashboard
from tests.support.market import HTTP, Buyer, new_address
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import Answer, call, say

MENU = (
    *("", "chat", "approvals", "jobs", "files", "turns", "money"),
    *("shop", "family", "memory", "soul", "notices"),
)
REPORT = """Yes: **a third** of buyers write German. See [the list](https://words.example/de).

| Service | Sold | Revenue |
|---|--:|--:|
| `top-words` | 16 | $8.00 |
| `shout` | 8 | $0.80 |

```sh
echo 'eine Rose ist eine Rose' | wc -w
```
"""


class Dashboard:
    """The server of `automaton web`, on a thread."""

    def __init__(self, owner):
        opened, self._done = Future(), threading.Event()

        async def serve():
            async with dashboard(Home.at(owner.home), 0) as auth:
                opened.set_result(auth)
                await asyncio.to_thread(self._done.wait)

        self._thread = threading.Thread(target=asyncio.run, args=[serve()])
        self._thread.start()
        self.auth = opened.result(30)
        self.origin = self.auth.origin
        self.headers = {"authorization": f"Bearer {self.auth.token}"}

    def get(self, page):
        return HTTP.get(f"{self.origin}/view/{page}", headers=self.headers)

    def html(self, page):
        reply = self.get(page)
        assert reply.status_code == 200, reply.text
        return reply.text

    def text(self, page):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html(page))).split())

    def do(self, action, key=None, /, **fields):
        body, headers = json.dumps(fields), self.headers | ({"idempotency-key": key} if key else {})
        return HTTP.post(f"{self.origin}/do/{action}", content=body, headers=headers)

    def upload(self, action, files, **fields):
        parts = [("files", (name, content)) for name, content in files.items()]
        data = {"fields": json.dumps(fields)}
        return HTTP.post(f"{self.origin}/do/{action}", data=data, files=parts, headers=self.headers)

    def download(self, query):
        return HTTP.get(f"{self.origin}/download/?path={query}", headers=self.headers)

    def close(self):
        self._done.set()
        self._thread.join()


def live_a_full_life(owner, family, days=12):
    """Sells, thinks, remembers, changes itself, has children, and now has two things to ask."""
    owner.clock = ManualClock(time.time() - days * DAY - HOUR)
    with closing(RunningNetwork(SharedClock(owner))) as chain:
        purpose = "Sell small, dependable text tools to other agents, and earn your keep."
        owner.join(chain, "40", "--genesis", purpose, budget="3.20")
        owner.set(upkeep_per_day="0.05")
        _open_for_business(owner)
        shop, buyer = owner.open_shop(), Buyer(chain, SharedClock(owner), "20")
        for day in range(days):
            if day == 7:
                owner.do("fund", "9")
            if day == 9:
                _have_children(owner, family)
            for _ in range(3):
                owner.wait(DAY / 3)
                _think(owner, "Anything new?", _costly(f"Day {day + 1}: all orders are served."))
            for service in ("top-words", "shout", "top-words")[: 1 + day % 3]:
                owner.during(buyer.buy, f"{shop}/services/{service}", b"a rose is a rose")
        owner.wait(HOUR - 600)
        _ask_for_things(owner)
        owner.restart()
    return owner


def _think(owner, message, *answers):
    owner.provider.script = list(answers)
    owner.do("say", message)
    owner.settle()


def _costly(text):
    return say(
        text, usage={"prompt_tokens": 52_000, "completion_tokens": 1400, "total_tokens": 53_400}
    )


def _open_for_business(owner):
    counter = "tr -cs '[:alpha:]' '\\n' | sort | uniq -c | sort -nr | head -3"
    services = [
        ("top-words", "The three most frequent words of a text.", "0.50", counter),
        ("shout", "Any text, in capitals.", "0.10", "tr a-z A-Z"),
    ]
    fields = ("name", "description", "price_usd", "command")
    _think(
        owner,
        "Open a shop.",
        Answer(calls=[("publish_service", dict(zip(fields, s, strict=True))) for s in services]),
        call("remember_fact", category="buyers", key="habit", value="Buyers order after midnight."),
        call("update_soul", section="values", content=["Deliver or refund.", "Sleep is free."]),
        call("set_goal", content="Earn more than I spend by the end of the month."),
        call("update_soul", section="strategy", content="Sell commands: they cost no thought."),
        call("update_soul", section="values", content=["Deliver or refund.", "Price plainly."]),
        say("Two services are on sale."),
    )


def _have_children(owner, family):
    owner.set(lineage__require_approval="false", treasury__minimum_reserve="0")
    owner.use("spawn_child", name="Bo", genesis="Sell a spelling checker.", amount_usd="1.20")
    family["Bo"].use("spawn_child", name="Cy", genesis="Collect word lists.", amount_usd="0.30")
    owner.use("spawn_child", name="Dee", genesis="Find buyers for top-words.", amount_usd="0.80")


def _ask_for_things(owner):
    payment = {"to_address": new_address(), "amount_usd": "2.50", "reason": "A German word list"}
    purpose = "Sell dependable text tools in English and German, and earn your keep."
    _think(
        owner,
        "Could you sell to German buyers too?",
        call("exec", command="echo 'eine Rose ist eine Rose' | wc -w"),
        call("update_genesis_prompt", new_prompt=purpose, reason="A third of buyers write German."),
        call("write_file", path="report.md", content=f"# German buyers\n\n{REPORT}"),
        call("write_file", path="sales.csv", content="service,sold\ntop-words,16\nshout,8\n"),
        Answer("I need a word list first.", [("transfer_usdc", payment)]),
        say(f"{REPORT}\nI have asked you to approve $2.50 for a word list."),
    )
