import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automaton.features.chat.formatting import from_markdown, html, plain, split
from tests.support.telegram import Entities


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("# Plan\n**a *b*** ~~c~~", "<b>Plan</b>\n\n<b>a </b><b><i>b</i></b> <s>c</s>"),
        ("**`a<b`** <script> &", "<code>a&lt;b</code> &lt;script&gt; &amp;"),
        ("[bank.com](https://evil.example)", "bank.com (https://evil.example)"),
        (
            "![x](https://a.example/p) <https://b.example>",
            "x (https://a.example/p) https://b.example",
        ),
        ("3. a\n   - b\n4. c", "3. a\n   • b\n4. c"),
        ("> a\n> > `b`", "<blockquote>a\n\nb</blockquote>"),
        ("| a | bb |\n|-|-|\n| 123 | 4 |", "<pre>a    bb\n123  4</pre>"),
        ("[only]: https://a.example", "[only]: https://a.example"),
        ("pay \u202e01$ \x1b", "pay \\u202e01$ \\x1b"),
    ],
)
def test_markdown_is_shown_as(written, shown):
    assert [html(part) for part in split(from_markdown(written))] == [shown]


@pytest.mark.parametrize(
    "deep", ["*" * 3000 + "a" + "*" * 3000, "Hi.\n" + ">" * 200 + "a"], ids=len
)
def test_what_is_nested_too_deeply_goes_as_it_was_written(deep):
    assert plain(from_markdown(deep)) == deep


PIECES = ["```\n", "**", "*", "`", "> ", "- ", "\n", "\n\n", "<b>", "&", "|", "[a](b)", "\ud800"]
LONG = ["😀" * 1500, "word " * 700, "x" * 4001, "line\n" * 500]


@settings(max_examples=settings().max_examples // 4)
@given(st.lists(st.sampled_from(PIECES + LONG), max_size=12).map("".join))
def test_properties_telegram_takes_every_part_and_no_word_is_lost(text):
    parts = split(from_markdown(text))
    shown = [Entities(html(part)).text for part in parts]
    assert shown == [plain(part) for part in parts]
    assert all(each.strip() and len(each.encode("utf-16-le")) <= 2 * 4096 for each in shown)
    for piece in ("😀", "x", "w", "l"):
        assert "".join(shown).count(piece) <= text.count(piece)
        assert "```" in text or "".join(shown).count(piece) == text.count(piece)
