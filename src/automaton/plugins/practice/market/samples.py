"""Draws the inputs that buyers bring. Some of each kind are the awkward ones of real life."""

import csv
import io
import string
from datetime import date, timedelta
from random import Random
from typing import Any

from PIL import Image

from automaton.plugins.practice.market.needs import Inputs

_WORDS = (
    *("harbour", "river", "market", "winter", "garden", "engine", "letter", "signal", "copper"),
    *("window", "forest", "ticket", "bridge", "orange", "planet", "shadow", "velvet", "meadow"),
)
_ACCENTED = ("café", "naïve", "Zürich", "señor", "crème")
CITIES = ("Oslo", "Lima", "Cairo", "Perth", "Osaka", "Quito", "Dakar", "Porto", "Hanoi", "Tunis")
_ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo", "Asia/Kolkata", "Europe/London")
METRES = {"m": 1, "km": 1000, "cm": 0.01, "mi": 1609.344, "ft": 0.3048, "in": 0.0254}
KILOGRAMS = {"kg": 1, "g": 0.001, "lb": 0.45359237, "oz": 0.028349523125}


def phrase(rng: Random, most: int = 8) -> str:
    words = rng.choices(_WORDS, k=rng.randint(2, most))
    if rng.random() < 0.3:
        words.insert(1, rng.choice(_ACCENTED))
    return " ".join(words).capitalize()


def prose(rng: Random) -> Inputs:
    return {"text": " ".join(f"{phrase(rng)}." for _ in range(rng.randint(1, 5)))}


def title(rng: Random) -> Inputs:
    return {"text": phrase(rng, 4) + rng.choice((": ", " - ", ", ", " ")) + phrase(rng, 3) + "!"}


def repetitive(rng: Random) -> Inputs:
    """Draw a text in which no two of the most frequent words tie."""
    counts = zip(rng.sample(_WORDS, 6), (rng.randint(5, 7), 4, 3, 1, 1, 1), strict=True)
    words = [word for word, times in counts for _ in range(times)]
    rng.shuffle(words)
    return {"text": " ".join(words).capitalize() + "."}


def _among_words(rng: Random, things: list[str]) -> Inputs:
    return {"text": " ".join(f"{phrase(rng, 4)} {each}{rng.choice('.,  ')}" for each in things)}


def with_emails(rng: Random) -> Inputs:
    names = rng.sample(_WORDS, rng.randint(1, 4))
    tails = ("", "", ".sales", "+news")
    return _among_words(rng, [f"{n}{rng.choice(tails)}@{n[::-1]}.example" for n in names])


def with_urls(rng: Random) -> Inputs:
    names = rng.sample(_WORDS, rng.randint(1, 4))
    paths = ("/", "/docs/a", "/find?q=1&p=2")
    return _among_words(rng, [f"https://{n}.example{rng.choice(paths)}" for n in names])


def page(rng: Random) -> Inputs:
    script = "<script>var a = 1 < 2;</script>" * (rng.random() < 0.4)
    body = f"<h1>{phrase(rng)}</h1>\n{script}<p>{phrase(rng)} &amp; <b>{phrase(rng)}</b></p>"
    return {"html": f"<html><body>{body}</body></html>"}


def rows(rng: Random) -> list[dict[str, Any]]:
    return [
        {"item": rng.choice(_WORDS), "city": city + rng.choice(("", "", ", north")), "count": n + 2}
        for n, city in enumerate(rng.sample(CITIES, rng.randint(2, 5)))
    ]


def as_csv(table: list[dict[str, Any]]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), list(table[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)
    return text.getvalue()


def settings_file(rng: Random) -> Inputs:
    name, *tags = rng.sample(_WORDS, 3)
    listed = "".join(f"  - {tag}\n" for tag in tags)
    return {"yaml": f"name: {name}\nlimits:\n  size: {rng.randint(2, 99)}\ntags:\n{listed}"}


def measure(rng: Random) -> Inputs:
    source, target = rng.sample(list(rng.choice((METRES, KILOGRAMS))), 2)
    return {"value": round(rng.uniform(1, 500), 1), "from": source, "to": target}


def _day(rng: Random) -> date:
    return date(2026, 1, 1) + timedelta(rng.randrange(700))


def local_time(rng: Random) -> Inputs:
    source, target = rng.sample(_ZONES, 2)
    return {"time": f"{_day(rng)}T{rng.randint(8, 20):02}:30:00", "from": source, "to": target}


def period(rng: Random) -> Inputs:
    start = _day(rng)
    return {"start": str(start), "end": str(start + timedelta(rng.randint(3, 200)))}


def schedule(rng: Random) -> Inputs:
    days = rng.choice(("* * *", "* * 1-5", "1 * *", "* * 0"))
    cron = f"{rng.choice(('0', '15', '*/20'))} {rng.choice(('9', '*/6', '8-10'))} {days}"
    return {"cron": cron, "after": f"{_day(rng)}T11:07:00"}


def loan(rng: Random) -> Inputs:
    rate, months = rng.choice((0, 2.5, 4.2, 6.9, 11)), rng.choice((12, 60, 240, 360))
    return {"principal": rng.randint(5, 400) * 1000, "rate": rate, "months": months}


def two_places(rng: Random) -> Inputs:
    spans = {"lat1": 70, "lon1": 179, "lat2": 70, "lon2": 179}
    return {name: round(rng.uniform(-most, most), 3) for name, most in spans.items()}


def arithmetic(rng: Random) -> Inputs:
    a, b, c, d = (rng.randint(2, 99) for _ in range(4))
    return {"expression": f"({a} + {b}) * {c} {rng.choice('-/')} {d}"}


def _digits(rng: Random, number: int) -> str:
    return "".join(rng.choices(string.digits, k=number))


def iban(rng: Random) -> Inputs:
    country, length = rng.choice((("DE", 18), ("AT", 16), ("LT", 16)))
    account = _digits(rng, length)
    check = 98 - int("".join(str(int(c, 36)) for c in f"{account}{country}00")) % 97
    whole = f"{country}{(check + (rng.random() < 0.5)) % 100:02}{account}"
    spaced = " ".join(whole[n : n + 4] for n in range(0, len(whole), 4))
    return {"iban": rng.choice((whole, whole, spaced))}


def luhn_sum(number: str) -> int:
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits))


def card(rng: Random) -> Inputs:
    start = f"4{_digits(rng, 14)}"
    return {"number": f"{start}{(rng.choice((0, 3)) - luhn_sum(f'{start}0')) % 10}"}


def isbn_sum(number: str) -> int:
    digits = [int(each) for each in number if each.isdigit()]
    return sum(digit * (1, 3)[place % 2] for place, digit in enumerate(digits))


def isbn(rng: Random) -> Inputs:
    start = f"978{rng.choice(('', '-'))}{_digits(rng, 9)}"
    return {"isbn": f"{start}{(rng.choice((0, 3)) - isbn_sum(start)) % 10}"}


def png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def picture(rng: Random) -> Inputs:
    corners = Image.frombytes("RGB", (2, 2), rng.randbytes(12))
    size = rng.choice(((96, 72), (72, 96), (80, 80), (128, 64)))
    image = corners.resize(size, Image.Resampling.NEAREST)
    image.save(file := io.BytesIO(), rng.choice(("PNG", "JPEG")))
    return {"image": file.getvalue()}
