"""Renders the templates, and formats their values. Only `markdown` makes markup of a value."""

import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from automaton import manifest
from automaton.agent.log_format import argument_values
from automaton.agent.talk import MOST_FILES
from automaton.core.clock import MINUTE, iso, span
from automaton.core.text import (
    OUTSIDE_MARK,
    count,
    exact,
    excerpt,
    json_object,
    printable,
    storable,
)
from automaton.core.usd import Usd
from automaton.money.funds import FLOORS
from automaton.runtime import views
from automaton.sandbox.files import MOST_FILE_BYTES
from automaton.web import advice
from automaton.web.markdown import formatted, unformatted
from automaton.web.page import PAGES
from automaton.web.unread import MOST_COUNTED

_DIME, _CENT = Usd.parse("0.10"), Usd.parse("0.01")


def render(page: str, **values: object) -> str:
    return _templates(*manifest.FEATURES).get_template(f"{page}.html").render(page=page, **values)


def compile_templates() -> None:
    """Compile every template now, so that the first page is as quick as the rest."""
    templates = _templates(*manifest.FEATURES)
    for name in templates.list_templates():
        templates.get_template(name)


def _as_text(value: object) -> object:
    """Spell out control codes. Escaping would let a bidirectional override reorder a line."""
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(storable(str(value))) if plain else value


def _dollars(amount: Usd) -> str:
    """Round to the cent, or finer where that would hide most of it."""
    size = max(amount, -amount)
    places = 2 if size >= _DIME or not size else 3 if size >= _CENT else 4
    if size and not round(Decimal(size.decimal), places):
        return str(amount)
    whole, _, fraction = f"{Decimal(size.decimal):,.{places}f}".partition(".")
    return f"{'-' * (amount.micros < 0)}${whole}.{fraction[:2]}{fraction[2:].rstrip('0')}"


def _aligned(amount: Usd, column: Iterable[Usd]) -> str:
    """Write it exactly, with as many decimals as any in its column needs."""
    places = [len(each.short.partition(".")[2]) for each in (amount, *column)]
    return f"{amount}{'0' * (max(places) - places[0])}"


def _relative(moment: datetime) -> str:
    seconds = moment.timestamp() - time.time()
    if abs(seconds) < 2 * MINUTE:
        return "in a moment" if seconds > 1 else "just now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"


def _size(size: int) -> str:
    for unit, power in (("GB", 30), ("MB", 20), ("KB", 10)):
        if size >= 2**power:
            return f"{size / 2**power:,.1f} {unit}"
    return count(size, "byte")


def _query(values: Mapping[str, object]) -> str:
    """Encode a query, in which a file's name can be any bytes."""
    return urlencode(values, errors="surrogateescape")


@cache
def _templates(*features: str) -> Environment:
    folders = (files(package) / "templates" for package in (__package__, *features))
    icons = {page.name: page.icon for pages in PAGES for page in pages if page.icon}
    templates = Environment(
        loader=FileSystemLoader(list(map(str, folders))),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(
        OUTSIDE_MARK=OUTSIDE_MARK,
        FLOORS=FLOORS,
        ICONS=icons,
        MOST_COUNTED=MOST_COUNTED,
        MOST_FILES=MOST_FILES,
        MOST_FILE_BYTES=MOST_FILE_BYTES,
    )
    templates.filters.update(
        argument_values=argument_values,
        advice=advice.pieces,
        aligned=_aligned,
        counted=count,
        dollars=_dollars,
        exact=exact,
        excerpt=excerpt,
        iso=iso,
        json_object=json_object,
        markdown=formatted,
        next_wake=views.next_wake,
        purse_label=views.purse_label,
        query=_query,
        relative=_relative,
        runway=views.runway,
        size=_size,
        unformatted=unformatted,
        what_revives=views.what_revives,
    )
    templates.globals["ui"] = templates.get_template("parts.html").module
    return templates
