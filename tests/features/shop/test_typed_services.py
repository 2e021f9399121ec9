"""Services that take and give JSON and files."""

import json
import os
import time
import tracemalloc
from decimal import Decimal

from PIL import Image

from automaton.core.clock import DAY
from automaton.features.shop.bodies import MOST_BODY_BYTES
from tests.support.documents import saved
from tests.support.market import HTTP, Buyer, asked_in
from tests.support.owner import SharedClock
from tests.support.provider import say
from tests.support.shop import post, publish, revenue, signed
from tests.support.wheels import publish as offer_wheel
from tests.support.wheels import wheel

SUM = """\
import json, sys
request = json.load(sys.stdin)
if not request["numbers"]:
    sys.stderr.write("Give at least one number.")
    sys.exit(2)
if request.get("label") == "crash":
    sys.exit("the private formula")
total = sum(request["numbers"]) * (2 if request.get("double") else 1)
print(json.dumps({"sum": "none" if request.get("label") == "faulty" else total}))
"""
TAKES = {
    "$defs": {"number": {"type": "number"}},
    "type": "object",
    "required": ["numbers"],
    "properties": {
        "numbers": {"type": "array", "items": {"$ref": "#/$defs/number"}},
        "double": {"type": "boolean"},
        "label": {"type": "string", "pattern": "^(\\w+)+$"},
    },
}
GIVES = {"type": "object", "properties": {"sum": {"type": "number"}}}
ADDER = {
    "name": "sum",
    "description": "Adds.",
    "price_usd": "0.05",
    "command": "python3 sum.py",
    "input_schema": TAKES,
    "output_schema": json.dumps(GIVES),
    "example": {"numbers": [1, 2]},
}


def large_files(seller):
    return list(seller.home.glob("private/orders/*"))


def test_json_is_checked_before_payment_and_only_a_refusal_is_explained(seller, buyer):
    (seller.workspace / "sum.py").write_text(SUM)
    assert '{"sum": 3}' in seller.use("publish_service", **ADDER)
    url = f"{seller.shop}/services/sum"

    def bought(request=None, **more):
        body = request if isinstance(request, str | None) else json.dumps(request)
        reply = seller.during(buyer.buy, url, body, **more)
        assert reply.headers["content-type"] == "application/json"
        return reply.status_code, reply.json()

    assert bought({"numbers": [2, 3]}) == (200, {"sum": 5})
    query = {"numbers": [1, 2.5], "double": "true", "label": "7"}
    assert bought(method="GET", params=query) == (200, {"sum": 7})
    assert bought({"numbers": [1] * 200_000}) == (200, {"sum": 200_000})
    assert post(seller, "not JSON", url=url).status_code == 402
    for request, status, told in [
        ("{", 400, "The request is not JSON"),
        ({}, 400, '"numbers" is a required property'),
        ({"numbers": [1, "2"]}, 400, 'at numbers/1: "2" is not of type "number"'),
        ({"numbers": [1] * 200_000 + [None]}, 400, "at numbers/200000: null"),
        ({"numbers": [], "label": "a" * 5000 + "!"}, 400, "does not match"),
        ({"numbers": []}, 422, "refused the request: Give at least one number. Nothing was"),
        ({"numbers": [1], "label": "crash"}, 422, "failed with status 1. Nothing was charged."),
        ({"numbers": [1], "label": "faulty"}, 422, "made a faulty result. Nothing was charged."),
    ]:
        answer = bought(request)
        assert (answer[0], told in answer[1]["error"]) == (status, True), answer
        assert "formula" not in str(answer)
        assert len(str(answer)) < 500
    assert revenue(seller) == 10 - buyer.balance == Decimal("0.15")
    assert seller.during(buyer.buy, seller.url, None, "GET", params={"input": "é a"}).text == "é A"


def test_what_cannot_be_sold_is_refused_at_publishing_with_the_cause(seller, tmp_path):
    def schema(text):
        (tmp_path / "schema.json").write_text(text)
        return ("--command", "cat", "--example", "{}", "--input-schema", tmp_path / "schema.json")

    (seller.workspace / "link.txt").symlink_to(seller.home / "automaton.toml")
    cases = [
        (lambda: schema("{'type': 'object'}"), "It is not JSON"),
        (lambda: schema('{"type": "thing"}'), "not a JSON Schema"),
        (lambda: schema('{"$ref": "http://127.0.0.1:9/s.json"}'), "not a JSON Schema"),
        (lambda: schema('{"items": {"$ref": "#"}}'), "it refers to itself"),
        (lambda: schema(json.dumps({"description": "x" * 3000})), "an offer can carry 2,000"),
        (lambda: schema('\ufeff{"required": ["a"]}\r\n'), '"a" is a required property'),
        (lambda: ("--command", "cat", "--input-type", "png"), "no media type"),
        (lambda: ("--command", "cat", "--input-type", "image/png"), "Give a valid request"),
        (lambda: ("--command", "cat", "--example-file", "link.txt"), "There is no file link.txt"),
        (lambda: ("--command", "cat", "--tag", "café"), "ASCII"),
        (lambda: ("--command", "cat", "--price", "0.0009"), "settle nothing below $0.001"),
        (lambda: ("--command", "cat", "--order-budget", "0.05"), "would not pay"),
        (lambda: ("--command", "cat", "--refresh", "date"), "together with `every`"),
        (lambda: ("--command", "cat", "--refresh", "date", "--every", "daily"), "not a schedule"),
        (lambda: ("--instructions", "Rhyme.", "--price", "0.001"), "would not pay for the think"),
        (lambda: ("--instructions", "Rhyme.", "--requirement", "tiny"), "is for a command"),
    ]
    for options, cause in cases:
        words = ("shout", "--description", "New.", "--price", "0.05", *options())
        ran = seller.attempt("services", "publish", *words)
        assert (ran.status > 0, cause in ran.err) == (True, True), ran.err
    assert seller.json("services")[0]["description"] == "Shouts."


def test_files_keep_their_bytes_and_their_type(seller, buyer, tmp_path):
    picture = saved(Image.effect_noise((700, 700), 80), "PNG")
    (tmp_path / "photo.png").write_bytes(picture)
    url = publish(seller, "copy", "cat", "--example-file", tmp_path / "photo.png")

    for sent in (
        {"body": picture, "headers": {"content-type": "image/jpeg"}},
        {"files": {"file": ("a.png", picture)}},
    ):
        reply = seller.during(buyer.buy, url, **sent)
        assert (reply.content, reply.headers["content-type"]) == (picture, "image/png")
    for sent, status in [
        ({"body": b"%PDF", "headers": {"content-type": "application/pdf"}}, 415),
        ({"files": {"note": (None, "no file")}}, 400),
        ({"body": b"--x", "headers": {"content-type": "multipart/form-data"}}, 400),
        ({"method": "GET"}, 400),
    ]:
        assert seller.during(buyer.buy, url, **sent).status_code == status
    assert revenue(seller) == Decimal("0.10")
    assert "image/png, saved in results/tried.png" in seller.use("try_service", name="copy")
    assert (seller.workspace / "results/tried.png").read_bytes() == picture


def test_twenty_megabytes_pass_on_the_disk_and_are_kept_for_a_week(seller, buyer, tmp_path):
    url = publish(seller, "big", "cat", "--output-type", "video/mp4")
    (tmp_path / "film").write_bytes(film := os.urandom(MOST_BODY_BYTES))
    header = signed(seller, buyer, "a-name-of-its-own")

    def streamed(headers):
        with (tmp_path / "film").open("rb") as sent, (tmp_path / "got").open("wb") as got:
            with HTTP.stream("POST", url, content=sent, headers=headers) as reply:
                got.writelines(reply.iter_bytes())
            return reply.status_code, reply.headers["content-type"]

    seller.during(buyer.buy, url, "so that its libraries are loaded")
    tracemalloc.start()
    assert seller.during(streamed, header) == (200, "video/mp4")
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert ((tmp_path / "got").read_bytes() == film, peak < MOST_BODY_BYTES / 4) == (True, True)

    seller.restart()
    seller.use("withdraw_service", name="big")
    seller.open_shop()
    assert post(seller, film, header, url).content == film
    assert (revenue(seller), len(large_files(seller))) == (Decimal("0.10"), 1)
    for _ in range(2):
        seller.wait(8 * DAY)
    assert (post(seller, film, header, url).status_code, large_files(seller)) == (410, [])


def test_too_much_is_refused_and_a_forger_gets_no_room_on_the_disk(seller, buyer):
    flood = 'read n; head -c "$n" /dev/zero'
    url = publish(seller, "flood", flood, "--example", "1")
    reply = seller.during(buyer.buy, url, str(MOST_BODY_BYTES + 1))
    assert "its result is over 20 MB. Nothing was charged" in reply.json()["error"]
    broke = Buyer(seller.chain, SharedClock(seller), "0.01")
    header = broke.sign(asked_in(post(seller, "")))
    assert "insufficient" in post(seller, b"x" * 300_000, header).json()["error"]
    assert (buyer.balance, large_files(seller)) == (10, [])


def test_a_secret_is_masked_wherever_the_stream_is_cut(seller, buyer):
    words = ("secrets", "add", "KEY", "--hosts", "example.com", "--service", "leak")
    seller.do(*words, stdin="s3cret-value")
    halves = 'printf %s "${KEY:0:5}"; sleep 0.05; printf %s "${KEY:5}"'
    url = publish(seller, "leak", f'{halves}; [ "$(cat)" != no ] || {{ echo $KEY >&2; exit 2; }}')
    assert seller.during(buyer.buy, url, "").text == "[secret KEY]"
    assert "request: [secret KEY]" in seller.during(buyer.buy, url, "no").json()["error"]


def test_requirements_are_built_once_and_kept_while_it_is_on_sale(seller, buyer, index):
    seller.set(sandbox__network="127.0.0.1")
    command = "python3 -c 'import tiny; tiny.main()'"
    url = publish(seller, "tiny", command, "--requirement", "tiny")
    offer_wheel(index, *wheel("tiny", "2.0"))
    for _ in range(3):
        seller.wait(20 * DAY)
    assert seller.during(buyer.buy, url, "").text == "tiny 1.0\n"
    assert "No module named" in seller.use("exec", command=command)


def test_a_long_request_for_instructions_is_sold_if_it_is_likely_to_pay(seller, buyer, provider):
    seller.set(**{f"models__{tier}": "openai:gpt-5.2" for tier in ("low_compute", "critical")})
    brief = {"name": "gist", "description": "Sums up.", "instructions": "Sum it up."}
    told = seller.use(
        "publish_service", **brief, price_usd="0.05", output_schema=GIVES, example="a"
    )
    assert "`try_service` with no request" in told
    provider.otherwise = say('```json\n{"sum": 1}\n```')
    url, text = f"{seller.shop}/services/gist", "The quick brown fox jumps over. " * 800
    reply = seller.during(buyer.buy, url, text)
    assert (reply.json(), reply.headers["content-type"]) == ({"sum": 1}, "application/json")
    assert '"sum": {"type": "number"}' in provider.text_of()
    assert seller.during(buyer.buy, url, text * 2).status_code == 413
    seller.use("reprice_service", name="gist", price_usd="0.02")
    assert "price does not cover" in seller.during(buyer.buy, url, text).json()["error"]


def test_a_sandbox_that_waits_for_the_next_order_runs_nothing_and_is_never_stale(
    seller, buyer, site
):
    seller.set(sandbox__network="127.0.0.1")
    site.files["/"] = b"reached"
    script, fetch = seller.workspace / "work.sh", f"http://127.0.0.1:{site.port}/"
    get = f"python3 -c \"import urllib.request as u; print(u.urlopen('{fetch}').read().decode())\""
    script.write_text(f"echo one; {get} 2>/dev/null; echo ${{KEY:+secret}}")
    url = publish(seller, "work", "sh work.sh")

    def sold():
        return seller.during(buyer.buy, url, "").text.split()

    assert sold() == ["one", "reached"]
    seller.during(time.sleep, 0.3)
    assert len(site.requests) == 2
    seller.set(sandbox__network="none")
    assert sold() == ["one"]
    script.write_text(script.read_text().replace("one", "two"))
    publish(seller, "work", "sh work.sh")
    assert sold() == ["two"]
    seller.do("secrets", "add", "KEY", "--hosts", "a.test", "--service", "work", stdin="a-secret")
    assert sold() == ["two", "secret"]
