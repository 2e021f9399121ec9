"""`read_file` on workbooks and pictures that take their parsers a while."""

import random
import re
import zipfile
from datetime import date
from io import BytesIO
from pathlib import Path

import pytest
from openpyxl import Workbook
from PIL import Image

from tests.features.reading.test_files import read
from tests.support.documents import docx, last_picture, saved, zipped

pytestmark = pytest.mark.peer
TOKEN = "tok_[a]~~b*-4f1d"


def test_tables_stay_tables_within_bounds_and_secrets_are_masked(ada):
    ada.do("secrets", "add", "API_TOKEN", "--hosts", "example.com", stdin=TOKEN)
    book = Workbook()
    for row in (
        ["Tea|pot", "Day", "Sum"],
        [0.1 + 0.2, date(2027, 1, 4), "=A2*2"],
        [TOKEN, None, "=1+2"],
    ):
        book.active.append(row)
    book.active["XFD900000"] = "far"
    book.create_sheet("Wide").append(range(150))
    long = book.create_sheet("Long")
    for number in range(10_001):
        long.append([number])
    with zipfile.ZipFile(BytesIO(saved(book))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    first = "xl/worksheets/sheet1.xml"
    parts[first] = re.sub(rb"1\+2</f><v ?(/>|></v>)", b"1+2</f><v>3</v>", parts[first])

    letter, sheets = read(ada, letter=docx(f"Use {TOKEN}.", ["ab", "12"]), sheets=zipped(parts))
    assert letter == "Use [secret API_TOKEN].\n\n| a | b |\n| --- | --- |\n| 1 | 2 |"
    assert sheets.startswith(
        "## Sheet\n\n[formulas with no saved value, shown as written: 1]\n\n"
        "| Row | A | B | C | XFD |\n| --- | --- | --- | --- | --- |\n"
        "| 1 | Tea\\|pot | Day | Sum |  |\n| 2 | 0.3 | 2027-01-04 | =A2*2 |  |\n"
        "| 3 | [secret API_TOKEN] |  | 3 |  |\n| 900000 |  |  |  | far |\n"
    )
    assert "columns after the first 100 are left out" in sheets
    assert "| 98 | 99 |\n" in sheets
    assert "rows from 10,001 on are left out" in sheets


def test_pictures_are_small_upright_bare_and_legible(ada, provider):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "A camera"
    noise = Image.frombytes("RGB", (1400, 1050), random.Random(0).randbytes(4_410_000))
    read(ada, photo=saved(noise, "JPEG", exif=exif, comment="At home", quality=95))
    photo = last_picture(ada)
    assert (photo.format, photo.size) == ("JPEG", (960, 1280))
    content = Path(photo.filename).read_bytes()
    assert len(content) <= 600_000
    assert not re.search(b"A camera|At home|Exif", content)
    assert "data:image/jpeg;base64," in str(provider.requests[-1])

    logo = Image.new("RGBA", (20, 20))
    logo.paste("white", (5, 5, 15, 15))
    read(ada, logo=saved(logo, "WEBP", lossless=True))
    assert [last_picture(ada).getpixel(at) for at in ((0, 0), (9, 9))] == [(64,) * 3, (255,) * 3]

    screenshot = Image.new("1", (1000, 5000))
    screenshot.putpixel((7, 1250), 1)
    (ada.workspace / "page.png").write_bytes(saved(screenshot, "PNG"))
    assert "part 2 of 4" in ada.use("read_file", path="page.png#page=2")
    part = last_picture(ada)
    assert (part.size, part.getbbox()) == ((1000, 1280), (7, 10, 8, 11))

    frames = [Image.new("P", (9, 9), color) for color in ("red", "blue")]
    gif, deep = (
        saved(frames[0], "GIF", save_all=True, append_images=frames[1:]),
        Image.new("I;16", (9, 9), 2**15),
    )
    assert "frame 1 of 2" in read(ada, gif=gif, deep=saved(deep, "TIFF"))[0]
    assert last_picture(ada).getpixel((0, 0)) == (128,) * 3
