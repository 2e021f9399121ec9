"""`web_fetch`, on a site that is as untidy as the web."""

import gzip

import pytest
from PIL import Image

from tests.support.documents import last_picture, pdf, saved
from tests.support.market import Buyer
from tests.support.messages import Correspondent
from tests.support.owner import SharedClock
from tests.support.provider import Answer, Raw, Server, call

PROSE = "A long sentence about tea. " * 40
PAGE = f"""<!doctype html><meta charset=windows-1251><style>p {{}}</style><nav>Menu</nav>
<form><header><h1>Чай<a class=headerlink href="#top">¶</a></h1></header><p>{PROSE}
<p>See <a href="../prices#tea" title="More">prices</a>, <a href="/prices">prices</a>
and <a href="#end">the end</a>.
<table><tr><td>Kind<td>Price<tr><td colspan=2>Green<tr><td>Sencha<td>4</table>
<table><tr><td class=linenos><pre>1\n2</pre></td>
<td><pre>if hot:\n    wait()</pre></td></tr></table>
</form>"""


class Web(Server):
    def __init__(self):
        super().__init__()
        self.replies, self.asked = {}, []

    def put(self, path, body=b"", kind="text/html", status=200, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.replies[path] = Raw(status, body, {"content-type": kind, **named})
        return self.origin + path

    def respond(self, method, path, *_):
        self.asked.append(path)
        return self.replies[path]


@pytest.fixture
def web(closing):
    return closing(Web())


def fetch(owner, *urls):
    return owner.have_it(Answer(calls=[("web_fetch", {"url": url}) for url in urls]))


def test_pages_documents_and_pictures_come_as_what_they_are(ada, web):
    ada.set(sandbox__network="127.0.0.1")
    url = web.put("/docs/tea", gzip.compress(PAGE.encode("cp1251")), content_encoding="gzip")
    page, data, shell, document, picture, binary = fetch(
        ada,
        web.put("/old", status=301, location="/docs/tea"),
        web.put("/a.json", '{"é": "<b>"}'.encode("latin-1"), "application/json; charset=latin1"),
        web.put("/app", b"<div id=app></div><script src=app.js></script>"),
        report := web.put("/report", pdf([(50, 700, "Sans", "Hello")])),
        web.put("/photo", saved(Image.new("RGB", (30, 20)), "JPEG"), "application/octet-stream"),
        web.put("/program", b"\x7fELF\0", "application/x-executable"),
    )
    assert page == (
        f"[from {url}]\n# Чай\n\n{PROSE.strip()}\n\n"
        f"See [prices]({web.origin}/prices), prices and the end.\n\n"
        "| Kind | Price |\n| --- | --- |\n| Green | |\n| Sencha | 4 |\n\n"
        "```\nif hot:\n    wait()\n```"
    )
    assert data == '{"é": "<b>"}'
    assert "see the skill `browser`" in shell
    assert document.endswith("[PDF page 1]\nHello")
    assert "[JPEG, 30x20 pixels" in picture
    assert "is not text" in binary
    assert "[PDF page 1 of 1]" in ada.use("web_fetch", url=f"{report}#page=1")
    assert (last_picture(ada).size, web.asked.count("/report")) == ((960, 1280), 1)


def test_numbers_that_only_their_looks_keep_apart_stay_apart(ada, web):
    cases = {
        "$19<sup>99</sup>; 2<SUP>10</SUP>; 10<sup>-3</sup>": "$19^99; 2^10; 10^-3",
        '500<sup><a href="#fn1">2</a></sup> users': "500^2 users",
        "H<sub>2</sub>O, 2<sup>n+1</sup>, 3<sup>2</sup>5": "H_(2)O, 2^(n+1), 3^(2)5",
        "2<sup>2<sup>n</sup></sup> Tea<sup>®</sup><sup></sup>": "2^(2^n) Tea®",
        '4<span style="vertical-align: super">50</span>': "4^50",
        '<s>9</s>8 <span style="text-decoration:line-through">7</span>6': "~~9~~8 ~~7~~6",
        '<span class="a was"><span>$</span>5</span> <span class=was-not>4</span>': "~~$5~~ 4",
        '<span class="line-through">3</span> 2': "~~3~~ 2",
        "<span>19</span><span>99</span>, 3<small>50</small>": "19 99, 3 50",
        "<code><span>1</span><span>0</span><sup>6</sup></code>": "`10^6`",
        "<table><tr><td>1<br>2<td><p>3</p><p>4</p></table>": "| 1<br>2 | 3<br>4 |\n| --- | --- |",
    }
    html = "<meta charset=utf-8><style>.b, .was { text-decoration: line-through }</style>"
    html += "".join(f"<div>{case}</div>" for case in cases)
    ada.set(sandbox__network="127.0.0.1")
    assert ada.use("web_fetch", url=web.put("/", html.encode())).split("\n\n") == [*cases.values()]


def test_a_long_page_is_fetched_once_and_cut_where_nothing_is_lost(ada, web):
    ada.set(sandbox__network="127.0.0.1")
    rows = "".join(f"<tr><td>tea {number}<td>{number}" for number in range(700))
    code = "".join(f"brew({number})\n" for number in range(900))
    url = web.put("/", f"<table><tr><th>Kind<th>Price{rows}</table><pre>{code}</pre>".encode())
    calls = [("web_fetch", {"url": url, "page": page}) for page in (1, 2, 3, 4)]
    *pages, beyond = ada.have_it(Answer(calls=calls))
    assert pages[0].endswith("|\n[page 1 of 3; continue with page=2]")
    assert pages[1].startswith("| Kind | Price |\n| --- | --- |\n| tea ")
    assert [page.count("```") for page in pages] == [0, 2, 2]
    assert [sum(page.count(word) for page in pages) for word in ("| tea ", "brew(")] == [700, 900]
    assert (beyond, web.asked) == ("Error: It has only 3 pages.", ["/"])

    ada.wait(3600)
    assert ada.use("web_fetch", url=url, page=3) == pages[2]
    assert len(web.asked) == 2
    web.put("/", b"News", "text/plain")
    assert ada.use("web_fetch", url=url) == "News"


def test_every_failure_says_what_to_do_and_every_redirect_is_guarded(ada, web, site, names):
    refusal = ada.use("web_fetch", url=web.origin)
    assert "a server of your own, none listens" in refusal
    assert "all their ports by adding 127.0.0.1 to sandbox.network" in refusal
    assert web.asked == []
    ada.set(sandbox__network="public,127.0.0.1")
    bomb = gzip.compress(bytes(33 * 2**20), 1)
    cases = {
        "x402_fetch can pay": web.put("/402", status=402),
        "Use another source": web.put("/403", status=403),
        'exists. It says: {"id": 1}': web.put("/404", {"id": 1}, "application/json", 404),
        "Retry-After: 30": web.put("/429", status=429, retry_after="30"),
        "It redirects, but inner.test is a private or loopback address": web.put(
            "/in", status=302, location=f"http://inner.test:{site.port}/"
        ),
        "not a plain http(s) URL": web.put("/file", status=302, location="file:///a"),
        "more than 10 times": web.put("/loop", status=302, location="/loop"),
        "unpacks to over 32 MB": web.put("/bomb", bomb, content_encoding="gzip"),
        "cannot be unpacked": web.put("/cut", bomb[:50], content_encoding="gzip"),
        "Start it with http://": "example.test/a",
    }
    for words, result in zip(cases, fetch(ada, *cases.values()), strict=True):
        assert result.startswith("Error: ")
        assert words in result
    assert site.requests == []
    ada.set(sandbox__network="none")
    assert "sandbox.network is none" in ada.use("web_fetch", url=web.origin)


def test_an_order_may_fetch_and_a_strangers_message_may_not(owner, practice, web, provider):
    owner.join(practice, "100").set(sandbox__network="127.0.0.1")
    owner.use("publish_service", name="help", description="x", price_usd="1", instructions="Help.")
    shop, url = owner.open_shop(), web.put("/", b"Tea", "text/plain")
    photo = web.put("/photo", saved(Image.new("RGB", (30, 20)), "PNG"))
    provider.script = [Answer(calls=[("web_fetch", {"url": each}) for each in (url, photo)])]
    owner.during(Buyer(practice, SharedClock(owner)).buy, f"{shop}/services/help", "Read it.")
    assert provider.results()[0] == "Tea"
    assert "data:image/png;base64," in str(provider.requests[-1])
    assert [each.name for each in (owner.home / "records/pictures").iterdir()] == ["strangers"]
    provider.script = [call("web_fetch", url=url)]
    Correspondent(owner).write("Read it.")
    owner.settle()
    assert provider.results()[0].startswith("Error: There is no network here.")
    assert sorted(web.asked) == ["/", "/photo"]


def test_a_short_page_does_not_drown_in_a_long_menu(ada, web):
    ada.set(sandbox__network="127.0.0.1")
    text = "<p>" + "Steep for three minutes. " * 12
    short, long = (f"<nav>{'<p>Another tea' * entries}</nav>{text}" for entries in (3, 900))
    few, many = fetch(ada, web.put("/few", short.encode()), web.put("/many", long.encode()))
    assert ("Steep" in few, "Another tea" in few) == (True, True)
    assert ("Steep" in many, "Another tea" in many) == (True, False)
