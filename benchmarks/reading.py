"""What survives reading, in how many tokens and how soon: `python -m benchmarks.reading FOLDER`.

FOLDER holds unpacked documentation, as from `dpkg-deb -x`. Pages are drawn from it at random,
served on loopback, and read to their end through `web_fetch`. Its PDF, DOCX and XLSX files are read
through `read_file`. A time is the executor's, with the sandbox and the screen.
"""

import argparse
import asyncio
import json
import random
import re
import time
from collections import Counter, defaultdict
from html.parser import HTMLParser
from pathlib import Path
from statistics import median
from unittest import mock

from w3lib.encoding import html_to_unicode

from automaton.agent.executor import Executor
from benchmarks.counting import tokens
from benchmarks.setting import fresh_owner, heading, row
from tests.support.sites import Site

MENUS = {"role=navigation", "role=search", "class=navheader", "class=navfooter"}
LEAST_PAGE_BYTES, LARGE_PAGE_BYTES = 10_000, 200_000


class Contents(HTMLParser):
    """Finds a page's table rows, code blocks and paragraphs, with a parser other than ours."""

    def __init__(self, html):
        super().__init__()
        self.found, self._open, self._in_menu = defaultdict(list), {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        marks = {f"{name}={value}" for name, value in attributes}
        if self._in_menu:
            self._in_menu += [tag] * (tag == self._in_menu[0])
        elif tag in ("nav", "script", "style") or marks & MENUS:
            self._in_menu = [tag]
        elif tag in ("tr", "pre", "p"):
            self._open[tag] = ""
        else:
            self.handle_data("\n" if tag == "br" else " " if tag in ("td", "th") else "")

    def handle_endtag(self, tag):
        if self._in_menu:
            self._in_menu = self._in_menu[: -1 if tag == self._in_menu[0] else None]
        elif letters(text := self._open.pop(tag, "")):
            self.found[tag].append(text)

    def handle_data(self, data):
        for tag in () if self._in_menu else self._open:
            self._open[tag] += data


def token_count(text):
    """In pieces, since the tokenizer takes only so much at once."""
    return sum(len(tokens(text[at : at + 50_000])) for at in range(0, len(text), 50_000))


def letters(text):
    return re.sub(r"[\W_]", "", text)


def survivors(html, markdown):
    """A row must be one table row, code must keep each line and its indents, prose its words."""
    found = Contents(html).found
    markdown = re.sub(r"\n\[page \d+ of .*", "", markdown)
    plain = re.sub(
        r"!\[[^\]\n]*\]\([^)\n]*\)|\]\((?:<[^>\n]*>|(?:[^()\n]|\([^()\n]*\))*)\)", "", markdown
    )
    rows = "\n".join(
        letters(line.replace("<br>", ""))
        for line in plain.splitlines()
        if line.lstrip(" >").startswith("|")
    )
    prose, lines = letters(plain), markdown.replace("\xa0", " ").expandtabs().splitlines()
    indents = defaultdict(set)
    unquoted = [re.sub(r"^( *>( |$))+", "", line) for line in lines]
    for line in lines + unquoted:
        indents[" ".join(line.split())].add(len(line) - len(line.lstrip()))

    def code_kept(code):
        own = [line for line in code.replace("\xa0", " ").expandtabs().splitlines() if line.strip()]
        if len(own) == 1:
            return letters(code) in prose
        shifts = [
            {at - (len(line) - len(line.lstrip())) for at in indents[" ".join(line.split())]}
            for line in own
        ]
        return all(shifts) if "\t" in code else bool(set.intersection(*shifts))

    tests = {
        "tr": lambda text: letters(text) in rows,
        "pre": code_kept,
        "p": lambda text: letters(text) in prose,
    }
    return {tag: [(text, test(text)) for text in found[tag]] for tag, test in tests.items()}


class Reader:
    """Calls tools as the model does, and times them. Later pages skip the model, to be quick."""

    def __init__(self, owner):
        run = Executor.run

        async def noted(executor, context, *more):
            self._call = lambda *call: run(executor, context, *call, 0)
            return await run(executor, context, *more)

        with mock.patch.object(Executor, "run", noted):
            owner.use("exec", command="true")

    def use(self, tool, **arguments):
        began = time.perf_counter()
        outcome = asyncio.run(self._call(tool, json.dumps(arguments)))
        assert not outcome.refused, outcome.text
        return outcome.text, time.perf_counter() - began

    def whole_page(self, url):
        texts, seconds = [], []
        while not texts or re.search(r"continue with page=\d+\]$", texts[-1]):
            text, took = self.use("web_fetch", url=url, page=len(texts) + 1)
            texts.append(text)
            seconds.append(took)
        return texts, seconds


def drawn(folder, seed, each):
    """So many pages of each package."""
    by_package = defaultdict(list)
    for file in sorted(folder.glob("usr/share/doc/*/**/*.html")):
        if file.is_file() and not file.is_symlink() and file.stat().st_size >= LEAST_PAGE_BYTES:
            by_package[file.relative_to(folder).parts[3]].append(file)
    draw = random.Random(seed).sample
    return {name: draw(files, min(each, len(files))) for name, files in by_package.items()}


def pages(reader, site, chosen, show_losses):
    heading("Package", "Pages", "Raw tokens", "Read", "Table rows", "Code blocks", "Paragraphs")
    total, shares, first, later = Counter(), [], defaultdict(list), []

    def report(name, counts):
        kept = (
            f"{counts[tag, True]:,} of {counts[tag, True] + counts[tag, False]:,}"
            for tag in ("tr", "pre", "p")
        )
        row(
            name,
            counts["pages"],
            f"{counts['raw']:,}",
            f"{counts['read'] / counts['raw']:.0%}",
            *kept,
        )

    for package, files in chosen.items():
        counts = Counter()
        for file in files:
            # As long as a real address, since every link repeats it.
            path = f"/{package}/{file.name}"
            site.files[path] = content = file.read_bytes()
            texts, seconds = reader.whole_page(f"http://127.0.0.1:{site.port}{path}")
            html, markdown = html_to_unicode(None, content)[1], "\n".join(texts)
            raw, read = token_count(html), token_count(markdown)
            counts.update(pages=1, raw=raw, read=read, under_half=2 * read < raw)
            shares.append(read / raw)
            for tag, results in survivors(html, markdown).items():
                counts.update((tag, kept) for _, kept in results)
                for text in [text for text, kept in results if not kept][: 2 * show_losses]:
                    print(f"    lost {tag} of {file}: {text[:150]!r}")
            first[len(content) >= LARGE_PAGE_BYTES].append(seconds[0])
            later += seconds[1:]
        report(package, counts)
        total += counts
    report("All", total)
    print(f"\nThe median page: {median(shares):.0%}. Under half: {total['under_half']} pages.")
    heading("`web_fetch`", "Calls", "Median", "Slowest")
    for name, times in (
        ("Under 200 kB", first[False]),
        ("Larger", first[True]),
        ("A later page", later),
    ):
        if times:
            row(name, len(times), f"{median(times):.3f} s", f"{max(times):.3f} s")


def documents(reader, owner, folder):
    heading("`read_file`", "Bytes", "PDF pages", "First call", "Per 100 pages", "A later call")
    for suffix in ("pdf", "docx", "xlsx"):
        files = {f.stat().st_size: f for f in folder.rglob(f"*.{suffix}") if not f.is_symlink()}
        sizes = sorted(files)
        for size in sorted({*sizes[:1], *sizes[len(sizes) // 2 :][:1], *sizes[-2:]}):
            (owner.workspace / files[size].name).write_bytes(files[size].read_bytes())
            text, seconds = reader.use("read_file", path=files[size].name)
            again = reader.use("read_file", path=files[size].name)[1]
            count = int(found[1]) if (found := re.search(r"pages: (\d+)", text)) else 0
            rate = f"{100 * seconds / count:.2f} s" if count >= 20 else ""
            row(
                files[size].name,
                f"{size:,}",
                count or "",
                f"{seconds:.2f} s",
                rate,
                f"{again:.3f} s",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=5, help="pages of each package")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--losses", action="store_true", help="show what did not survive")
    options = parser.parse_args()
    with fresh_owner() as owner:
        site = Site()
        owner.init().set(sandbox__network="127.0.0.1", sandbox__backend=options.backend)
        owner.settle()
        reader = Reader(owner)
        pages(reader, site, drawn(options.folder, options.seed, options.each), options.losses)
        documents(reader, owner, options.folder)


if __name__ == "__main__":
    main()
