"""Phrases that several commands show."""

from automaton.core.notices import Notice
from automaton.treasury.tiers import Tier

STYLES = {
    Tier.HIGH: "bold green",
    Tier.NORMAL: "green",
    Tier.LOW_COMPUTE: "yellow",
    Tier.CRITICAL: "red",
    Tier.DEAD: "bold red",
}


def notice_line(notice: Notice) -> str:
    return f"{notice.at:%Y-%m-%d %H:%M:%S} {notice.kind}: " + notice.text.replace("\n", "\n    ")
