"""`read_file` on workbooks and pictures that take their parsers a while."""

import random
import re
import zipfile
from datetime import date
from io import BytesIO
from pathlib import Path

import pytest
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from openpyxl.styles.numbers import BUILTIN_FORMATS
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


def test_office_files_keep_units_padding_raised_digits_and_what_is_hidden(ada):
    cases = [
        (1067, "00000", "01067"),
        (0.19, "0%", "19%"),
        (0.07125, "0.0%", "7.125%"),
        (12.5, '#,##0.00\\ "€"', "12.50 €"),
        (0, "[$€-407] 0.00", "€ 0.00"),
        (-1234.567, '_($* #,##0.00_);[Red]_($* (#,##0.00);_($* "-"??_)', "-$1234.567"),
        (12.5, BUILTIN_FORMATS[44], "$12.50"),
        (-5, '0" CR";0" DR"', "-5 DR"),
        (551234, "000-0000", "055-1234"),
        (1234567, '0.0,,"M"', "1.234567M"),
        (1500, "#,##0,", "1500"),
        (2.5, 'General" kg"', "2.5 kg"),
        (0.5, "# ?/?", "0.5"),
        (12345, "0.0E+00", "12345"),
        (True, "0%", "True"),
        ("1\n2", "@", "1<br>2"),
        (CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6")), "@", "10^6"),
    ]
    book = Workbook()
    for row, (value, code, _) in enumerate(cases, 1):
        book.active.cell(row, 1, value).number_format = code
    sheet = book.create_sheet("Old")
    for row in ([1, 2, 3, 4], [5, 6, 7, 8]):
        sheet.append(row)
    sheet.sheet_state, sheet.row_dimensions[2].hidden = "hidden", True
    sheet.column_dimensions.group("B", "C", hidden=True)
    sheet["A1"].font = Font(strike=True)
    raised = '</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>'

    letter, sheets = read(ada, letter=docx(f"Dose 10{raised}6", ["a"]), sheets=saved(book))
    assert letter.startswith("Dose 10^6\n")
    formats, hidden = sheets.split("## Old (hidden)\n\n")
    assert re.findall(r"\| \d+ \| (.*) \|", formats) == [shown for *_, shown in cases]
    assert hidden == (
        "| Row | A | B (hidden) | C (hidden) | D |\n| --- | --- | --- | --- | --- |\n"
        "| 1 | ~~1~~ | 2 | 3 | 4 |\n| 2 (hidden) | 5 | 6 | 7 | 8 |"
    )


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
