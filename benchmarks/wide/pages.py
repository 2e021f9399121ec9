"""Every page of the dashboard, gathered and rendered. `benchmarks.dashboard` asks over HTTP."""

from contextlib import closing
from urllib.parse import parse_qsl

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.web import pages
from automaton.web.rendering import compile_templates
from benchmarks.effort import measured
from benchmarks.wide.tools import QUERY

# For a part of a word, the search reads every word that the agent knows.
READ_IT_ALL = ("memory?q=voic",)
# Braces name what `numbers` finds.
ADDRESSES = (
    *("overview", "chat", "chat?said={half}&heard={half}", "approvals", "approvals?before=3"),
    *("jobs", "jobs?before={half}", "job?id={longest_job}", "files", "files?path=many"),
    *("files?path=many&q=77", "file?path=many/note-1.txt", "turns", "turns?before={half}"),
    *("turn?id={half}", "money", "money?days=0&before=100", "shop", "shop?before={half}"),
    *("service?name=shout", "order?id={order}", "family", "member?id={child}", "memory"),
    *(f"memory?q={QUERY}", "memory?q=voic", "copies?ids=1,2", "soul", "change?id=1"),
    *("notices", "notices?before={half}"),
)


def left_out():
    return sorted(pages.every_page().keys() - {each.partition("?")[0] for each in ADDRESSES})


def numbers(owner):
    with closing(Core(Home.at(owner.home)).database) as database:
        longest = "SELECT job FROM turns WHERE job IS NOT NULL GROUP BY job ORDER BY count(*) DESC"
        return {
            "half": database.value("SELECT max(id) / 2 + 1 FROM turns"),
            "longest_job": database.value(f"{longest} LIMIT 1"),
            "order": database.value("SELECT max(id) FROM orders"),
            "child": database.value("SELECT id FROM members"),
        }


def efforts(owner, _):
    found, known = {}, numbers(owner)
    compile_templates()
    for address in ADDRESSES:
        name, _, query = address.format(**known).partition("?")
        with measured() as found[address]:
            pages.show(Home.at(owner.home), name, dict(parse_qsl(query)))
    return found
