"""Turns a page, a document or a picture into Markdown and at most one small picture.

This is a separate program, which runs in the sandbox and imports nothing of the runtime. Its
arguments are the folders of its libraries, and each format loads only its own. It reads an
`Assignment` as a line of JSON, and then the file. It writes a line of JSON, the picture, and the
text.
"""

import gc
import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urljoin, urlsplit

if TYPE_CHECKING:
    from PIL.Image import Image

LONGEST_SIDE = 1280
MOST_PICTURE_BYTES = 600_000
MOST_TEXT_BYTES = 8 * 2**20
_MOST_PIXELS = 50_000_000
_MOST_PDF_PAGES = 5000
_MOST_UNPACKED_BYTES, _MOST_DOCX_TEXT_BYTES = 200 * 2**20, 10 * 2**20
_MOST_SHEETS, _MOST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 50, 10_000, 100, 300_000
# Not all that Pillow knows: some of its formats start other programs.
_PICTURE_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")
_HOW_TO_LOOK = "add #page=N to the path or URL"


class Assignment(NamedTuple):
    form: str
    page: int | None = None
    """The page, frame or part to show as a picture."""
    url: str = ""
    content_type: str = ""


class Reading(NamedTuple):
    text: str
    picture: bytes = b""


class UnreadableError(Exception):
    """Says why, in words that follow the file's name."""


# Pages

_MENUS = ("nav", "[role=navigation]", "[role=search]", ".navheader", ".navfooter")
_DECORATION = ("a.headerlink", 'img[alt=""]', "a svg", "button svg", ".linenos")
_TABLE_TAG = re.compile(
    r"<(/?)(table|t[rdh]|thead|tbody|tfoot|caption|pre)(?=[\s>])", re.IGNORECASE
)
_LINK_OR_CODE = re.compile(
    r"(?<![!\\])\[(?P<words>[^][\n]{1,300})\]\((?P<target>http[^()\s]+)\)"
    r"|(?P<fence>`{3,})(?s:.*?)(?P=fence)|`[^`\n]*`"
)
_LEAST_PAGE_CHARACTERS, _NEARBY = 200, 4000


def read_text(content: bytes, task: Assignment) -> Reading:
    from w3lib.encoding import html_to_unicode

    text = html_to_unicode(task.content_type, content)[1]
    if "\0" in text:
        raise UnreadableError(
            f"is not text, or a document or picture that can be read ({len(content):,} bytes of "
            f"{task.content_type[:80] or 'no declared type'}). Download it with exec."
        )
    return Reading(text)


def read_html(content: bytes, task: Assignment) -> Reading:
    html = read_text(content, task).text
    text = _markdown(html, task.url, _MENUS)
    if len(text) < 5 * _LEAST_PAGE_CHARACTERS:  # Its menus may be what it is for.
        text = _markdown(html, task.url)
    if len(text) < _LEAST_PAGE_CHARACTERS:
        from w3lib.html import get_meta_refresh

        if target := get_meta_refresh(html, task.url)[1]:
            text += f"\n[it sends its reader on to {target}]"
        elif re.search("<script", html, re.IGNORECASE):
            text += "\n[it has little text, and may need its scripts: see the skill `browser`]"
    return Reading(_with_short_links(text, task.url).strip())


def _with_short_links(markdown: str, url: str) -> str:
    """Drop a link that just stood with the same words, and a fragment within the same site.

    `web_fetch` makes no use of a fragment, and in a manual they are a good part of the tokens.
    """
    site, last_seen = urljoin(url, "/"), dict[str, int]()

    def shortened(found: re.Match[str]) -> str:
        if not (target := found["target"]):
            return found[0]
        if target.startswith(site):
            target = re.sub(r"#(?![/!]|page=).*", "", target)
        link = f"[{found['words']}]({target})"
        if found.start() < last_seen.get(link, -_NEARBY) + _NEARBY:
            return found["words"]
        last_seen[link] = found.start()
        return link

    return _LINK_OR_CODE.sub(shortened, markdown)


def _markdown(html: str, url: str = "", without: tuple[str, ...] = ()) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url or None,
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        hidden_content="reachable",  # Such as the tabs of an example.
        exclude_selectors=[*without, *_DECORATION],
        # Its guesses would drop an article's heading, and any page that lies inside a form.
        preprocessing=PreprocessingOptions(remove_forms=False, remove_navigation=False),
    )
    return convert(_with_plain_links(_with_plain_tables(html), url), options).content or ""


def _with_plain_links(html: str, url: str) -> str:
    """Drop the tooltips of links, and the targets of those that lead nowhere else."""
    here = re.escape(urlsplit(url).path.rpartition("/")[2])
    idle = re.compile(
        rf"""\s(?:title=(["'])|href=(["'])(?:(?:{here})?#|javascript:)).*?(?:\1|\2)""", re.DOTALL
    )
    return re.sub(r"<a\s[^<>]*>", lambda tag: idle.sub("", tag[0]), html)


def _with_plain_tables(html: str) -> str:
    """Turn tables that hold tables or lines of code into blocks, and have all others stay tables.

    A Markdown cell is one line. And the converter makes a list of many a table with no `th`.
    """
    tables: list[list[int]] = []  # Where the tags of each are.
    inside: list[int] = []
    layout: set[int] = set()
    for tag in _TABLE_TAG.finditer(html):
        closes, name = tag[1], tag[2].lower()
        if name == "pre":
            code = html[tag.end() : tag.end() + 2000].partition("</pre")[0].partition(">")[2]
            layout.update(inside[-1:] if not closes and "\n" in code.strip() else ())
            continue
        if name == "table" and not closes:
            layout.update(inside[-1:])
            inside.append(len(tables))
            tables.append([])
        if inside:
            tables[inside[-1]].append(tag.start())
            if name == "table" and closes:
                inside.pop()
    places = {place for table in layout for place in tables[table]}

    def renamed(tag: re.Match[str]) -> str:
        name = "div" if tag.start() in places else "th" if tag[2].lower() == "td" else tag[2]
        return f"<{tag[1]}{name}"

    return _TABLE_TAG.sub(renamed, html)


# Pictures


def read_picture(content: bytes, task: Assignment) -> Reading:
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # Checked below, once a JPEG is set to decode at a smaller size.
    opened = Image.open(io.BytesIO(content), formats=_PICTURE_FORMATS)
    photo, page = opened.format in ("JPEG", "MPO"), task.page or 1
    frames = 1 if photo else getattr(opened, "n_frames", 1)
    if frames > 1:
        opened.seek(_index(page, frames))
    about = f"{'JPEG' if photo else opened.format}, {opened.width}x{opened.height} pixels"
    opened.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
    if opened.width * opened.height > _MOST_PIXELS:
        raise UnreadableError(
            f"is too large ({about}): at most {_MOST_PIXELS // 10**6} megapixels are read. "
            "Shrink or crop it with exec."
        )
    image = ImageOps.exif_transpose(opened)
    if frames > 1:
        about += f"; frame {page} of {frames}, and for another {_HOW_TO_LOOK}"
    elif image.height > max(2.5 * image.width, 1.25 * LONGEST_SIDE):
        # As a whole, the screenshot of a long page would be a strip that nobody can read.
        step = max(image.width, LONGEST_SIDE) - 40  # Parts overlap, so that no line is lost.
        parts = -(-(image.height - 40) // step)
        top = _index(page, parts) * step
        image = image.crop((0, top, image.width, min(top + step + 40, image.height)))
        about += f"; part {page} of {parts} from the top, and for another {_HOW_TO_LOOK}"
    image = _opaque(image)
    scale = min(LONGEST_SIDE / max(image.size), 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)
    shown = f"[{about}; shown at {image.width}x{image.height}]"
    return Reading(shown, _encoded(image, photo=photo))


def _index(page: int, pages: int) -> int:
    if page > pages:
        raise UnreadableError(f"has no page {page}: its last is {pages}.")
    return page - 1


def _opaque(image: "Image") -> "Image":
    """Convert to RGB, on a background against which what is not transparent shows."""
    from PIL import Image, ImageStat

    if image.mode.startswith("I"):  # With 16 bits, all but the darkest would turn white.
        image = image.convert("I").point(lambda value: value / 256)
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    light = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).mean[0] > 225
    background = Image.new("RGB", image.size, "#404040" if light else "white")
    background.paste(image, mask=alpha)
    return background


def _encoded(image: "Image", *, photo: bool) -> bytes:
    """Encode with no metadata: without loss if that fits, since JPEG blurs small letters."""
    image.info = {}
    ways: list[dict[str, Any]] = [] if photo else [{"format": "PNG"}]
    ways += [{"format": "JPEG", "quality": 90, "subsampling": 0}] * (not photo)
    ways += [{"format": "JPEG", "quality": quality} for quality in (85, 70, 50, 30, 10)]
    for way in ways:
        image.save(encoded := io.BytesIO(), **way)
        if encoded.tell() <= MOST_PICTURE_BYTES:
            break
    return encoded.getvalue()


# PDF

_Box = tuple[float, float, float]
"""A character's left edge, right edge and height."""


def read_pdf(content: bytes, task: Assignment) -> Reading:
    import pypdfium2

    try:
        pdf = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableError("is encrypted. Ask for a copy with no password.") from None
        raise
    pages = len(pdf)
    if task.page:
        return Reading(f"[PDF page {task.page} of {pages}]", _drawn(pdf, task.page))
    if pages > _MOST_PDF_PAGES:
        raise UnreadableError(
            f"has {pages:,} pages, and at most {_MOST_PDF_PAGES:,} are read. Split it with exec."
        )
    texts = [_page_text(pdf, index) for index in range(pages)]
    if not any(texts):
        said = f"[PDF with no text, probably a scan. This is page 1 of {pages}; for another"
        return Reading(f"{said} {_HOW_TO_LOOK}]", _drawn(pdf, 1))
    parts = (
        f"[PDF page {number}]\n{text}" if text else f"[PDF page {number} has no text: look at it]"
        for number, text in enumerate(texts, 1)
    )
    return Reading("\n\n".join([f"[PDF, pages: {pages}. To look at one, {_HOW_TO_LOOK}]", *parts]))


def _page_text(pdf: Any, index: int) -> str:
    from pypdfium2 import raw

    page = pdf[index]
    characters, found = page.get_textpage(), raw.FS_RECTF()
    text: str = characters.get_text_range()

    def box(at: int) -> _Box:
        raw.FPDFText_GetLooseCharBox(characters.raw, at, found)
        return found.left, found.right, found.top - found.bottom

    if len(text) == characters.count_chars():  # Or a place in the text is not one on the page.
        text = "\n".join(_laid_out(text, box))
    page.close()
    # PDFium marks so a hyphen at the end of a line. The dots lead from a title to its page number.
    return re.sub(r"(?: ?\.){6,}", " …", re.sub("[\x02\ufffe]", "", text)).strip("\r\n ")


def _laid_out(text: str, box: Callable[[int], _Box]) -> Iterator[str]:
    """Put back what a PDF holds only as positions: the indents of code, and columns, as tabs."""

    def pitch(line: re.Match[str]) -> float:
        """Give the width of its characters, if the first ones have the same. Else 0."""
        places = [at for at in range(*line.span())[:8] if text[at] != " "]
        widths = [right - left for left, right, _ in map(box, places)]
        return round(min(widths), 1) if max(widths) < 1.07 * min(widths) else 0

    def gap(space: re.Match[str]) -> str:
        _, right, height = box(start + space.start() - 1)
        return "\t" if box(start + space.end())[0] - right > 1.1 * height > 0 else space[0]

    for width, group in groupby(re.finditer(r"\S[^\r\n]*", text), pitch):
        lines = list(group)
        margin = min(box(line.start())[0] for line in lines) if width else 0
        for line in lines:
            start = line.start()
            if width > 0:
                yield " " * min(round((box(start)[0] - margin) / width), 40) + line[0]
            else:
                yield re.sub(r" +(?=\S)", gap, line[0])


def _drawn(pdf: Any, number: int) -> bytes:
    pdf.init_forms()  # Or what was typed into a form would not show.
    page = pdf[_index(number, len(pdf))]
    image = page.render(scale=(LONGEST_SIDE - 0.5) / max(page.get_size())).to_pil()
    return _encoded(image.convert("RGB"), photo=False)


# DOCX and XLSX

_Cells = dict[tuple[int, int], Any]


def read_office(content: bytes, _: Assignment) -> Reading:
    from zipfile import ZipFile

    # `zipfile` unpacks no more of a part than the size that is declared here.
    sizes = [(part.filename, part.file_size) for part in ZipFile(io.BytesIO(content)).infolist()]
    words = sum(size for name, size in sizes if re.fullmatch(r"word/.*\.xml", name))
    for size, most in (
        (sum(s for _, s in sizes), _MOST_UNPACKED_BYTES),
        (words, _MOST_DOCX_TEXT_BYTES),
    ):
        if size > most:
            raise UnreadableError(
                f"unpacks to {size // 2**20:,} MB, and at most {most // 2**20} MB are read. Ask "
                "for a smaller file."
            )
    return Reading(_docx(content) if words else "\n\n".join(_sheets(content)))


def _docx(content: bytes) -> str:
    import mammoth

    def described(image: Any) -> list[Any]:
        return [mammoth.html.text(f"[picture: {image.alt_text or 'not shown'}]")]

    html = mammoth.convert_to_html(io.BytesIO(content), convert_image=described).value
    return _markdown(html).strip() or "[the document has no text]"


def _sheets(content: bytes) -> Iterator[str]:
    from functools import cache

    from openpyxl import load_workbook

    @cache
    def book(*, values: bool) -> Any:
        return load_workbook(
            io.BytesIO(content), read_only=True, data_only=values, keep_links=False
        )

    sheets, room = book(values=False).worksheets, _MOST_CELLS
    for number, sheet in enumerate(sheets):
        if number == _MOST_SHEETS or room <= 0:
            yield f"[the last {len(sheets) - number} sheets are left out; read them with exec]"
            return
        cells, notes = _cells(sheet, room)
        room -= len(cells)
        texts = {place: _cell_text(cell.value) for place, cell in cells.items()}
        if formulas := {place for place, cell in cells.items() if cell.data_type == "f"}:
            for place, cell in _saved_values(book(values=True).worksheets[number], formulas):
                texts[place] = _cell_text(cell.value)
                formulas.remove(place)
        if formulas:
            notes.append(f"[formulas with no saved value, shown as written: {len(formulas):,}]")
        hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
        yield "\n\n".join([f"## {sheet.title}{hidden}", *notes, _table(texts) or "[empty]"])


def _rows(sheet: Any, last: int | None = None) -> Iterator[Any]:
    sheet.reset_dimensions()  # The size that a sheet declares is often wrong.
    return filter(None, sheet.iter_rows(max_row=last))


def _cells(sheet: Any, room: int) -> tuple[_Cells, list[str]]:
    """Collect the cells that hold something, and say what is left out."""
    cells: _Cells = {}
    columns, notes, rows = set[int](), [], 0
    for row in _rows(sheet):
        if not (filled := [cell for cell in row if cell.value is not None]):
            continue
        if (rows := rows + 1) > _MOST_ROWS or len(cells) >= room:
            notes.append(f"[rows from {filled[0].row:,} on are left out; read them with exec]")
            break
        columns.update(cell.column for cell in filled)
        cells |= {(cell.row, cell.column): cell for cell in filled[:_MOST_COLUMNS]}
    if len(columns) > _MOST_COLUMNS:
        notes.append(f"[columns after the first {_MOST_COLUMNS} are left out; read them with exec]")
        first_out = sorted(columns)[_MOST_COLUMNS]
        cells = {place: cell for place, cell in cells.items() if place[1] < first_out}
    return cells, notes


def _saved_values(sheet: Any, formulas: set[tuple[int, int]]) -> Iterator[tuple[Any, Any]]:
    for row in _rows(sheet, max(formulas)[0]):
        for cell in row:
            # The type "str" with no value is a formula whose result is empty text.
            saved = cell.value is not None or cell.data_type == "str"
            if saved and (cell.row, cell.column) in formulas:
                yield (cell.row, cell.column), cell


def _cell_text(value: object) -> str:
    value = getattr(value, "text", value)  # An array formula.
    # Excel itself shows 15 digits, and so 0.3 for 0.30000000000000004.
    text = "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    return " ".join(text.removesuffix(" 00:00:00").split()).replace("|", r"\|")


def _table(texts: dict[tuple[int, int], str]) -> str:
    """Write the rows and columns that are in use, under the names that formulas know them by."""
    from openpyxl.utils import get_column_letter

    rows, columns = (sorted({place[axis] for place in texts}) for axis in (0, 1))
    lines = [["Row", *map(get_column_letter, columns)], ["---"] * (len(columns) + 1)]
    lines += ([str(row), *(texts.get((row, column), "") for column in columns)] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if texts else ""


_READERS: dict[str, Callable[[bytes, Assignment], Reading]] = {
    "text": read_text,
    "html": read_html,
    "picture": read_picture,
    "pdf": read_pdf,
    "office": read_office,
}


def main() -> None:
    sys.path += sys.argv[1:]
    gc.set_threshold(1_000_000)  # Or a long DOCX spends much of its time in the collector.
    # The parsers load it wherever it is installed, which is slow and of no use here.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    task, refused = Assignment(**json.loads(sys.stdin.buffer.readline())), True
    try:
        reading, refused = _READERS[task.form](sys.stdin.buffer.read(), task), False
    except UnreadableError as error:
        reading = Reading(str(error))
    except MemoryError:
        reading = Reading("needs more memory than the owner's sandbox.memory_mb allows.")
    except ImportError as error:
        reading = Reading(f"was not read: {error}. The owner can reinstall automaton.")
    except Exception as error:  # Each parser has many ways to say this.
        why = re.sub(r" <_io\..*", "", str(error))[:150] or type(error).__name__
        reading = Reading(f"is damaged, or not what it seems ({why}). Ask for another copy.")
    head = json.dumps({"refused": refused, "picture_bytes": len(reading.picture)})
    # More than is kept, so that the runtime sees the excess, and a secret that spans the cut.
    text = reading.text.encode(errors="replace")[: MOST_TEXT_BYTES + 2**20]
    sys.stdout.buffer.write(f"{head}\n".encode() + reading.picture + text)


if __name__ == "__main__":
    main()
