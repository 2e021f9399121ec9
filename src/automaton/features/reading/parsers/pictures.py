"""Encodes a picture anew: small, upright, and without its metadata."""

import io
from typing import TYPE_CHECKING, Any

from . import (
    HOW_TO_LOOK,
    LONGEST_SIDE,
    MOST_PICTURE_BYTES,
    Assignment,
    Reading,
    UnreadableError,
    index_of,
)

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_PIXELS = 50_000_000
# Not all that Pillow knows: some of its formats start other programs.
_PICTURE_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")


def read_picture(content: bytes, task: Assignment) -> Reading:
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # Checked below, once a JPEG is set to decode at a smaller size.
    opened = Image.open(io.BytesIO(content), formats=_PICTURE_FORMATS)
    photo, page = opened.format in ("JPEG", "MPO"), task.page or 1
    frames = 1 if photo else getattr(opened, "n_frames", 1)
    if frames > 1:
        opened.seek(index_of(page, frames))
    about = f"{'JPEG' if photo else opened.format}, {opened.width}x{opened.height} pixels"
    opened.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
    if opened.width * opened.height > _MOST_PIXELS:
        raise UnreadableError(
            f"is too large ({about}): at most {_MOST_PIXELS // 10**6} megapixels are read. "
            "Shrink or crop it with exec."
        )
    image = ImageOps.exif_transpose(opened)
    if frames > 1:
        about += f"; frame {page} of {frames}, and for another {HOW_TO_LOOK}"
    elif image.height > max(2.5 * image.width, 1.25 * LONGEST_SIDE):
        # As a whole, the screenshot of a long page would be a strip that nobody can read.
        step = max(image.width, LONGEST_SIDE) - 40  # Parts overlap, so that no line is lost.
        parts = -(-(image.height - 40) // step)
        top = index_of(page, parts) * step
        image = image.crop((0, top, image.width, min(top + step + 40, image.height)))
        about += f"; part {page} of {parts} from the top, and for another {HOW_TO_LOOK}"
    image = _opaque(image)
    scale = min(LONGEST_SIDE / max(image.size), 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)
    shown = f"[{about}; shown at {image.width}x{image.height}]"
    return Reading(shown, encoded(image, photo=photo))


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


def encoded(image: "Image", *, photo: bool) -> bytes:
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
