"""How well and how fast memory finds things: `python -m benchmarks.recall [LOCOMO_JSON]`.

LoCoMo is by Snap Research, under CC BY-NC 4.0, so it is not part of this repository.
"""

import gc
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from automaton.agent.journal import Call, Turn, Wake
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.home import Home
from automaton.core.usd import ZERO
from automaton.features.memory.entry import Memory, MemoryKind
from automaton.features.memory.episodes import file_turn
from automaton.features.memory.store import Memories
from automaton.money.limits import Cause

MEMORIES = 100_000
WORDS = [f"w{rank}x" for rank in range(30_000)]
ZIPF = list(accumulate(1 / (rank + 1) for rank in range(len(WORDS))))


def automaton(home, *words):
    command = [sys.executable, "-m", "automaton", *map(str, words), "--home", str(home)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def new_home(home):
    naming = ("--name", "Ada", "--genesis", "Remember.", "--model", "openai:gpt-5.2")
    automaton(home, "init", *naming, "--base-url", "http://127.0.0.1:9/v1", "--yes")
    return home


def episodes(conversation):
    """One for each turn: speaker, text and photo caption."""
    for session, turns in conversation.items():
        if re.fullmatch(r"session_\d+", session):
            for turn in turns:
                text = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}".strip()
                time = conversation[f"{session}_date_time"]
                yield {"id": turn["dia_id"], "text": text, "session": session, "time": time}


def recalls(sample, folder):
    """For each question of categories 1 to 4, the share of its evidence among the top ten."""
    home, turns, queries = new_home(folder / "home"), folder / "turns", folder / "queries"
    asked = [qa for qa in sample["qa"] if qa["category"] <= 4 and qa["evidence"]]
    turns.write_text("\n".join(map(json.dumps, episodes(sample["conversation"]))))
    queries.write_text("\n".join(" ".join(qa["question"].split()) for qa in asked), "utf-8")
    automaton(home, "memory", "import", turns)
    answers = automaton(home, "memory", "search", "--queries", queries, "--limit", 10, "--json")
    return [
        len(set(qa["evidence"]) & {each["id"] for each in found}) / len(set(qa["evidence"]))
        for qa, found in zip(asked, json.loads(answers), strict=True)
    ]


def recall_by_conversation(path):
    found = {}
    for sample in json.loads(path.read_text("utf-8")):
        with tempfile.TemporaryDirectory() as folder:
            found[sample["sample_id"]] = recalls(sample, Path(folder))
    return found


def measure_recall(path):
    shares = []
    for name, found in recall_by_conversation(path).items():
        print(f"{name}: {statistics.mean(found):.1%} of {len(found)} questions")
        shares += found
    print(f"Recall@10: {statistics.mean(shares):.1%} of {len(shares)} questions")


def report(name, action, cases):
    """Processor time, which other work on the machine disturbs least."""
    gc.freeze()  # Or a collection of all imported modules lands on one case at random.
    times = []
    for case in cases:
        start = time.process_time()
        action(case)
        times.append((time.process_time() - start) * 1000)
    times.sort()
    print(
        f"{name}: median {statistics.median(times):.2f} ms, "
        f"95% {times[len(times) * 95 // 100]:.2f} ms, worst {times[-1]:.2f} ms"
    )


def measure_speed(home):
    """Words follow Zipf's law and none is a stop word: the commonest is in nine memories of ten."""
    core, chance = Core(Home.at(home)), random.Random(0)
    memories = Memories(core)

    def text(words):
        return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=words))

    for start in range(0, MEMORIES, 2000):
        memories.keep_all(
            Memory(MemoryKind.EPISODIC, text(25), session=str(n // 20))
            for n in range(start, start + 2000)
        )
    shapes = {
        "6 words": lambda: text(6),
        "2 of the 10 commonest words": lambda: " ".join(chance.sample(WORDS[:10], 2)),
        "8 of the 100 commonest words": lambda: " ".join(chance.sample(WORDS[:100], 8)),
        "the 30 commonest words": lambda: " ".join(WORDS[:30]),
        "2,000 words": lambda: text(2000),
    }
    for name, shape in shapes.items():
        queries = [shape() for _ in range(50)]
        report(f"Search of {MEMORIES:,}, {name}", lambda q: memories.search(q, 10), queries)

    def wake(number):
        call = Call("c", "exec", text(20), result=text(200), effect="observed", progress=True)
        turn = Turn(1, utc(0), "owner", "m", "high", 0, 0, 0, ZERO, text(10), [call], number)
        return Wake(1, Cause.OWNER, turns=[turn])

    # Filing joins the transaction that saves the turn, so it waits for no disk of its own.
    with core.database.transaction():
        report(
            "Filing a turn",
            lambda each: file_turn(memories, each, {}, tainted=False),
            [*map(wake, range(500))],
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_recall(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure_speed(new_home(Path(scratch) / "home"))
