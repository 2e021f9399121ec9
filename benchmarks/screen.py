"""The share of a JSON Lines file that the screen flags: `python -m benchmarks.screen FILE`."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from automaton.core.errors import AutomatonError
from automaton.core.json_lines import read_json_lines
from automaton.screen import screen


def report(path):
    findings = [screen(record.text("text")) for record in read_json_lines(path)]
    flagged = sum(map(bool, findings))
    counts = Counter(category for found in findings for category in found)
    share = f"Flagged {flagged} of {len(findings)} ({flagged / max(1, len(findings)):.1%})"
    return "\n".join([share, *(f"  {name}: {number}" for name, number in counts.most_common())])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help='JSON Lines with "text"')
    try:
        print(report(parser.parse_args().file))
    except (AutomatonError, OSError) as error:
        sys.exit(str(error))
