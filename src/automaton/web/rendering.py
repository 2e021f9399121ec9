"""Renders the templates, and formats their values. No value is ever marked as markup."""

import json
import time
from datetime import datetime
from decimal import Decimal
from functools import cache
from importlib.resources import files

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from automaton import manifest
from automaton.agent.log_format import argument_values
from automaton.core.clock import MINUTE, iso, span
from automaton.core.text import OUTSIDE_MARK, count, excerpt, json_object, printable, storable
from automaton.core.usd import Usd
from automaton.money.funds import FLOORS
from automaton.runtime import views
from automaton.runtime.views import Report
from automaton.web.page import PAGES

_DIME, _CENT = Usd.parse("0.10"), Usd.parse("0.01")
_THINKING = {"owner": "Your messages", "self": "Its own wakes", "orders": "Buyers' orders"}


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


def _exact(value: object) -> str:
    """Spell out each character that would not show, for what the owner approves."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _dollars(amount: Usd) -> str:
    """Round to the cent, or finer where that would hide most of it."""
    size = max(amount, -amount)
    places = 2 if size >= _DIME or not size else 3 if size >= _CENT else 4
    if size and not round(Decimal(size.decimal), places):
        return str(amount)
    whole, _, fraction = f"{Decimal(size.decimal):,.{places}f}".partition(".")
    return f"{'-' * (amount.micros < 0)}${whole}.{fraction[:2]}{fraction[2:].rstrip('0')}"


def _relative(moment: datetime) -> str:
    seconds = moment.timestamp() - time.time()
    if abs(seconds) < 2 * MINUTE:
        return "in a moment" if seconds > 1 else "just now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"


def _causes(report: Report) -> list[tuple[str, Usd, float]]:
    """List where the expenses went, the largest first, each with its percentage."""
    thinking = {_THINKING.get(c, c.capitalize()): v for c, v in report.thinking_by_cause.items()}
    other = {c.capitalize(): v for c, v in report.by_category.items() if c != "inference"}
    spent = sorted((thinking | other).items(), key=lambda pair: -pair[1])
    # Children may have given back more than they cost.
    total = sum(max(amount.micros, 0) for _, amount in spent) or 1
    return [(c, amount, 100 * max(amount.micros, 0) / total) for c, amount in spent if amount]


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
    templates.globals.update(OUTSIDE_MARK=OUTSIDE_MARK, FLOORS=FLOORS, ICONS=icons)
    templates.filters.update(
        argument_values=argument_values,
        causes=_causes,
        counted=count,
        dollars=_dollars,
        exact=_exact,
        excerpt=excerpt,
        iso=iso,
        json_object=json_object,
        next_wake=views.next_wake,
        purse_label=views.purse_label,
        relative=_relative,
        runway=views.runway,
    )
    templates.globals["ui"] = templates.get_template("parts.html").module
    return templates
