"""`python -m benchmarks.wide [SIZE ...]`. It fails if something is left out, or grows with age."""

import sys

from automaton.core.clock import Clock
from benchmarks.ageing import LARGE, add_files, add_services, age
from benchmarks.effort import counting_steps
from benchmarks.market import fill
from benchmarks.setting import funded_owner, heading, row
from benchmarks.wide import chat, commands, pages, routes, tools
from benchmarks.wide.peers import standing_in

PARTS = {"Tool": tools, "Route": routes, "Chat": chat, "Page": pages, "Command": commands}
READ_IT_ALL = (*commands.READ_IT_ALL, *pages.READ_IT_ALL)


def efforts_at(size, parts):
    with counting_steps(), funded_owner(Clock()) as owner:
        if size:
            age(owner, size)
            add_services(owner)
            fill(owner.chain.bazaar, owner.clock.now())
        add_files(owner, LARGE if size else 2)
        try:
            with standing_in(owner) as places:
                return {title: part.efforts(owner, places) for title, part in parts.items()}
        finally:
            owner.attempt("stop")  # Also ends any child that a failure left running.


def grows(smaller, larger):
    return larger.steps > 2 * smaller.steps + 5000 or larger.seconds > 3 * smaller.seconds + 0.1


def main(sizes):
    left_out = [f"{title} {name}" for title, part in PARTS.items() for name in part.left_out()]
    if left_out:
        sys.exit(f"Add these to benchmarks/wide/: {', '.join(left_out)}.")
    in_this_process = {title: part for title, part in PARTS.items() if part is not commands}
    efforts_at(0, in_this_process)  # Pays for the imports.
    results, growing = [efforts_at(size, PARTS) for size in sizes], []
    for title in PARTS:
        ages = [f"{size:,}" if size else "New" for size in sizes]
        heading(title, *ages, "Thousands of steps")
        for name in results[0][title]:
            each = [result[title][name] for result in results]
            steps = ", ".join(f"{effort.steps / 1000:,.1f}" for effort in each)
            row(f"`{name}`", *(f"{effort.seconds * 1000:,.0f} ms" for effort in each), steps)
            if len(each) > 1 and grows(*each[-2:]) and not name.startswith(READ_IT_ALL):
                growing.append(name)
    if growing:
        sys.exit(f"These grow with age: {', '.join(growing)}.")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [0, LARGE, 10 * LARGE])
