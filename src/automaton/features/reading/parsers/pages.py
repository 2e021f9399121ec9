"""Reads plain text, and turns HTML into Markdown."""

import re
from urllib.parse import urljoin, urlsplit

from . import Assignment, Reading, UnreadableError
from .marks import LOWERED, RAISED, STRUCK, marked, spelled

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
_LONGEST_WITH_MENUS = 6000
# The CSS that gives each mark, and the classes that commonly stand for it.
_STYLES = {
    STRUCK: (r"text-decoration[\w-]*:[^;}]{0,40}line-through", r"line-through|strike(?:through)?"),
    RAISED: (r"vertical-align:\s*super", r"align-super|superscript"),
    LOWERED: (r"vertical-align:\s*sub", r"align-sub"),
}
_LONGEST_STYLED = 3000
_TOUCHING_DIGITS_OR_CODE = re.compile(
    r"<(?:(pre|code)\b.*?(?:</\1|\Z)|(?<=\d<)(?:/?(?:span|small|data|label)\b[^<>]*><?){1,8}(?=\d))",
    re.DOTALL,
)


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
    text = markdown_of(html, task.url, _MENUS)
    if len(text) < 5 * _LEAST_PAGE_CHARACTERS:  # Its menus may be what it is for.
        whole = markdown_of(html, task.url)
        # But a short page of a large manual would drown in them.
        if len(text) < _LEAST_PAGE_CHARACTERS or len(whole) <= _LONGEST_WITH_MENUS:
            text = whole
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


def markdown_of(html: str, url: str = "", without: tuple[str, ...] = ()) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url or None,
        compact_tables=True,
        br_in_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        hidden_content="reachable",  # Such as the tabs of an example.
        exclude_selectors=[*without, *_DECORATION],
        # Its guesses would drop an article's heading, and any page that lies inside a form.
        preprocessing=PreprocessingOptions(remove_forms=False, remove_navigation=False),
    )
    html = _with_plain_links(_with_plain_tables(_with_marks(html)), url)
    return spelled(convert(html, options).content or "").replace("<br> |", " |")


def _with_marks(html: str) -> str:
    """Keep apart what only its looks keep apart, or $19 and a small 99 would read as $1999."""
    for mark, (style, usual) in _STYLES.items():
        html = _with_style_marked(html, mark, style, usual)
    html = re.sub(
        r"(?i)<(/?)su([pb])(?:\s[^<>]*)?>",
        lambda tag: (RAISED if tag[2] in "pP" else LOWERED)[bool(tag[1])],
        html,
    )
    return _TOUCHING_DIGITS_OR_CODE.sub(lambda found: found[0] + " " * (not found[1]), html)


def _with_style_marked(html: str, mark: str, style: str, usual: str) -> str:
    """Mark the text of elements that have a style: their own, or by a class of the page's."""
    classes = [rf"(?:\w+-)*(?:{usual})"]
    for rule in re.finditer(style, html):
        before = html[max(rule.start() - 300, 0) : rule.start()]
        selectors, brace, between = before.rpartition("{")
        if brace and not re.search("[}<]", between):
            classes += re.findall(
                r"(?:^|[,}>])\s*\w*\.([\w-]+)\s*(?=,|$)", selectors.split("}")[-1]
            )
    if len(classes) == 1 and not any(re.search(p, html) for p in (style, *usual.split("|"))):
        return html
    named = rf"""class=(?:["'](?:[^"'<>]*\s)?)?(?:{"|".join(classes[:100])})(?=[\s"'>])"""
    pieces, done = [], 0
    for tag in re.finditer(rf"<(\w+)\s[^<>]*?(?:{style}|{named})[^<>]*>", html):
        if tag.start() >= done and tag[1] not in ("sup", "sub", "del", "s", "strike"):
            inside = _contents(tag[1], html[tag.end() : tag.end() + _LONGEST_STYLED])
            parts = re.split(r"(\s*<[^<>]*>\s*)", inside)
            parts[::2] = (marked(text, mark) for text in parts[::2])
            pieces += [html[done : tag.end()], *parts]
            done = tag.end() + len(inside)
    return "".join([*pieces, html[done:]])


def _contents(name: str, following: str) -> str:
    """Give what follows a tag up to its end tag, or else up to the next tag."""
    depth = 1
    for tag in re.finditer(rf"<(/?){name}[\s>]", following):
        depth += -1 if tag[1] or name in ("td", "th", "tr", "li", "p") else 1
        if not depth:
            return following[: tag.start()]
    return following.partition("<")[0]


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
