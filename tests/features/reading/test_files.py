"""`read_file` on documents and pictures, and what their parsers can reach."""

import os
import re
import sys

import pytest
from PIL import Image

from automaton.features.reading import parsers, parsing, worker
from automaton.sandbox.shell import Shell
from tests.sandbox.test_sandbox import require_backend
from tests.support.documents import docx, last_picture, pdf, saved, zipped
from tests.support.provider import Answer

A_PDF = pdf([(50, 700, "Sans", "Hello")])


def read(owner, **files):
    """Read each in one turn, and give the results in their order."""
    for name, content in files.items():
        (owner.workspace / name).write_bytes(content)
    return owner.have_it(Answer(calls=[("read_file", {"path": name}) for name in files]))


def test_a_pdf_keeps_its_layout_is_parsed_once_and_can_be_looked_at(ada, monkeypatch):
    runs, run_own = [], Shell.run_own
    monkeypatch.setattr(Shell, "run_own", lambda *a, **k: runs.append(1) or run_own(*a, **k))
    first = [
        *((50, 700, "Sans", "Green tea"), (200, 700, "Sans", "4 dollars")),
        *((50, 650, "Mono", "if thirsty:"), (74, 638, "Mono", "drink = 1")),
    ]
    filler = [(50, 780 - 12 * line, "Sans", f"Line {line} " + "word " * 20) for line in range(60)]
    (start,) = read(ada, long=pdf(first, [], filler, filler, [(50, 700, "Sans", "The end")]))
    assert "[PDF page 1]\nGreen tea\t4 dollars\nif thirsty:\n    drink = 1\n" in start
    assert "[PDF page 2 has no text" in start
    line = int(re.search(r"from_line=(\d+)", start)[1])
    assert ada.use("read_file", path="long", from_line=line).endswith("[PDF page 5]\nThe end")
    assert len(runs) == 1

    assert "[PDF page 3 of 5]" in ada.use("read_file", path="long#page=3")
    assert last_picture(ada).size == (960, 1280)
    assert "has no page 6: its last is 5" in ada.use("read_file", path="long#page=6")
    (scan,) = read(ada, scan=saved(Image.new("RGB", (400, 200), "blue"), "PDF"))
    assert "no text, probably a scan" in scan
    assert last_picture(ada).getpixel((600, 300))[2] > 240


def test_a_pdfs_cells_stay_in_their_columns_and_its_raised_digits_apart(ada):
    def table(*rows, font="Sans", digit=5.56):
        """Words are set left in columns 100 wide, and amounts right."""
        return [
            (100 * at + (130 - digit * len(text) if text[0].isdigit() else 40), y, font, text)
            for y, row in zip(range(700, 0, -14), rows, strict=False)
            for at, text in enumerate(row.split("|"))
            if text
        ]

    head, debit, credit = "Text|Debit|Credit|Balance", "Miller|500||1500", "Smith||20|1520"
    pages = [
        (head, debit, "and Sons", credit, "Sum|500|20", "||20.00"),
        (credit, credit),  # It goes on with no head, and no debit.
        (head, credit),
        (debit, credit),
    ]
    raised = [
        (50, 700, "Sans", "Rent $19"),
        (90.6, 704, "Small", "99"),
        (98.4, 700, "Sans", ", CO"),
    ]
    raised += [(119, 698, "Small", "2"), (126, 700, "Sans", "1999")]
    mono = table(head, debit, credit, font="Mono", digit=6)
    (text,) = read(ada, bank=pdf(*(table(*rows) for rows in pages), mono, raised))
    assert re.split(r"\n\n\[PDF page \d]\n", text)[1:] == [
        *("\n".join(rows).replace("|", "\t") for rows in [*pages, (head, debit, credit)]),
        "Rent $19^99, CO_2 1999",
    ]


def test_what_cannot_be_read_is_refused_and_text_is_never_taken_for_a_picture(ada):
    locked = f"/Encrypt <</Filter /Standard /V 1 /R 2 /P -4 /O ({'o' * 32}) /U ({'u' * 32})>>"
    cases = {
        "is damaged": A_PDF[:40],
        "is encrypted": pdf([], trailer=locked),
        "is damaged, or not": docx("Hello", [])[:-30],
        "unpacks to 11 MB": zipped({"word/document.xml": bytes(11 * 2**20)}),
        "at most 50 megapixels": saved(Image.new("1", (8000, 8000)), "PNG"),
        "HEIC picture": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
        "has a password, or is in an old Office format": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0",
        "at most 32 MB": A_PDF + bytes(32 * 2**20),
        "is binary": zipped({"notes.txt": "Hello"}),
    }
    results = read(ada, **{f"f{n}": content for n, content in enumerate(cases.values())})
    for number, (words, result) in enumerate(zip(cases, results, strict=True)):
        assert result.startswith(f"Error: f{number} ")
        assert words in result
    texts = ["GIF89a is old", "BMW and more cars", "%PDF-1.7 is a version", "RIFF or WEBP", "P1 x"]
    assert read(ada, **{f"t{n}.png": text.encode() for n, text in enumerate(texts)}) == texts


TAKEN_OVER = """
import json, os, socket, sys
def tried(action):
    try:
        action()
    except OSError:
        return "no"
    return "yes"
print('{"picture_bytes": 0}')
for path in %r:
    print(tried(lambda: os.listdir(path) if os.path.isdir(path) else open(path)))
print(tried(lambda: socket.create_connection(("127.0.0.1", %d), 2)))
print(tried(lambda: open(sys.argv[1] + "/taken-over.pth", "x")))
print([name for name in os.environ if "proxy" in name.lower() or "KEY" in name])
"""


@pytest.mark.parametrize("backend", ["bubblewrap", "sandlock"])
def test_a_parser_reaches_no_home_and_no_network(backend, owner, site, tmp_path, monkeypatch):
    require_backend(backend)
    owner.init().set(sandbox__backend=backend, sandbox__network="127.0.0.1")
    owner.settle()
    assert read(owner, good=A_PDF)[0].endswith("Hello")

    home = owner.home
    paths = [
        os.__file__,
        home / "private/state.db",
        home / "automaton.toml",
        owner.workspace / "good",
    ]
    (program := tmp_path / "worker.py").write_text(TAKEN_OVER % ([*map(str, paths)], site.port))
    monkeypatch.setattr(worker, "__file__", str(program))
    assert read(owner, bad=A_PDF + b" ")[0].split() == ["yes", *["no"] * 5, "[]"]


def test_a_parsers_answer_is_not_believed_and_its_libraries_show_no_home(
    ada, tmp_path, monkeypatch
):
    (program := tmp_path / "worker.py").write_text(
        "import sys\nexec(sys.stdin.read().split('%%')[1])"
    )
    monkeypatch.setattr(worker, "__file__", str(program))
    monkeypatch.setattr(parsers, "MOST_TEXT_BYTES", 20)
    wide = saved(Image.new("1", (5000, 1)), "PNG")
    answers = {
        "no usable picture": b'{"picture_bytes": %d}\n%s' % (len(wide), wide),
        "The parser failed": b'{"picture_bytes": 600001}\n',
        "\\x1b[2J" + "a" * 16 + "\n[the rest is left out": b'{"picture_bytes": 0}\n\x1b[2J'
        + b"a" * 99,
    }
    files = (f"%PDF-1.4\n%%sys.stdout.buffer.write({each!r})".encode() for each in answers.values())
    results = read(ada, **dict(zip("abc", files, strict=True)))
    assert all(words in result for words, result in zip(answers, results, strict=True)), results

    monkeypatch.setattr(parsing, "_SECONDS", 0.1)
    assert "ran for its 0.1 seconds" in read(ada, slow=b"%PDF-1.4\n%%import time; time.sleep(9)")[0]

    # As if Python were installed in a folder that also holds the agent.
    (tmp_path / "lib").symlink_to(tmp_path)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    assert "it holds an agent's home" in read(ada, any=A_PDF)[0]
