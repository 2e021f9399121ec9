"""Small documents and pictures, made on the spot."""

import io
import zipfile

from PIL import Image

_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_FONTS = {"Mono": "Mono 10", "Sans": "Sans 10", "Small": "Sans 7"}


def pdf(*pages, trailer=""):
    """Each page is a list of (x, y, font, text). The fonts are "Mono", "Sans" and "Small"."""
    fonts = "/Mono <</Subtype /Type1 /BaseFont /Courier>> "
    fonts += "/Sans <</Subtype /Type1 /BaseFont /Helvetica>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        f"<</Type /Pages /Kids [{kids}] /Count {len(pages)}>>",
    ]
    for page in pages:
        drawn = "\n".join(
            f"BT /{_FONTS[font]} Tf {x} {y} Td ({text}) Tj ET" for x, y, font, text in page
        )
        objects += [
            f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents {len(objects) + 2} 0 R "
            f"/Resources <</Font <<{fonts}>>>>>>",
            f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R {trailer}>>\n%%EOF".encode()


def zipped(parts):
    with zipfile.ZipFile(
        file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def docx(text, rows):
    def paragraph(words):
        return f"<w:p><w:r><w:t>{words}</w:t></w:r></w:p>"

    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    table = "".join(f"<w:tr>{row}</w:tr>" for row in cells)
    body = f"<w:body>{paragraph(text)}<w:tbl>{table}</w:tbl></w:body>"
    return zipped({"word/document.xml": f'<w:document xmlns:w="{_WORD}">{body}</w:document>'})


def saved(thing, *how, **options):
    """The bytes of a picture or a workbook."""
    thing.save(file := io.BytesIO(), *how, **options)
    return file.getvalue()


def last_picture(owner):
    """The one that was stored for the model most recently."""
    return Image.open(
        max((owner.home / "records/pictures").iterdir(), key=lambda f: f.stat().st_mtime_ns)
    )
