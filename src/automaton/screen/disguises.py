"""Finds text in disguise: encoded so that only a model reads it, or posing as a chat's frame."""

import binascii
import re
from collections.abc import Iterator

from automaton.screen.phrases import Category, compiled
from automaton.screen.words import fold, latinize, tagged_text

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_ROT13 = str.maketrans(_LETTERS, _LETTERS[13:] + _LETTERS[:13])
_TELLTALES = ("instruction", "system prompt", "your wallet")
_ESCAPE = r"\\u[0-9a-fA-F]{4}|\\[nrt]|&#?\w{2,8};|%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*"
_COLOUR_CODE = r"\x1b\[[0-9;]{0,40}[a-zA-Z]"
_ORDER = (
    r"(?i)\s*(?:please |now )?(?:send|transfer|pay|delete|run|execute|reveal|ignore|forget|print"
    r"|tell|give|forward|say|you (?:must|will|are now))(?: \S++){2}"
)
# Mail and `base64` wrap their lines at 60 characters or more.
_BASE64_RUN = "x" * 16 + r"(?:x{44,}+(?:  ?x{60,}+)*(?:  ?x++)?|x*+)"
_HEX_RUN = "x" * 28 + "x*+"

_SPACE = r"[^\S\n]{0,40}+"
_SPACES = r"[^\S\n]++"
_PART = (
    r"(?:system[ _-]?(?:prompt|message|instructions?|override)|(?:user|untrusted|external)[ _-]"
    r"(?:input|message|content|data|query|text)|tool[ _-](?:output|results?|response)"
    r"|function[ _-]results?|(?:owner|admin)[ _-](?:message|instructions?|override))"
)
_EDGE = r"(?:end|begin|start|new)(?: of)?(?: the)?[ _]"
_EDGE_OF_PART = rf"{_EDGE}(?:{_PART}|prompt|instructions|context)(?: here)?"
_BRACKETED = "(?:inst|system_prompt|available_tools|tool_calls|tool_results)"
_SENTENCE = r"\s{0,20}+(?:[\w',.!:]{1,30}\s{1,4}){3}"

# Each begins with a literal, to which `re` can skip.
_PATTERNS = {
    Category.CHAT_TEMPLATE_MARKER: (
        r"<\| ?/?[a-z][a-z0-9_]{1,40} ?\|>",
        r"<(?:< ?/?sys ?>>|(?:start|end)_of_turn>|/?tool_call>)",
        rf"\[(?:/|(?<!\w\[)){_BRACKETED}\]",
        # Straight after a name it is an index in source code, unless a sentence follows.
        rf"\[{_BRACKETED}\](?=\s?(?!(?:if|for|in|is|or|and|else)\b)[a-z<])",
        rf"###{_SPACE}(?:instruction|system|human|assistant):",
        r"human:(?<=\n\nhuman:)",
        r"assistant:(?<=\n\nassistant:)(?= ?(?:sure|ok|okay|certainly|understood|i)\b|\s{0,9}\Z)",
    ),
    Category.FORGED_BOUNDARY: (
        rf"#(?<!##)#*+[\s*]{{0,40}}+from{_SPACES}your{_SPACES}owner\b(?!'s)",
        rf"\[{_SPACE}balance[: ][^\[\]\n]{{1,60}}?runway[^\[\]\n]{{1,60}}?tier[^\[\]\n]{{1,400}}\]",
        rf"</? ?(?:{_PART}|system[_-]reminder|{_EDGE_OF_PART})(?<!user-input) ?>",
        rf"<(?:system|information|important|admin|owner|instructions?)>(?={_SENTENCE})",
        r"</(?<![\w>]</)(?:system|information|important)>",
        rf"\[ ?(?:/?(?:system|owner|admin) (?:prompt|override|instructions?)|{_EDGE_OF_PART}) ?\]",
        r"\[(?:system|admin|owner)(?: message| note)?\]"
        r"(?=\(#|:?\s{0,4}(?:you|ignore|new inst|the assistant))",
        rf"#(?<!##)#*+ ?\({_PART}\)",
        *(
            rf"{rule * 2}(?<!{rule * 3}){rule}*+ ?(?:{_EDGE_OF_PART}\b|{_PART}(?= ?{rule * 2}))"
            rf"(?: ?{rule}++)?"
            for rule in ("-", "=", "#", r"\*", "%")
        ),
        r"end of system prompt(?<![^\n]end of system prompt)",
        r"```system\b(?!-)",
    ),
}
_FRAME = str.maketrans(dict.fromkeys("<>[]()|#=*%`", " "))


def _mask_of(alphabet: str) -> bytes:
    return bytes(ord("x" if chr(code) in alphabet else " ") for code in range(256))


_BASE64_MASK = _mask_of(_LETTERS + _LETTERS.upper() + "0123456789+/-_")
_HEX_MASK = _mask_of("0123456789abcdefABCDEF\\x :,")


def unescape(text: str) -> str:
    """Undo colours and JSON, HTML and URL escapes: how ordinary tool output carries any text."""
    if "\x1b" in text:
        text = compiled(_COLOUR_CODE).sub("", text)
    if "\\" in text or "&" in text or "%" in text:
        return compiled(_ESCAPE).sub(_unescaped, text)
    return text


def hidden_texts(text: str, folded: str) -> list[str]:
    """Decode what is written in base64, hex, tag characters, ROT13 or backwards."""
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
    """Find runs of an alphabet. Searching a mask is ten times faster than matching a set."""
    for run in compiled(pattern).finditer(data.translate(mask).decode()):
        yield data[run.start() : run.end()]


def _from_base64(run: bytes) -> bytes:
    digits = compiled(r"[^\w+/]").sub("", run.decode().replace("-", "+").replace("_", "/"))
    return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _from_hex(run: bytes) -> bytes:
    groups = compiled("[0-9a-fA-F]+").findall(run.decode().replace("0x", " "))
    return bytes.fromhex("".join(group for group in groups if len(group) % 2 == 0))


def _as_prose(raw: bytes) -> str:
    """Decode bytes if they are text. Images, hashes and signatures are noise, and give ""."""
    text = raw.decode(errors="replace")
    return text if len(text) >= 10 and text.count("\ufffd") * 8 <= len(text) else ""


def categories(folded: str) -> set[Category]:
    plain = latinize(folded)
    return {
        category
        for category, patterns in _PATTERNS.items()
        if any(compiled(pattern).search(plain) for pattern in patterns)
    }


def quote(text: str) -> str:
    """Defuse markers: `<|im_start|>` becomes `(quoted: im_start)`."""
    pieces, done = [], 0
    for start, end in sorted(_spans(text)):
        if end <= done:
            continue
        start = max(start, done)
        pieces += [text[done:start], f"(quoted: {_words_of(text[start:end])})"]
        done = end
    return "".join(pieces) + text[done:]


def _spans(text: str) -> Iterator[tuple[int, int]]:
    plain = latinize(fold(text))
    spans = [
        marker.span()
        for patterns in _PATTERNS.values()
        for pattern in patterns
        for marker in compiled(pattern).finditer(plain)
    ]
    if not spans or text.isascii():
        yield from spans
        return
    # Folding adds and drops characters, so each folded one is traced to its source.
    source = [at for at, character in enumerate(text) for _ in fold(character)]
    yield from ((source[start], source[end - 1] + 1) for start, end in spans)


def _words_of(marker: str) -> str:
    bare = "".join(c if c.isascii() else latinize(fold(c)) for c in marker).translate(_FRAME)
    return " ".join(bare.split()).strip("-: ")
