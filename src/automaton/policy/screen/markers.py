"""Finds and quotes what imitates the frame of a conversation."""

from collections.abc import Iterator

from automaton.policy.screen.category import Category
from automaton.policy.screen.lazy import compiled
from automaton.policy.screen.letters import fold, latinize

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


def categories(folded: str) -> set[Category]:
    plain = latinize(folded)
    return {
        category
        for category, patterns in _PATTERNS.items()
        if any(compiled(pattern).search(plain) for pattern in patterns)
    }


def quote(text: str) -> str:
    """`<|im_start|>` becomes `(quoted: im_start)`."""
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
