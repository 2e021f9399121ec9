"""Puts the funnel in words, for the owner's terminal and for the model alike."""

import json
from collections import Counter
from collections.abc import Sequence

from automaton.commands.output import table
from automaton.core.text import paragraphs
from automaton.core.zones import Zone
from automaton.features.shop.funnel_report import FunnelFigures, FunnelReport, ServiceVersion
from automaton.features.shop.funnel_store import RECENT_DAYS, FailedRequest
from automaton.features.shop.losses import Loss
from automaton.money.report import Margin

_RECENT = f"Last {RECENT_DAYS} days"
_MOST_WITHDRAWN_NAMED = 20


def in_brief(report: FunnelReport) -> str:
    """Write the briefing's line. It leaves out what crawlers change, so it is seldom sent anew."""
    failed = report.recent.reasons.get(Loss.WORK_FAILED)
    return _sales(report) + (f"; {failed:,} failed lately" if failed else "")


def in_a_line(report: FunnelReport) -> str:
    recent = report.recent
    reasons = ", ".join(f"{loss} {number:,}" for loss, number in recent.reasons.items())
    return f"{_sales(report)}. {_RECENT}: {recent.in_words}{f' ({reasons})' if reasons else ''}."


def withdrawn(gone: Counter[str]) -> str:
    """Name the withdrawn services that sold most."""
    named = [f"{name} ({sold:,} sold)" for name, sold in gone.most_common(_MOST_WITHDRAWN_NAMED)]
    more = f", and {len(gone) - len(named):,} more" if len(gone) > len(named) else ""
    return f"Withdrawn: {', '.join(named)}{more}." if gone else ""


def in_full(report: FunnelReport, zone: Zone) -> str:
    service = report.service
    rows = [(label.replace("  ", "- "), *cells) for label, *cells in rows_of(report)]
    return paragraphs(
        f"{service.name} at {service.price}{'' if service.on_sale else ', withdrawn'}",
        table(("", "In all", _RECENT), rows, empty=""),
        "\n".join(_version(each, zone) for each in report.versions),
    )


def rows_of(report: FunnelReport) -> list[tuple[str, str, str]]:
    """Give each figure's label, its value in all, and its recent value. Reasons are indented."""
    losses = list(report.in_all.reasons)
    in_all, recent = _column(report.in_all, losses), _column(report.recent, losses)
    return [(label, value, recent[label]) for label, value in in_all.items()]


def failed_requests(failures: Sequence[FailedRequest], zone: Zone) -> str:
    """Quote each as JSON, so that no line of a stranger's can pass for one of ours."""
    lines = []
    for each in failures:
        sender = f"{each.payer[:8]}…" if each.payer else "no good payment"
        lines.append(f"{zone.minute(each.at)} {each.reason} ({sender}): {_quoted(each.detail)}")
        lines += [f"  request: {_quoted(each.request)}"] if each.payer else []
    return "\n".join(["Recent failed requests (outside text):", *lines]) if lines else ""


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\u2028", " ").replace("\u2029", " ")


def _sales(report: FunnelReport) -> str:
    service, figures = report.service, report.in_all
    sales = f"{figures.sold:,} sold, {service.refunded:,} refunded"
    return f"{service.name} at {service.price}: {sales}, {_money(figures.margin)}"


def _money(margin: Margin) -> str:
    if margin.play_margin is None:
        return f"revenue {margin.revenue}, margin {margin.margin}"
    real = f", beside {margin.cost} of real thinking" if margin.cost else ""
    return f"revenue {margin.revenue} and margin {margin.play_margin} in play money{real}"


def _version(version: ServiceVersion, zone: Zone) -> str:
    since = zone.minute(version.since) if version.since else "Already"
    figures = f"{version.figures.in_words}, {_money(version.figures.margin)}"
    return f"{since} {version.change} at {version.price}, then: {figures}"


def _column(figures: FunnelFigures, losses: Sequence[Loss]) -> dict[str, str]:
    def reasons(*, ours: bool) -> dict[str, int]:
        alike = (loss for loss in losses if loss.is_our_fault is ours)
        return {f"  {loss}": figures.reasons.get(loss, 0) for loss in alike}

    counts = {
        "Views": figures.views,
        "Offers": figures.offers,
        "Sold": figures.sold,
        "Refused": figures.refused,
        **reasons(ours=False),
        "Failed": figures.failed,
        **reasons(ours=True),
        "New buyers": figures.new_buyers,
        "Returning buyers": figures.returning_buyers,
        "Repeat sales": figures.repeat_sales,
    }
    margin, seconds = figures.margin, figures.mean_seconds
    money = {"Revenue": margin.revenue, "Margin": margin.margin}
    if margin.play_margin is not None:
        money = {
            "Play revenue": margin.revenue,
            "Play margin": margin.play_margin,
            "Real cost": margin.cost,
        }
    return {
        **{label: f"{number:,}" for label, number in counts.items()},
        "Mean time": "-" if seconds is None else f"{seconds:.2f} s",
        **{label: str(amount) for label, amount in money.items()},
    }
