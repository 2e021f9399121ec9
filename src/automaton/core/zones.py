"""Reads the name of the owner's time zone, and writes every time that a person or a model reads.

Take the zone from `core.zone`. Moments are stored as Unix seconds, and programs get them in UTC.
"""

import difflib
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from importlib import import_module
from pathlib import Path

from automaton.core.errors import InputError
from automaton.core.text import excerpt

Moment = float | datetime

# These are names too, but whoever writes EST in winter means EDT in summer. Factory is no place.
_MISLEADING = {"EST", "MST", "Factory"}
# What is suggested for an offset or an abbreviation.
_WELL_KNOWN = {
    "Europe": "London Berlin Athens Moscow",
    "America": "New_York Chicago Denver Phoenix Los_Angeles Anchorage Halifax Sao_Paulo",
    "Asia": "Dubai Karachi Kolkata Dhaka Bangkok Shanghai Singapore Tokyo Seoul Jerusalem",
    "Africa": "Lagos Johannesburg Nairobi",
    "Australia": "Sydney Adelaide Perth",
    "Pacific": "Auckland Honolulu",
}
_OFFSET = r"(?:utc|gmt)?_?([+-])_?(\d\d?):?(\d\d)?"


@dataclass(frozen=True)
class Zone:
    name: str = "UTC"

    def wall(self, moment: Moment) -> datetime:
        """Give what a clock on the wall shows at that moment, with no zone attached."""
        return self._local(moment).replace(tzinfo=None, fold=0)

    def moments(self, wall: datetime) -> list[float]:
        """List when the clocks show this: never if they skip it, and twice if they repeat it."""
        first, last = (wall.replace(tzinfo=self._rules, fold=n).timestamp() for n in (0, 1))
        return sorted({first, last}) if first <= last else []

    def reaches(self, wall: datetime) -> float:
        """Give the moment when the clocks first show this minute, or jump past it."""
        while not (moments := self.moments(wall)):
            wall += timedelta(minutes=1)
        return moments[0]

    def day(self, moment: Moment) -> str:
        return f"{self._local(moment):%Y-%m-%d}"

    def minute(self, moment: Moment) -> str:
        return f"{self._local(moment):%Y-%m-%d %H:%M %Z}"

    def second(self, moment: Moment) -> str:
        return f"{self._local(moment):%Y-%m-%d %H:%M:%S %Z}"

    def time_of_day(self, moment: Moment) -> str:
        return f"{self._local(moment):%H:%M:%S}"

    def stamp(self, moment: Moment) -> str:
        """Write it as one word of ISO 8601, for the start of a log line."""
        text = self._local(moment).isoformat(timespec="seconds")
        return text.replace("+00:00", "Z")

    def in_full(self, moment: Moment) -> str:
        """Write all that it takes to work out "tomorrow at nine", here or in another zone."""
        local = self._local(moment)
        offset = "" if self.name == "UTC" else f" (UTC{local:%z})"
        return f"{local:%A %Y-%m-%d %H:%M} {self.name}{offset}"

    def _local(self, moment: Moment) -> datetime:
        seconds = moment.timestamp() if isinstance(moment, datetime) else moment
        return datetime.fromtimestamp(seconds, self._rules)

    @property
    def _rules(self) -> tzinfo:
        if self.name == "UTC":
            return UTC
        from zoneinfo import ZoneInfo  # A home on UTC never needs it.

        return ZoneInfo(self.name)


def zone_name(typed: str) -> str:
    """Give the IANA name that `typed` can only mean, or refuse with those that it might."""
    wanted = "_".join(typed.lower().split()).rpartition("zoneinfo/")[2].replace("_/_", "/")
    if wanted in ("utc", "etc/utc"):
        return "UTC"
    names = _names()
    if wanted in names:
        return names[wanted]
    # Etc/GMT+2 is two hours behind UTC, so GMT+2 must never lead to it.
    places = {key: name for key, name in names.items() if "/" in key and "etc/" not in key}
    towns = [name for key, name in places.items() if key.endswith(f"/{wanted}")]
    if len(towns) == 1:
        return towns[0]
    by_town = {key.rpartition("/")[2]: name for key, name in places.items()}
    close = difflib.get_close_matches(wanted.rpartition("/")[2][:64], by_town, n=1, cutoff=0.75)
    meant = towns or _well_known_as(wanted) or [by_town[town] for town in close]
    hint = f"Did you mean {' or '.join(meant)}?" if meant else "Write it as in Europe/Berlin."
    raise InputError(
        f"{excerpt(typed, 64)!r} is not the zone of one place. {hint} "
        "Only a place tells when daylight saving begins and ends."
    )


def host_zone() -> str:
    """Name this machine's zone, or UTC if it has none with a name."""
    from tzlocal import get_localzone_name  # Only a new home needs it.

    with suppress(LookupError, ValueError, OSError, InputError):
        return zone_name(get_localzone_name() or "UTC")
    return "UTC"


@cache
def _names() -> dict[str, str]:
    """Give every name by its lower case. The list is tzdata's, so a home opens on any machine."""
    listed = Path(import_module("tzdata").__path__[0], "zones").read_text().split()
    return {name.lower(): name for name in listed if name not in _MISLEADING}


def _well_known_as(wanted: str) -> list[str]:
    """List the well-known zones that have this offset or abbreviation, in winter or in summer."""
    if offset := re.fullmatch(_OFFSET, wanted):
        form, sought = "%z", f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}"
    else:
        form, sought = "%Z", re.split(r"[^a-z]", wanted)[0].upper()
    seasons = [datetime(2026, month, 1, tzinfo=UTC) for month in (1, 7)]
    zones = (Zone(f"{area}/{t}") for area, towns in _WELL_KNOWN.items() for t in towns.split())
    return [z.name for z in zones if any(f"{z._local(at):{form}}" == sought for at in seasons)]
