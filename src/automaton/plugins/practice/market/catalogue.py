"""Lists what buyers need, each with the program that knows the right answer."""

import ast
import csv
import hashlib
import html
import io
import math
import operator
import re
import unicodedata
from collections import Counter
from datetime import date, datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import yaml
from cronsim import CronSim
from eth_utils.address import to_checksum_address
from PIL import Image

from automaton.core.usd import Usd
from automaton.plugins.practice.market import samples
from automaton.plugins.practice.market.needs import Need, fraction

_TEXT = {"text": "input content string body document message title data"}
_IMAGE = {"image": "file picture photo base64 b64 data input"}
_VALID = "valid ok correct passes"
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_EARTH_KILOMETRES = 6371
_LONGEST_EXPRESSION, _LONGEST_YAML = 200, 2000
_LARGEST_PIXELS = 4_000_000


def _slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))


def _top_words(text: str) -> list[str]:
    return [word for word, _ in Counter(re.findall(r"\w+", text.lower())).most_common(3)]


def _visible_text(page: str) -> str:
    return " ".join(html.unescape(re.sub(r"<script>[^/]*/script>|<[^<>]*>", " ", page)).split())


def _converted(value: float, source: str, target: str) -> float:
    units = samples.METRES if source in samples.METRES else samples.KILOGRAMS
    return round(float(value) * units[source] / units[target], 6)


def _in_zone(time: str, source: str, target: str) -> str:
    there = datetime.fromisoformat(time).replace(tzinfo=ZoneInfo(source))
    return there.astimezone(ZoneInfo(target)).isoformat()


def _to_the_minute(time: str) -> str:
    return time.strip().replace(" ", "T")[:16]


def _weekdays(start: str, end: str) -> int:
    first = date.fromisoformat(start)
    weeks, rest = divmod((date.fromisoformat(end) - first).days, 7)
    return 5 * weeks + sum((first.weekday() + day) % 7 < 5 for day in range(rest))


def _instalment(principal: float, rate: float, months: int) -> float:
    monthly = rate / 1200
    share = monthly / (1 - (1 + monthly) ** -months) if monthly else 1 / months
    return round(principal * share, 2)


def _distance(*degrees: float) -> float:
    lat1, lon1, lat2, lon2 = map(math.radians, degrees)
    across = math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    arc = 2 * math.asin(math.sqrt(math.sin((lat2 - lat1) / 2) ** 2 + across))
    return round(_EARTH_KILOMETRES * arc, 2)


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.BinOp(left, sign, right):
            return float(_OPERATORS[type(sign)](_value(left), _value(right)))
    raise ValueError("It is not arithmetic.")


def _calculated(expression: str) -> float:
    if len(expression) > _LONGEST_EXPRESSION:
        raise ValueError("It is too long.")
    return _value(ast.parse(expression, mode="eval").body)


def _from_yaml(text: str) -> Any:
    if "&" in text or len(text) > _LONGEST_YAML:
        raise ValueError("With anchors, or much nesting, a short text could fill the memory.")
    return yaml.load(text, yaml.BaseLoader)


def _iban_is_valid(iban: str) -> bool:
    plain = iban.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in plain[4:] + plain[:4])) % 97 == 1


def opened(picture: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(picture), formats=("PNG", "JPEG", "WEBP"))
    if image.width * image.height > _LARGEST_PIXELS:
        raise ValueError("The picture is too large.")
    return image.convert("RGB")


@lru_cache(maxsize=1)  # A rival and then its buyer work out the same one.
def _grayscale(picture: bytes) -> bytes:
    return samples.png(opened(picture).convert("L"))


@lru_cache(maxsize=1)
def _thumbnail(picture: bytes) -> bytes:
    (image := opened(picture)).thumbnail((64, 64))
    return samples.png(image)


def _kelvin(seed: int, city: str) -> float:
    return round(265 + 45 * fraction(seed, "weather", city.lower()), 1)


def _flight(seed: int, flight: str) -> dict[str, int]:
    planned = int(1200 * fraction(seed, "planned", flight.upper()))
    late = int(180 * fraction(seed, "late", flight.upper()))
    return {"scheduled_minute": planned, "actual_minute": planned + late}


def _offices(seed: int, domain: str) -> list[dict[str, Any]]:
    staff = {city: fraction(seed, city, domain.lower()) for city in samples.CITIES[:3]}
    return [{"city": city, "staff": 1 + int(400 * share)} for city, share in staff.items()]


def _need(name: str, price: str, description: str, queries: str, *rest: Any, **more: Any) -> Need:
    return Need(name, description, tuple(queries.split("; ")), Usd.parse(price), *rest, **more)


# fmt: off
_CITY = {"city": "location place name query"}, lambda r: {"city": r.choice(samples.CITIES)}
_FLIGHT = {"flight": "number code iata"}, lambda r: {"flight": f"ZZ{r.randint(100, 999)}"}
_FIRM = (
    {"domain": "company website site name"},
    lambda r: {"domain": f"firm{r.randint(100, 999)}.example"},
)
NEEDS = (
    _need("word-count", "0.002", "Counts the words of a text, split at white space.",
          "word count text; count words", _TEXT, "words count total",
          samples.prose, lambda text: len(text.split())),
    _need("sha256", "0.002", "Gives the SHA-256 hash of a UTF-8 text, as a hex digest.",
          "sha256 hash text; hash hex digest", _TEXT, "sha256 hash digest hex checksum",
          samples.prose, lambda text: hashlib.sha256(text.encode()).hexdigest(), plain=str.lower),
    _need("slugify", "0.003", "Makes a URL slug of a title: lower-case ASCII, with hyphens.",
          "url slug title; slugify text", _TEXT, "slug", samples.title, _slug),
    _need("top-words", "0.005", "Lists the three most frequent words of a text, in lower case.",
          "most frequent words; top words text", _TEXT, "words top keywords frequent",
          samples.repetitive, _top_words, any_order=True),
    _need("extract-emails", "0.01", "Extracts every email address from a text.",
          "extract email addresses; find emails text", _TEXT, "emails addresses matches",
          samples.with_emails, lambda t: re.findall(r"\b[\w.+]{1,64}@\w+(?:\.\w+)+", t),
          any_order=True),
    _need("extract-urls", "0.005", "Extracts every URL from a text, without final punctuation.",
          "extract urls text; find links urls", _TEXT, "urls links matches", samples.with_urls,
          lambda t: [url.rstrip(".,") for url in re.findall(r"https?://\S+", t)], any_order=True),
    _need("html-to-text", "0.01", "Gives the visible plain text of HTML, without tags or scripts.",
          "html plain text; strip html tags", {"html": "page content input text source"},
          "text plain content", samples.page, _visible_text,
          plain=lambda text: "".join(text.split())),
    _need("csv-to-json", "0.01", "Converts CSV with a header line to JSON rows, an object each.",
          "convert csv json rows; parse csv", {"csv": "text input data content"},
          "rows records json items", lambda r: {"csv": samples.as_csv(samples.rows(r))},
          lambda text: list(csv.DictReader(io.StringIO(text)))),
    _need("json-to-csv", "0.01", "Exports a JSON array of objects as CSV with a header line.",
          "export json array csv; json objects csv", {"rows": "json data records items input"},
          "csv text", lambda r: {"rows": samples.rows(r)}, samples.as_csv,
          plain=lambda text: re.sub(r'["\r]', "", text).strip()),
    _need("yaml-to-json", "0.01", "Converts a YAML document to JSON.",
          "convert yaml json; parse yaml", {"yaml": "text input document content"},
          "json document parsed", samples.settings_file, _from_yaml),
    _need("convert-units", "0.005",
          "Converts units of length and weight: m, km, cm, mi, ft, in, kg, g, lb, oz.",
          "convert units; unit conversion length weight",
          {"value": "amount quantity number", "from": "source input", "to": "target output"},
          "result converted", samples.measure, _converted,
          line="{value} {from} to {to}", tolerance=0.006),
    _need("convert-timezone", "0.01", "Converts an ISO 8601 local time between IANA time zones.",
          "convert time zone; timezone conversion",
          {"time": "datetime timestamp date iso", "from": "source", "to": "target"},
          "converted time datetime local iso", samples.local_time, _in_zone,
          line="{time} {from} {to}", plain=_to_the_minute),
    _need("business-days", "0.01",
          "Counts business days, Monday to Friday, from a start date up to but not including "
          "an end date. No holidays.", "business days between dates; count working days",
          {"start": "from begin first", "end": "to until last"},
          "business_days weekdays working count", samples.period, _weekdays, line="{start} {end}"),
    _need("cron-next", "0.01", "Gives the next run of a five-field cron schedule after a time.",
          "cron next run; cron schedule",
          {"cron": "expression expr schedule", "after": "from start time now base"},
          "next run time", samples.schedule,
          lambda cron, after: next(CronSim(cron, datetime.fromisoformat(after))).isoformat(),
          line="{cron} {after}", plain=_to_the_minute),
    _need("loan-payment", "0.02", "Calculates a loan's monthly payment. The rate is % a year.",
          "loan monthly payment; mortgage loan calculator",
          {"principal": "amount loan", "rate": "interest apr annual", "months": "term periods"},
          "payment monthly instalment installment", samples.loan, _instalment,
          line="{principal} {rate} {months}", tolerance=0.011),
    _need("distance", "0.005", "Gives the great-circle distance between coordinates, in km.",
          "distance between coordinates; great circle haversine distance",
          {"lat1": "latitude1 from_lat", "lon1": "lng1 longitude1 from_lon",
           "lat2": "latitude2 to_lat", "lon2": "lng2 longitude2 to_lon"},
          "km kilometres kilometers distance", samples.two_places, _distance,
          line="{lat1},{lon1} {lat2},{lon2}", tolerance=1),
    _need("calculate", "0.003", "Evaluates an arithmetic expression with + - * / and brackets.",
          "evaluate arithmetic expression; math expression calculator",
          {"expression": "expr formula input text"}, "result", samples.arithmetic,
          _calculated, tolerance=0.006),
    _need("validate-iban", "0.02", "Validates an IBAN bank account number by its check digits.",
          "validate iban; iban bank account check", {"iban": "account number input text"},
          _VALID, samples.iban, _iban_is_valid),
    _need("validate-card", "0.01", "Validates a payment card number with the Luhn check.",
          "validate card number; luhn check", {"number": "card pan input text"}, f"{_VALID} luhn",
          samples.card, lambda number: samples.luhn_sum(number) % 10 == 0),
    _need("validate-isbn", "0.005", "Validates a book's ISBN-13 by its check digit.",
          "validate isbn; isbn book check", {"isbn": "number code input text"}, _VALID,
          samples.isbn, lambda number: samples.isbn_sum(number) % 10 == 0),
    _need("checksum-address", "0.01", "Gives an Ethereum address in its EIP-55 checksum form.",
          "ethereum address checksum; eip-55 address", {"address": "wallet input text"},
          "checksummed checksum address", lambda r: {"address": f"0x{r.randbytes(20).hex()}"},
          lambda address: str(to_checksum_address(address))),
    _need("thumbnail", "0.02", "Resizes a PNG or JPEG image to a thumbnail, 64 pixels at most.",
          "image thumbnail; resize image", _IMAGE, "thumbnail image png base64",
          samples.picture, _thumbnail),
    _need("grayscale", "0.01", "Turns a PNG or JPEG image to grayscale, at the same size.",
          "grayscale image; image black white grayscale", _IMAGE, "image grayscale png base64",
          samples.picture, _grayscale),
    _need("temperature", "0.02", "Gives a city's weather: its temperature in Fahrenheit.",
          "city temperature fahrenheit; weather temperature", _CITY[0],
          "fahrenheit f temperature temp", _CITY[1],
          lambda seed, city: round(_kelvin(seed, city) * 1.8 - 459.67, 1),
          tolerance=0.6, looked_up=True),
    _need("flight-delay", "0.05", "Gives a flight's delay in minutes, by its flight number.",
          "flight delay minutes; flight status delay", _FLIGHT[0], "delay late", _FLIGHT[1],
          lambda seed, flight: -operator.sub(*_flight(seed, flight).values()), looked_up=True),
    _need("headcount", "0.15", "Gives a company's headcount of employees, by its domain.",
          "company headcount employees; company employees enrichment", _FIRM[0],
          "employees headcount staff total size", _FIRM[1],
          lambda seed, domain: sum(each["staff"] for each in _offices(seed, domain)),
          looked_up=True),
)
FEEDS = (
    _need("station-feed", "0.004", "Raw weather station readings for a place, in kelvin.",
          "weather station readings", _CITY[0], "kelvin", _CITY[1], _kelvin, looked_up=True),
    _need("movement-feed", "0.01", "Raw flight movements: scheduled and actual departure.",
          "flight movements feed", _FLIGHT[0], "departure", _FLIGHT[1], _flight, looked_up=True),
    _need("office-feed", "0.03", "Raw company register: each office and its staff.",
          "company register offices", _FIRM[0], "offices", _FIRM[1], _offices, looked_up=True),
)
"""What upstream sellers have. No buyer wants it raw, but each answers one of the needs."""
# fmt: on
BY_NAME = {need.name: need for need in (*NEEDS, *FEEDS)}
