"""`python -m tests.simulation COUNT [FIRST]` runs that many seeds."""

import sys
import tempfile
from pathlib import Path

from tests.simulation.life import simulate

count, first = [*map(int, sys.argv[1:]), 0][:2]
with tempfile.TemporaryDirectory() as folder:
    findings, counts = simulate(range(first, first + count), Path(folder))
for seed, found in findings.items():
    print(f"seed {seed}: {'; '.join(found)}")
print(f"{count} seeds, {len(findings)} with findings; {dict(counts)}")
sys.exit(bool(findings))
