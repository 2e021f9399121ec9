"""Writes a cell's number with the padding and the unit of its format, and never rounds it."""

import re
from decimal import Decimal
from functools import cache
from itertools import takewhile

_TOKEN = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].|General|[Ee][+-]|.', re.DOTALL)
_PLACES = ("0", "#", "?")


def formatted(value: float, code: str) -> str:
    """Give `01067`, `19%` or `12.50 €`, with a minus for any negative and no thousands' commas."""
    # Excel itself shows 15 digits, and so 0.3 for 0.30000000000000004.
    plain = f"{value:.15g}" if isinstance(value, float) else str(value)
    tokens = _section(code, negative=value < 0)
    if not tokens or not (number := abs(Decimal(plain))).is_finite() or abs(number.adjusted()) > 20:
        return plain
    places = [at for at, token in enumerate(tokens) if token in _PLACES]
    point = tokens.index(".") if "." in tokens[: places[-1] + 2] else places[-1] + 1
    # Each comma after the last digit stands for a thousand, which a unit such as "k" then names.
    after = tokens[places[-1] + 1 :]
    named = any(map(str.isalpha, "".join(map(_literal, after))))
    thousands = len([*takewhile(",".__eq__, after)]) if named else 0
    number = number.scaleb(2 * tokens.count("%") - 3 * thousands).normalize()
    whole, _, fraction = f"{number:f}".partition(".")
    whole = whole.zfill(tokens[:point].count("0"))
    fraction = fraction.ljust(tokens[point:].count("0"), "0")

    texts = [_literal(token) for token in tokens]
    slots = [at for at in places if at < point]
    texts.insert(point, f".{fraction}" if fraction else "")
    for at in reversed(slots[1:]):  # One digit each, as in 000-0000.
        whole, texts[at] = whole[:-1], whole[-1:]
    texts.insert(slots[0] if slots else point, whole)
    text = "".join(texts).strip()
    return "-" + re.sub(r"[-()]", "", text).strip() if value < 0 else text


@cache
def _section(code: str, *, negative: bool) -> tuple[str, ...]:
    """Give the tokens that apply: none for a fraction, an exponent, a condition or only words."""
    if code == "General" or re.search(r"\[[<>=]", code):
        return ()
    code = code.replace(")_(", ");_(")  # openpyxl's built-in accounting format lacks these.
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append("0" if token == "General" else token)
    tokens = sections[negative and len(sections) > 1]
    unusual = re.search(r"[0#?]/[\d#?]|[0#.][Ee][+-]", "".join(tokens))
    return () if unusual or not set(tokens) & set(_PLACES) else tuple(tokens)


def _literal(token: str) -> str:
    if token in (*_PLACES, ".", ",", "@") or token.startswith(("_", "*")):
        return ""
    if token.startswith("["):  # A colour, or a currency with its country: [$€-407].
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return token.removeprefix("\\").strip('"')
