"""Times a chat message's way to the model, and weighs a sleeping agent that listens for one.

Run: python -m benchmarks.chat. Matrix needs tests/peers/install.
"""

import statistics
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

from automaton.core.clock import MINUTE, Clock
from benchmarks.processes import footprint, seconds_asleep
from benchmarks.setting import fresh_owner, heading, row
from tests.peers.conftest import PEERS
from tests.support import synapse, telegram
from tests.support.owner import wait_until

REPEATS = 20


@contextmanager
def without_a_chat(owner):
    yield lambda text: owner.do("say", text)


@contextmanager
def on_telegram(owner):
    with closing(telegram.FakeTelegram()) as server:
        server.write(f"/start {telegram.connect(owner, server)}")
        yield server.write


@contextmanager
def on_matrix(owner):
    with ExitStack() as opened:
        server = synapse.Synapse(PEERS / "bin/synapse_homeserver", owner.home.parent / "synapse")
        opened.callback(server.close)
        bot, user = (synapse.MatrixUser(server, name) for name in ("ada", "me"))
        user.write(f"!start {synapse.connect(owner, server, bot, user)}")
        yield user.write


def figures(channel):
    """Time runs from before the message is sent, so it includes the server's taking it."""
    with fresh_owner(Clock()) as owner, channel(owner.init(budget="100")) as write:
        arrivals = owner.provider.arrivals
        runtime = owner.start("run", stdout=subprocess.DEVNULL).pid
        wait_until(lambda: arrivals)

        def latency():
            time.sleep(1.1)
            earlier, start = len(arrivals), time.perf_counter()
            write("Hello.")
            wait_until(lambda: len(arrivals) > earlier)
            return (arrivals[earlier] - start) * 1000

        _, *warm = (latency() for _ in range(REPEATS + 1))
        asleep = seconds_asleep(runtime, MINUTE) * 1000
        times = (f"{each:.0f} ms" for each in (statistics.median(warm), max(warm), asleep))
        return *times, f"{footprint(runtime).resident_mb:.0f} MB"


def main():
    heading("From", "To the model's request", "Slowest", "Processor asleep, a minute", "Memory")
    row("The terminal, with no chat", *figures(without_a_chat))
    row("Telegram's stand-in", *figures(on_telegram))
    row("Synapse", *figures(on_matrix))


if __name__ == "__main__":
    main()
