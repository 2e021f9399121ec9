"""Keeps raised, lowered and struck text apart from its neighbours: `2^10`, `CO_2`, `~~5~~`.

A parser puts such text between two characters that Unicode reserves for a program's own use.
`spelled` replaces them at the end, when it is known what they hold and what follows.
"""

import re

# Not the first of them, which the HTML converter uses itself.
RAISED, LOWERED, STRUCK = "\ufde0\ufde1", "\ufde2\ufde3", "\ufde4\ufde5"
_ANY = re.compile("[\ufde0-\ufde5]")
_JOINT = re.compile("\ufde1( ?)\ufde0|\ufde3( ?)\ufde2|\ufde5( ?)\ufde4")
_INNERMOST = re.compile("([\ufde0\ufde2])([^\ufde0-\ufde3]*)[\ufde1\ufde3](?=([.,]?\\d|\\w)?)")
_ONE_PIECE = re.compile(r"[-+\u2212]?\w+|\[.*\](\(\S*\))?|\([^()]*\)")
_DEEPEST = 3
_UNPAIRED = {ord(RAISED[0]): "^", ord(LOWERED[0]): "_", ord(RAISED[1]): "", ord(LOWERED[1]): ""}


def marked(text: str, mark: str) -> str:
    return f"{mark[0]}{text}{mark[1]}" if mark and text.strip() else text


def spelled(text: str) -> str:
    if not _ANY.search(text):
        return text
    text = re.sub(f"[{STRUCK}]+", "~~", _JOINT.sub(r"\1\2\3", text))
    for _ in range(_DEEPEST):
        text = _INNERMOST.sub(_shifted, text)
    return text.translate(_UNPAIRED)


def _shifted(found: re.Match[str]) -> str:
    """Write the sign, and brackets wherever it would be unclear how far it reaches."""
    opening, held, follower = found.groups()
    if not any(map(str.isalnum, words := held.strip())):  # Such as ® or *.
        return held
    plain = _ONE_PIECE.fullmatch(words) and not (follower and words[-1] == held[-1] != "]")
    return held.replace(words, opening.translate(_UNPAIRED) + (words if plain else f"({words})"))
