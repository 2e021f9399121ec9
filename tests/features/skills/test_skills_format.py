"""SKILL.md in the shapes that people write, and the sources that hold it."""

import io
import itertools
import tarfile
import time
import zipfile

import pytest

from automaton.core.errors import AutomatonError
from automaton.features.skills.bundle import from_file
from automaton.features.skills.format import parse_skill

BODY = "# Tea\n\nSteep.\n\n---\n\nname: other\n\n---\nPour."
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def parse(front):
    return parse_skill(f"---\n{front}\n---\n{BODY}\n".encode(), "Its Folder")


@pytest.mark.parametrize(
    "front",
    [
        "description: Brew: hot tea",
        "description: Brew:\n  hot tea",
        "description:\n  Brew: hot tea",
        "description: >-\n  Brew:\n  hot tea",
        "description: |\n  Brew:\n  hot tea",
        "description: 'Brew: hot tea'  # why",
        'Description: "Brew:\\thot tea"',
        '{"description": "Brew: hot tea"}',
        'metadata: {"x": {"y": [1]}}\nhint: [a] [b]\ndescription: Brew: hot tea',
        "evil: !!python/object/apply:os.abort []\ndescription: 'Brew: hot tea'",
        pytest.param(LAUGHS + "description: 'Brew: hot tea'", id="aliases"),
    ],
)
def test_every_spelling_gives_the_same_skill(front):
    header, body = parse(front)
    assert (header.name, header.description, body) == ("its-folder", "Brew: hot tea", BODY)


def test_the_other_keys_and_a_file_with_none():
    header, _ = parse(
        f"name: ../Green Tea\ndescription: {'x' * 2000}\nauto-activate: No\n"
        "requires:\n\tbins: [jq, 7z]\n\tenv: KEY"
    )
    assert (header.name, len(header.description)) == ("green-tea", 2000)
    assert (header.auto_activate, header.bins, header.env) == (False, ("jq", "7z"), ("KEY",))
    header, body = parse_skill(f"\ufeff{BODY}".replace("\n", "\r\n").encode(), "お茶")
    assert (header.name, header.description, body) == ("お茶", "Steep.", BODY)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"---\nname: x\nBody.", "no closing"),
        (b"---\nname: [x\n---\nBody.", "`name` is not valid YAML"),
        (b"---\nname: x\n\x1b[1mdescription: y\n---\nBody.", "control character"),
        (b"---\n- a list\n---\nBody.", "not `key: value`"),
        (b"---\nauto-activate: maybe\n---\nBody.", "true or false"),
        (f"---\n{LAUGHS}description: *a59\n---\n".encode(), "must be text"),
        (b"---\na: " + b"[" * 600 + b"]" * 600 + b"\n---\n", "nested too deeply"),
        ("Body.".encode("utf-16"), "UTF-8"),
        (b"x" * 512_001, "512,000"),
        (b" \n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_names_its_cause(content, cause):
    with pytest.raises(AutomatonError, match=cause):
        parse_skill(content, "tea")


def test_an_archive_gives_only_plain_files_inside_its_skills():
    names = ("SKILL.md", "a", "a/b", "A", ".pin.json", ".git/config", "../../x", "b\\c")
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as one, tarfile.open(fileobj=tarred, mode="w:gz") as other:
        for name in names:
            one.writestr(f"pack/tea/{name}", "Steep.")
            member = tarfile.TarInfo(f"./pack/tea/{name}")
            member.size = 6
            other.addfile(member, io.BytesIO(b"Steep."))
        link = tarfile.TarInfo("pack/tea/link")
        link.type, link.linkname = tarfile.SYMTYPE, "a"
        other.addfile(link)
    first, second = (from_file("here", each.getvalue(), "pack") for each in (zipped, tarred))
    assert {name: sorted(files) for name, files in first.skills.items()} == {
        "tea": ["A", "SKILL.md"]
    }
    assert first.sha256 == second.sha256
    with pytest.raises(AutomatonError, match="not a readable archive"):
        from_file("here", zipped.getvalue()[:50], "pack")


@pytest.mark.parametrize("path", ["a/" * 101 + "b", "a" * 4097], ids=["deep", "long"])
def test_an_archive_with_a_path_that_would_take_long_to_place_is_refused(path):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("SKILL.md", "Steep.")
        archive.writestr(path, "")
    with pytest.raises(AutomatonError, match="holds a path of over"):
        from_file("here", zipped.getvalue(), "pack")


def test_an_archive_whose_names_are_garbled_is_called_unreadable():
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("thé/SKILL.md", "Steep.")
    with pytest.raises(AutomatonError, match="not a readable archive"):
        from_file("here", zipped.getvalue().replace("thé".encode(), b"th\xff\xff"), "pack")


def test_a_source_whose_skills_take_long_to_read_is_given_up(monkeypatch):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for number in range(20):
            archive.writestr(f"tea-{number}/SKILL.md", f"Steep for {number} minutes.")
    assert len(from_file("here", zipped.getvalue(), "pack").skills) == 20
    monkeypatch.setattr(time, "thread_time", itertools.count().__next__)
    with pytest.raises(AutomatonError, match="take too long to read"):
        from_file("here", zipped.getvalue(), "pack")
