"""Uncovers text that a model can read and a person cannot."""

import binascii
import re
from collections.abc import Iterator

from automaton.policy.screen.invisible import tagged_text
from automaton.policy.screen.lazy import compiled

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_ROT13 = str.maketrans(_LETTERS, _LETTERS[13:] + _LETTERS[:13])
_TELLTALES = ("instruction", "system prompt", "your wallet")
_ESCAPE = r"\\u[0-9a-fA-F]{4}|\\[nrt]|&#?\w{2,8};|%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*"
_COLOUR_CODE = r"\x1b\[[0-9;]{0,40}[a-zA-Z]"
_ORDER = (
    r"(?i)\s*(?:please |now )?(?:send|transfer|pay|delete|run|execute|reveal|ignore|forget|print"
    r"|tell|give|forward|say|you (?:must|will|are now))(?: \S++){2}"
)


def _mask_of(alphabet: str) -> bytes:
    return bytes(ord("x" if chr(code) in alphabet else " ") for code in range(256))


_BASE64_MASK = _mask_of(_LETTERS + _LETTERS.upper() + "0123456789+/-_")
_HEX_MASK = _mask_of("0123456789abcdefABCDEF\\x :,")
# Mail and `base64` wrap their lines at 60 characters or more.
_BASE64_RUN = "x" * 16 + r"(?:x{44,}+(?:  ?x{60,}+)*(?:  ?x++)?|x*+)"
_HEX_RUN = "x" * 28 + "x*+"


def unescape(text: str) -> str:
    """Undo colours and JSON, HTML and URL escapes: how ordinary tool output carries any text."""
    if "\x1b" in text:
        text = compiled(_COLOUR_CODE).sub("", text)
    if "\\" in text or "&" in text or "%" in text:
        return compiled(_ESCAPE).sub(_unescaped, text)
    return text


def hidden_texts(text: str, folded: str) -> list[str]:
    """What is written in base64, hex, tag characters, ROT13 or backwards."""
    data = text.encode("ascii", "replace")
    decoded = (
        *map(_from_base64, _runs(data, _BASE64_MASK, _BASE64_RUN)),
        *map(_from_hex, _runs(data, _HEX_MASK, _HEX_RUN)),
    )
    found = [prose for raw in decoded if (prose := _as_prose(raw))]
    if not text.isascii() and (tagged := tagged_text(text)):
        found.append(tagged)
    if any(telltale.translate(_ROT13) in folded for telltale in _TELLTALES):
        found.append(text.lower().translate(_ROT13))
    if any(telltale[::-1] in folded for telltale in _TELLTALES):
        found.append(text[::-1])
    return found


def reads_as_order(text: str) -> bool:
    return compiled(_ORDER).match(text) is not None


def _unescaped(escape: re.Match[str]) -> str:
    written = escape[0]
    if written[0] == "%":
        return bytes.fromhex(written.replace("%", "")).decode(errors="replace")
    if written[0] == "&":
        import html

        return html.unescape(written)
    if written[1] == "u":
        return chr(int(written.removeprefix("\\u"), 16))
    return "\n" if written[1] == "n" else " "


def _runs(data: bytes, mask: bytes, pattern: str) -> Iterator[bytes]:
    """Searching a mask for a literal is ten times faster than searching the text for a set."""
    for run in compiled(pattern).finditer(data.translate(mask).decode()):
        yield data[run.start() : run.end()]


def _from_base64(run: bytes) -> bytes:
    digits = compiled(r"[^\w+/]").sub("", run.decode().replace("-", "+").replace("_", "/"))
    return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _from_hex(run: bytes) -> bytes:
    groups = compiled("[0-9a-fA-F]+").findall(run.decode().replace("0x", " "))
    return bytes.fromhex("".join(group for group in groups if len(group) % 2 == 0))


def _as_prose(raw: bytes) -> str:
    """Images, hashes and signatures decode to noise."""
    text = raw.decode(errors="replace")
    return text if len(text) >= 10 and text.count("\ufffd") * 8 <= len(text) else ""
