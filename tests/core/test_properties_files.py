"""Properties of what reads a file: settings, JSON Lines, skills, souls, definitions, backups."""

import gzip
import io
import json
import re
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from automaton.core.errors import AutomatonError
from automaton.core.json_lines import read_json_lines
from automaton.core.settings_file import parse_settings
from automaton.core.text import printable, saved_text
from automaton.features.backup import age
from automaton.features.backup.archive import FORMAT, MANIFEST, unpack
from automaton.features.persona.definitions import ScheduleDefinition, ToolDefinition
from automaton.features.persona.soul import WRITTEN, Soul, split_front_matter
from automaton.features.skills.bundle import from_file
from automaton.features.skills.format import parse_skill, skill_text, slug
from tests.support.properties import altered, damaged, few, made_of, value_or_refusal

SETTINGS = """name = "Ada"\ngenesis = '''g'''\nupkeep_per_day = 0.25\n[models.prices]
"a:b" = {input = 1, output = 2e1}\n[sandbox]\nnetwork = ["a.test"]\n[mcp.a]\nurl = "http://a"\n"""
SKILL = "---\nname: a\ndescription: >\n  Does b.\nrequires: {bins: [sh], env: &x [A]}\n---\nDo.\n"
TOOL = {
    "description": "Greets.",
    "parameters": {
        "properties": {
            "a": {"type": "integer", "minimum": 1, "default": 2},
            "b": {"type": "array", "items": {"type": "string"}},
            "c": {"type": "string", "enum": ["x", 1]},
        },
        "required": ["b"],
    },
}
YAML_PIECES = (
    *("name", "description", "requires", "bins", ": ", "\n", "  ", "- ", "&a ", "*a", "!!"),
    *('"\\U00110000"', '"\\UFFFFFFFF"', '"\\ud800"', "%YAML ", *"[]{}\"'|>#?"),
)
SOUL_PIECES = (
    "\n",
    "\n# ",
    "\n## ",
    "\n### ",
    "Values",
    "Mission",
    "- ",
    "1. ",
    "---\n",
    "  ",
    "a",
)
savings = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n", "\r"]))
prose = made_of("a", " ", ": ", "---", *"\"'\\#", most=8)


def saved(text, saving):
    mark, line_end = saving
    return (mark + text.replace("\n", line_end)).encode()


def tar_of(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue().rstrip(b"\0") + bytes(1536)


def zip_of(name, content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def sealed(content):
    with mock.patch.object(age, "WORK_FACTOR", 1):
        sealing = age.AgeWriter(file := io.BytesIO(), "words")
    sealing.write(content)
    sealing.finish()
    return file.getvalue()


def opened(content):
    return age.AgeReader(io.BytesIO(content), "words", "backup")


@given(damaged(SETTINGS))
def test_any_damage_gives_settings_or_a_refusal(text):
    settings = value_or_refusal(parse_settings, text)
    assert settings is None or (settings.name and settings.upkeep_per_day.micros >= 0)


@few
@given(st.lists(st.dictionaries(prose, prose | st.integers(), max_size=2), max_size=3), savings)
def test_json_lines_read_back_however_they_were_saved(tmp_path_factory, records, saving):
    path = tmp_path_factory.getbasetemp() / "records.jsonl"
    text = "".join(f"{json.dumps(each, ensure_ascii=False)}\n \n" for each in records)
    path.write_bytes(saved(text, saving))
    assert [record.fields for record in read_json_lines(path)] == records


@few
@given(damaged(b'{"text": "caf\xc3\xa9 \\u00e9", "id": [1e5]}'))
def test_a_damaged_line_is_refused_or_read_as_the_standard_library_does(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "records.jsonl").write_bytes(content)
    if records := value_or_refusal(read_json_lines, path):
        assert records[0].fields == json.loads(content)


@few
@given(made_of("a: b\n", " ---\n", "--- a\n", most=4), made_of("---\n", "a"))
def test_front_matter_ends_at_its_first_closing_line(front, body):
    if "\0" not in front + body:
        assert split_front_matter(f"---\n{front}\n---\n{body}") == (f"{front}\n", body)


@given(prose, prose, savings)
def test_a_written_skill_reads_back_here_and_in_a_yaml_library(name, description, saving):
    name, line = slug(name) or "a", printable(" ".join(description.split()))
    text = skill_text(name, description, "Do.\n---\nname: other")
    header, body = parse_skill(saved(text, saving), "folder")
    assert (header.name, header.description, body) == (name, line or "Do.", "Do.\n---\nname: other")
    assert yaml.safe_load(split_front_matter(text)[0]) == {"name": name, "description": line}


@example('---\nname: "\\UFFFFFFFF"\n---\nDo.')
@given(damaged(SKILL) | made_of(*YAML_PIECES).map("---\nname: {}\n---\nDo.".format))
def test_any_text_is_a_skill_with_a_harmless_header_or_a_refusal(text):
    if parsed := value_or_refusal(parse_skill, text.encode(), "folder"):
        header, _ = parsed
        assert header.name and not set(header.name) & set("/\\. \n")
        assert printable(header.description) == header.description.encode().decode()


@given(damaged(zip_of("é/SKILL.md", SKILL)) | damaged(tar_of({"é/SKILL.md": SKILL.encode()})))
def test_any_damage_to_an_archive_gives_skills_or_a_refusal(content):
    value_or_refusal(from_file, "skills.zip", content, "skills.zip")


@example("---\n---\n---\n", ("", "\n"))
@given(made_of(*SOUL_PIECES, most=16).map(lambda text: re.sub("[\r\ufeff]", "", text)), savings)
def test_a_soul_keeps_its_words_and_sections_when_it_is_written_again(text, saving):
    if soul := value_or_refusal(Soul.parse, text):
        assert re.findall(r"\w+", str(soul)) == re.findall(r"\w+", text)
        again = Soul.parse(saved_text(saved(str(soul), saving)))
        assert [again.text_of(each) for each in WRITTEN] == [soul.text_of(each) for each in WRITTEN]


@few
@given(prose, st.sampled_from(["task", "command"]))
def test_a_written_schedule_reads_back(payload, kind):
    defined = ScheduleDefinition.checked({"schedule": "* * * * *", kind: payload})
    assert ScheduleDefinition.parse(defined.text) == defined


@given(altered(TOOL).map(json.dumps) | damaged(json.dumps(TOOL)))
def test_any_damage_gives_a_tool_that_reads_back_or_a_refusal(text):
    if defined := value_or_refusal(ToolDefinition.parse, text):
        assert ToolDefinition.parse(defined.text) == defined


@few
@given(st.integers(0, 2), st.integers(-1, 1), st.data())
def test_a_backup_opens_whole_and_no_altered_or_cut_copy_does(chunks, off_by, data):
    content = bytes(max(chunks * 2**16 + off_by, 0))
    whole = sealed(content)
    assert opened(whole).read() == content
    at = data.draw(st.integers(0, 170) | st.integers(0, len(whole) - 1))
    flipped = whole[:at] + bytes([whole[at] ^ 1 << data.draw(st.integers(0, 7))]) + whole[at + 1 :]
    for copy in (flipped, whole[:at], whole[: -(len(content) % 2**16) - 16], whole + b"\0"):
        with pytest.raises(AutomatonError):
            opened(copy).read()


@few
@given(
    altered({"format": FORMAT, "taken_at": 1.5}) | st.just({"format": FORMAT, "taken_at": 1.5}),
    st.lists(made_of("a", "/", "../", ".", most=4), max_size=2),
)
def test_whatever_a_backup_holds_it_is_unpacked_inside_its_folder_or_refused(manifest, names):
    files = {MANIFEST: json.dumps(manifest).encode()} | dict.fromkeys(names, b"x")
    # No name begins at the root, so that even a fault would stay in the scratch folder.
    packed = gzip.compress(tar_of({name.lstrip("/"): data for name, data in files.items()}))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch).resolve() / "1/2/3/4/home").mkdir(parents=True)
        # The file system's refusal is passed on: it may be one that ignores letter case.
        with suppress(FileExistsError):
            taken_at = value_or_refusal(unpack, opened(sealed(packed)), "backup", folder)
            assert taken_at is None or 0 <= taken_at < 10**11
        written = (path for path in folder.parents[4].rglob("*") if path.is_file())
        assert all(path.is_relative_to(folder) for path in written)
