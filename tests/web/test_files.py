"""The dashboard's files, and the agent's Markdown, over HTTP."""

import html
import os
import re

import pytest

from automaton.web import presses
from automaton.web.markdown import formatted
from tests.support.dashboard import Dashboard
from tests.support.market import HTTP


@pytest.fixture
def web(owner, closing):
    return closing(Dashboard(owner.init()))


def test_a_file_can_only_be_saved_and_nothing_outside_the_workspace_is_opened(owner, web):
    content, odd_name = b"<script>alert(1)</script>\0\xff", os.fsdecode(b'<b>caf\xe9 &#".html')
    (owner.workspace / odd_name).write_bytes(content)
    (owner.workspace / "link").symlink_to(owner.home / "automaton.toml")
    (owner.workspace / "up").symlink_to(owner.home)
    os.mkfifo(owner.workspace / "pipe")
    listing = web.html("files")
    assert (listing.count("not opened"), "<b>caf" in listing) == (3, False)

    [query] = re.findall(r'data-download="path=([^"]+)"', listing)
    saved = web.download(html.unescape(query))
    assert saved.content == content
    assert {
        "content-type": "application/octet-stream",
        "content-disposition": "attachment",
        "x-content-type-options": "nosniff",
        "content-security-policy": "sandbox; default-src 'none'",
    }.items() <= dict(saved.headers).items()
    assert "No preview" in web.text(f"file?path={query}")
    assert HTTP.get(f"{web.origin}/download/?path={query}").status_code == 401

    outside = ("../automaton.toml", owner.home / "automaton.toml", "link", "up/automaton.toml")
    for path in (*outside, "pipe", "gone", "", "a%00b"):
        replies = (web.download(path), web.get(f"file?path={path}"))
        assert {reply.status_code for reply in replies} <= {400, 409}, path
    for path in ("..", "up", "pipe"):
        assert web.get(f"files?path={path}").status_code == 409
    assert "automaton.toml" not in web.get(f"files?path={owner.home}").text


def test_a_folder_is_paged_newest_first_and_a_table_is_previewed_as_any_program_saves_it(
    owner, web, monkeypatch
):
    for number in range(105):
        (file := owner.workspace / f"note-{number}.txt").touch()
        os.utime(file, (number, number))
    pages = web.html("files") + web.html("files?skip=100")
    assert re.findall(r">note-(\d+).txt<", pages) == [str(n) for n in range(104, -1, -1)]
    monkeypatch.setattr("automaton.web.files._MOST_LISTED", 20)  # A search still reads every name.
    assert "11 items" in web.text("files?q=NOTE-2")

    table = owner.workspace / "table.csv"
    for encoding, delimiter, end in (
        ("utf-8-sig", ";", "\r\n"),
        ("utf-16", "\t", "\r"),
        ("utf-8", ",", "\n"),
    ):
        table.write_bytes(f'März{delimiter}b{end}"1,5"{delimiter}<i>{end}'.encode(encoding))
        cells = re.findall(r"<t[hd]>(.*?)</t[hd]>", web.html("file?path=table.csv"))
        assert cells == ["März", "b", "1,5", "&lt;i&gt;"], encoding
    table.write_text("a,b\n" * 100_000)
    page = web.html("file?path=table.csv")
    assert (page.count("<tr>"), "This is only a part" in page) == (200, True)


def test_files_are_handed_in_alone_or_with_a_message_and_overwrite_nothing(owner, web, monkeypatch):
    assert "In its workspace: a.csv." in web.upload("hand-in", {"../../a.csv": b"1"}).text
    assert owner.json("jobs") == []
    assert web.upload("say", {"a.csv": b"2"}, text="Sum\nthem.", budget="0.20").status_code == 200
    assert [(owner.workspace / name).read_bytes() for name in ("a.csv", "a-2.csv")] == [b"1", b"2"]
    assert [(job["request"], job["budget"]) for job in owner.json("jobs")] == [
        ("Sum\nthem.", "0.200000")
    ]
    assert "Sum them. a-2.csv You" in web.text("chat")

    monkeypatch.setattr(presses, "MOST_FILE_BYTES", 4)
    assert "b.csv is over the limit" in web.upload("hand-in", {"c": b"1", "b.csv": b"12345"}).text
    assert web.upload("hand-in", {f"{n}": b"" for n in range(21)}).status_code == 400
    assert web.upload("pause", {"c": b"1"}).status_code == 400
    assert web.do("hand-in", files=[__file__]).status_code == 400
    assert sorted(file.name for file in owner.workspace.iterdir()) == ["a-2.csv", "a.csv"]


@pytest.mark.parametrize(
    "text",
    [
        "<script>a</script><a href=https://a.example>b</a>",
        *(
            f"[a]({url})"
            for url in ("javascript:a", "JaVa&#83;cript:a", "data:image/png;base64,AA")
        ),
        *(f"[a]({url})" for url in ("/do/stop", "//a.example", "ethereum:0x1", "http:/do")),
        "<tg://resolve>\n\n[a]: vbscript:b\n\n[a]",
        "&#x202e;\u202e",
    ],
)
def test_markdown_gives_no_markup_of_the_agents_and_no_other_link(text):
    assert not re.search("<(?!/?p>)|\u202e", formatted(text))


def test_a_link_names_its_host_and_an_image_is_only_a_link():
    page = formatted(
        "# Hi\n[bank.example](https://bank.example@evil.example) ![a](https://b.example/c)"
    )
    assert re.sub("<[^>]*>", "", page) == "Hi\nbank.example (evil.example) !a (b.example)\n"
    assert page.count('rel="noopener noreferrer"') == 2
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "p", "a", "small"}
