"""Times `exec` and the background's tools. Run: python -m benchmarks.background"""

import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from unittest import mock

from automaton.agent.executor import Executor
from tests.support.owner import Owner
from tests.support.provider import Provider, call

REPEATS = 100
SERVER = "python3 -m http.server 8000"


def medians(owner, calls):
    """Milliseconds for each kind of call, all in one job."""
    times, run = defaultdict(list), Executor.run

    async def timed(executor, context, name, arguments, position):
        start = time.perf_counter()
        outcome = await run(executor, context, name, arguments, position)
        assert not outcome.failed, outcome.text
        times[f"{name} {arguments.partition('#')[0]}"].append(time.perf_counter() - start)
        return outcome

    with mock.patch.object(Executor, "run", timed):
        owner.have_it(*calls)
    return {name: round(statistics.median(each) * 1000, 1) for name, each in times.items()}


def repeated(command):
    """Each is different, or the brakes would end the wake."""
    return [call("exec", command=f"{command} #{number}") for number in range(REPEATS)]


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Provider()) as provider,
        closing(Owner(Path(folder, "home"), provider)) as owner,
    ):
        owner.init(budget="100").set(pace__max_turns=3 * REPEATS, pace__max_per_wake=20)
        owner.settle()
        print("alone:", medians(owner, repeated("true")))
        start = call("exec", command=SERVER, background=True)
        last = [call("read_background", id=1), call("end_background", id=1)]
        beside = [start, *repeated("true"), *repeated("curl -sfI localhost:8000"), *last]
        print("beside a server:", medians(owner, beside))


if __name__ == "__main__":
    main()
