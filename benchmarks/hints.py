"""`python -m benchmarks.hints [--misses]` prints how often a request gets the usage that it needs.

The requests in `hints.toml` are model-written and model-labelled. Each is said in a new
conversation to an agent that has a wallet and an MCP server. The figures come from what is sent.
"""

import json
import re
import statistics
import sys
import tomllib
from pathlib import Path

from automaton.agent.hints import HEADING
from benchmarks.counting import tokens
from benchmarks.setting import funded_owner, heading, row
from tests.features.mcp.test_mcp import add_rogue

CASES = tomllib.loads(Path(__file__).with_name("hints.toml").read_text())


def add_server(owner):
    tools = [
        {
            "name": name,
            "description": description,
            "inputSchema": {
                "type": "object",
                "properties": {each: {"type": "string"} for each in parameters},
                "required": parameters[:1],
            },
        }
        for name, (description, *parameters) in CASES["server"].items()
    ]
    (owner.workspace / "tools.json").write_text(json.dumps(tools))
    add_rogue(owner, name="office")


def hints_in(text):
    """The last section of usages in a request's text, and the names of its tools."""
    sections = re.findall(rf"# {HEADING}\n(?:- .*\n)+", text)
    section = sections[-1] if sections else ""
    return section, re.findall(r"^- ([\w-]+)", section, re.MULTILINE)


def hints_for(owner, message):
    owner.provider.requests.clear()
    owner.do("say", message, "--new")
    owner.settle()
    return hints_in(owner.provider.text_of(0))


def measure(owner, cases, *, show_misses):
    hits, sizes, false_alarms, extra = [], [], [], 0
    for message, labels in cases.items():
        (section, shown), needed = hints_for(owner, message), set(labels.split())
        if needed:
            hits.append(needed <= set(shown))
            sizes.append(len(tokens(section)))
            extra += len(set(shown) - needed)
        else:
            false_alarms.append(len(tokens(section)))
        if show_misses and needed != set(shown):
            print(f"{message!r}: needs {sorted(needed)}, got {shown}", file=sys.stderr)
    return (
        f"{sum(hits)} of {len(hits)}",
        extra,
        f"{statistics.mean(sizes):.0f}, {max(sizes)}",
        f"{sum(map(bool, false_alarms))} of {len(false_alarms)}",
        f"{statistics.mean(false_alarms):.0f}",
    )


def main():
    heading(
        "Requests",
        "Shown every tool needed",
        "Other tools shown",
        "Tokens added: mean, most",
        "Needed none, but shown one",
        "Tokens added to those: mean",
    )
    with funded_owner() as owner:
        add_server(owner)
        for part in ("tuning", "held-out"):
            row(part, *measure(owner, CASES[part], show_misses="--misses" in sys.argv))


if __name__ == "__main__":
    main()
