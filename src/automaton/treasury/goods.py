"""Turns a seller's reply into text for the model, and into a file where text would lose bytes."""

import codecs
import hashlib
import mimetypes
import re
from contextlib import suppress

from automaton.core.http import Response
from automaton.core.text import excerpt, storable
from automaton.treasury.payments import GoodsFile
from automaton.wallet import x402

_FOLDER = "purchases"
_TEXT_TYPES = re.compile(r"text/.*|application/(.*[-+])?(json|ndjson|xml|yaml|javascript)|")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""")
# Python has codecs by these names, which are no character sets.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")


def read_goods(reply: Response) -> tuple[str, GoodsFile | None]:
    """Give what the model is shown, and the file that this names, if it names one."""
    if reply.status == 402:
        demand = x402.demand_in(reply)
        asked = excerpt(str(demand.get("accepts")), 500)
        said = excerpt(str(demand.get("error")), 200)
        return f"HTTP 402: the seller refused the payment ({said}), and now asks: {asked}", None
    where = excerpt(reply.headers.get("location", ""), 500)
    if where and 300 <= reply.status < 400:
        return f"HTTP {reply.status}: a redirect to {where}, which is not followed.", None
    declared = reply.headers.get("content-type", "").lower()
    media_type = declared.partition(";")[0].strip()
    text, file = _decoded(reply.body, declared), None
    exact = text is not None and text.encode() == reply.body and _TEXT_TYPES.fullmatch(media_type)
    if reply.ok and reply.body and not exact:
        name = hashlib.sha256(reply.body).hexdigest()[:12]
        extension = mimetypes.guess_extension(media_type) or ".bin"
        file = GoodsFile(f"{_FOLDER}/{name}{extension}", reply.body)
        kind = excerpt(media_type, 80) or "no declared type"
        saved = f"[{len(reply.body):,} bytes of {kind}, saved unchanged in {file.path}]"
        text = f"{saved}\n{text}" if text else saved
    elif text is None:
        text = reply.text
    if reply.status == 200:
        return text, file
    location = f"Location: {where}\n" if where else ""
    return f"HTTP {reply.status}\n{location}{text}", file


def _decoded(body: bytes, content_type: str) -> str | None:
    """Give None for what is not text."""
    declared = _CHARSET.findall(content_type)[:1]
    # As in a browser, text that names no charset and is not UTF-8 is taken for Western.
    guessed = ["cp1252"] if content_type.startswith("text/") else []
    for charset in (*declared, "utf-8", *guessed):
        with suppress(LookupError, ValueError):
            if codecs.lookup(charset).name not in _NOT_CHARSETS:
                text = storable(body.decode(charset))
                return None if "\0" in text else text
    return None
