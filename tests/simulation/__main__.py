"""`python -m tests.simulation COUNT [FIRST]` runs that many seeds, on every core."""

import gc
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from tests.simulation.homes import make_templates
from tests.simulation.runs import simulate, theme_of

_IN_MEMORY = Path("/dev/shm")

count, first = [*map(int, sys.argv[1:]), 0][:2]
counts, failed, began = Counter(), 0, time.monotonic()
with tempfile.TemporaryDirectory(dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None) as folder:
    tempfile.tempdir = folder
    make_templates(Path(folder))
    gc.freeze()
    with get_context("fork").Pool() as pool:
        runs = pool.imap(partial(simulate, folder=Path(folder)), range(first, first + count), 10)
        for done, run in enumerate(runs, 1):
            counts += run.counts
            if run.findings:
                failed += 1
                theme = theme_of(run.seed).__name__
                print(f"seed {run.seed} ({theme}): {'; '.join(run.findings)}", flush=True)
            if done % 1000 == 0:
                print(f"{done:,} seeds", file=sys.stderr)
for event, times in sorted(counts.items()):
    print(f"{times:>10,}  {event}")
print(f"{count:,} seeds in {time.monotonic() - began:,.0f} seconds, {failed} with findings")
sys.exit(bool(failed))
