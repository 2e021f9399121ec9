"""Makes a child's settings follow its parent's, and never allow more."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import BaseModel

from automaton.core.base import Core
from automaton.core.features import Hook, installed
from automaton.core.settings import FULL_RESERVE, Settings
from automaton.core.settings_file import SettingsFile, setting_fields
from automaton.core.usd import Usd

# The kernel's settings that a child follows. Each feature's `Setting` says so itself.
_INHERITED = (
    *("models", "pace", "treasury", "chain", "sandbox", "retention"),
    *("creator_address", "timezone", "log_level", "log_format", "upkeep_per_day"),
)
_LIMIT_SECTIONS = ("pace", "treasury", "lineage", "search")
_RESERVE = "treasury.minimum_reserve"
_SELLERS = "treasury.x402_allowed_domains"
_HOST = "lineage.host"
_RESERVE_SHARE = Decimal("0.2")

NOT_INHERITED = Hook[Sequence[str]]("not_inherited")
"""Names the dotted keys of its inherited section that a child does not follow after all."""

_lower = partial(min, key=Decimal)
_higher = partial(max, key=Decimal)


def _in_both(own: list[str], parents: list[str]) -> list[str]:
    return [each for each in own if each in parents]


def _narrower(own: str | list[str], parents: str | list[str]) -> str | list[str]:
    """Narrow a sandbox's reach. A listed host may be private, so `public` does not cover it."""
    allowed = [parents] if isinstance(parents, str) else parents
    if isinstance(own, list):
        return _in_both(own, allowed)
    return own if own in (*allowed, "none") else parents


STRICTER: dict[str, Callable[[Any, Any], Any]] = {
    "pace.max_per_wake": _lower,
    "pace.max_turns": _lower,
    "pace.daily_share": _lower,
    "pace.max_daily": _lower,
    "pace.strangers_daily": _lower,
    "pace.chat_daily": _lower,
    "pace.rest_seconds": _higher,
    "treasury.max_single_transfer": _lower,
    "treasury.max_hourly_transfer": _lower,
    "treasury.max_daily_transfer": _lower,
    _RESERVE: _higher,
    "treasury.require_confirmation_above": _lower,
    "treasury.payees": _in_both,
    "treasury.max_x402_payment": _lower,
    _SELLERS: _in_both,
    "treasury.max_transfers_per_turn": _lower,
    "treasury.transfer_cooldown_seconds": _higher,
    "treasury.max_gas_daily_eth": _lower,
    "treasury.max_inference_daily": _lower,
    "search.max_price": _lower,
    "search.max_daily": _lower,
    "lineage.max_children": _lower,
    "lineage.max_depth": _lower,
    "lineage.max_family": _lower,
    "lineage.require_approval": _higher,
    # The root's decides, and a request for approval must name it.
    _HOST: lambda _, parents: parents,
    "sandbox.network": _narrower,
}
"""Picks the stricter of a child's value and its parent's, for each limit. A test keeps it whole."""


def inherited_settings(settings: Settings) -> dict[str, Any]:
    """Give what a child follows by dotted key, in values that JSON and TOML can hold, or None."""
    values = {}
    for key in _inherited_keys():
        section, _, name = key.rpartition(".")
        values[key] = _plain(getattr(getattr(settings, section, settings), name))
    # An unset reserve is at most this, and a child's own follows from what it is given.
    return values | {_RESERVE: values[_RESERVE] or FULL_RESERVE.short}


def _inherited_keys() -> list[str]:
    added = (each.key for feature in installed() for each in feature.settings if each.inherited)
    sections, keys = {*_INHERITED, *added}, (key for key, _ in setting_fields())
    left_out = {key for listed in NOT_INHERITED for key in listed}
    return [key for key in keys if key.partition(".")[0] in sections and key not in left_out]


def inherit(core: Core, parents: dict[str, Any] | None, given: Usd) -> None:
    """Bring a child's settings in line with its parent's, which are None if they have not changed.

    `given` is all that the child was ever funded with, from which its reserve follows.
    A value that the owner set on the child itself stays, unless it allows more than the parent's.
    """
    database, own = core.database, inherited_settings(core.settings)
    earlier = database.recall("inherited") or {}
    parents = parents or earlier
    reserve = min(Usd.parse(parents[_RESERVE]), given.scaled(_RESERVE_SHARE)).short
    earlier_reserve = database.recall("inherited_reserve")
    before = earlier | {_RESERVE: earlier_reserve or own[_RESERVE]}
    due, changes = parents | {_RESERVE: reserve}, {}
    tightened = database.recall("tightened") or []
    for key in own.keys() & due.keys():
        follows = key not in before or (own[key] == before[key] and key not in tightened)
        value = due[key] if follows else _no_looser(key, own[key], due[key])
        if value != own[key]:
            changes[key] = value
        elif (
            value != due[key] and key.partition(".")[0] in _LIMIT_SECTIONS and key not in tightened
        ):
            # Or it would follow its parent's upwards, once that had come down to it.
            tightened.append(key)
            database.keep("tightened", tightened)
    if "models.payment" in changes:
        # Or the default for that way of paying would list a seller that the parent does not.
        changes.setdefault(_SELLERS, own[_SELLERS])
    if changes:
        _write(core.settings_file, changes)
    if (parents, reserve) != (earlier, earlier_reserve):
        database.keep("inherited", parents)
        database.keep("inherited_reserve", reserve)


def tighten(file: SettingsFile, other: Settings) -> None:
    """Change each limit in `file` that allows more than `other` does."""
    own, others = inherited_settings(file.current), inherited_settings(other)
    strictest = {k: _no_looser(k, own[k], others[k]) for k in own if k != _HOST}
    if changes := {key: value for key, value in strictest.items() if value != own[key]}:
        _write(file, changes)


def _no_looser(key: str, own: Any, parents: Any) -> Any:
    return STRICTER[key](own, parents) if key in STRICTER else own


def _write(file: SettingsFile, changes: dict[str, Any]) -> None:
    document = file.document()
    for key, value in sorted(changes.items()):
        section, _, name = key.rpartition(".")
        table = document.setdefault(section, {}) if section else document
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value
    file.save(document)


def _plain(value: object) -> Any:
    if isinstance(value, BaseModel | dict):
        return {key: _plain(each) for key, each in dict(value).items() if each is not None}
    if isinstance(value, Usd):
        return value.short
    return f"{value:f}" if isinstance(value, Decimal) else value
