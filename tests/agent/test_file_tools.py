"""`read_file`, `write_file` and `edit_file` run on the host, so they must confine themselves."""

import os
import re

import pytest

from tests.support.provider import Answer

SECRET = "canary-4f1d"


@pytest.fixture
def diary(tmp_path):
    path = tmp_path / "outside/diary"
    path.parent.mkdir()
    path.write_text(SECRET)
    return path


def try_each_tool(ada, path):
    calls = [
        ("read_file", {"path": path}),
        ("edit_file", {"path": path, "old_text": "a", "new_text": "b"}),
        ("write_file", {"path": path, "content": "changed"}),
    ]
    results = ada.have_it(Answer(calls=calls))
    assert len(results) == len(calls)
    return results


def test_a_file_is_written_edited_and_read_and_keeps_its_mode(ada):
    assert ada.use("write_file", path="a/b/tool", content="echo één\n") == "Written."
    tool = ada.workspace / "a/b/tool"
    tool.chmod(0o700)
    assert ada.use("edit_file", path=str(tool), old_text="één", new_text="two") == "Edited."
    assert ada.use("read_file", path="~/a/../a/b/tool") == "echo two\n"
    assert tool.stat().st_mode & 0o777 == 0o700
    assert list(tool.parent.iterdir()) == [tool]


def test_links_are_never_followed(ada, diary):
    (ada.workspace / "file").symlink_to(diary)
    (ada.workspace / "folder").symlink_to(diary.parent)
    (ada.workspace / "dangling").symlink_to(diary.parent / "new")
    for path in ("file", "folder/diary", "folder/new/file", "dangling"):
        for result in try_each_tool(ada, path):
            assert "goes through a symbolic link" in result
    assert list(diary.parent.iterdir()) == [diary]
    assert diary.read_text() == SECRET


def test_long_output_is_not_saved_through_a_link(ada, diary):
    (ada.workspace / ".outputs").symlink_to(diary.parent)
    assert "the whole could not be kept" in ada.use("read_file", path="../" + "\x01" * 4000)
    assert list(diary.parent.iterdir()) == [diary]


def test_paths_outside_the_workspace_are_refused(ada, diary):
    settings = (ada.home / "automaton.toml").read_bytes()
    for path in (
        *(str(diary), "../automaton.toml", "a/../../private/constitution.md"),
        *("../workspace-2/file", "../self/../automaton.toml", "../self/.git/config", "a\0b"),
    ):
        for result in try_each_tool(ada, path):
            assert "is outside the workspace" in result or "no NUL" in result
    assert diary.read_text() == SECRET
    assert (ada.home / "automaton.toml").read_bytes() == settings


def test_its_own_folder_can_only_be_read(ada):
    soul = ada.home / "self/SOUL.md"
    soul.write_text("Calm.")
    read, *changes = try_each_tool(ada, "../self/SOUL.md")
    assert read == soul.read_text() == "Calm."
    assert all("is outside the workspace" in result for result in changes)


def test_a_named_pipe_hangs_nothing(ada):
    os.mkfifo(ada.workspace / "pipe")
    read, edited, written = try_each_tool(ada, "pipe")
    assert "not a regular file" in read and "not a regular file" in edited
    assert written == "Written."
    assert (ada.workspace / "pipe").is_file()


def test_what_is_not_text_is_explained(ada):
    (ada.workspace / "folder").mkdir()
    (ada.workspace / "binary").write_bytes(b"\0\1")
    (ada.workspace / "empty").touch()
    assert all(result.startswith("Error: folder") for result in try_each_tool(ada, "folder"))
    assert "is binary (2 bytes)" in ada.use("read_file", path="binary")
    assert ada.use("read_file", path="empty") == "[empty file]"
    assert "No such file" in ada.use("read_file", path="missing")


def test_shell_syntax_stays_text(ada):
    names = ["$(touch x)", "`touch x`; touch x", "-rf", 'it\'s "a" *\nname']
    for name in names:
        assert ada.use("write_file", path=name, content=name) == "Written."
        assert ada.use("read_file", path=name) == name
    assert sorted(path.name for path in ada.workspace.iterdir()) == sorted(names)


def test_pages_add_up_to_the_file(ada):
    text = "".join(f"line {number}\n" for number in range(1, 2501))
    (ada.workspace / "long").write_text(text)
    pages = [ada.use("read_file", path="long")]
    while more := re.search(r"\[2500 lines in all; continue with from_line=(\d+)]$", pages[-1]):
        pages[-1] = pages[-1][: more.start()]
        pages.append(ada.use("read_file", path="long", from_line=int(more[1])))
    assert (len(pages), "".join(pages)) == (3, text)
    assert "only 2500 lines" in ada.use("read_file", path="long", from_line=2501).replace(",", "")

    (ada.workspace / "wide").write_text("x" * 20_000)
    assert ada.use("read_file", path="wide").endswith("[line 1 of 1 is cut; see it with exec]")


def test_an_edit_keeps_line_endings(ada):
    file = ada.workspace / "dos"
    file.write_bytes(b"one\r\ntwo\r\nend\r\n")
    assert ada.use("edit_file", path="dos", old_text="one\ntwo", new_text="1\n2\n3") == "Edited."
    assert file.read_bytes() == b"1\r\n2\r\n3\r\nend\r\n"


def test_an_edit_needs_exactly_one_match(ada):
    file = ada.workspace / "note"
    file.write_text("tea, tea")
    assert "occurs 2 times" in ada.use("edit_file", path="note", old_text="tea", new_text="x")
    assert "occurs 0 times" in ada.use("edit_file", path="note", old_text="milk", new_text="x")
    assert file.read_text() == "tea, tea"


def test_a_file_that_is_not_utf8_is_neither_garbled_nor_changed(ada):
    text = "name;price\r\nCafé;5 €\r\n"
    saved = {name: text.encode(name) for name in ("cp1252", "utf-16", "utf-8-sig")}
    for name, content in saved.items():
        (ada.workspace / name).write_bytes(content)
    edit = {"old_text": "price", "new_text": "Größe"}
    calls = [
        c for n in saved for c in (("read_file", {"path": n}), ("edit_file", {"path": n} | edit))
    ]
    *refusals, read, edited = ada.have_it(Answer(calls=calls))
    assert ["is not UTF-8" in each and "iconv" in each for each in refusals] == [True] * 4
    assert ("Café;5 €" in read, edited) == (True, "Edited.")
    saved["utf-8-sig"] = text.replace("price", "Größe").encode("utf-8-sig")
    assert {name: (ada.workspace / name).read_bytes() for name in saved} == saved
    assert "Café;5 €" in ada.use("exec", command="iconv -f WINDOWS-1252 -t UTF-8 cp1252")
