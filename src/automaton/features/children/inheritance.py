"""A child's settings follow its parent's, and never allow more."""

from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from automaton.core.base import Core
from automaton.core.features import installed
from automaton.core.settings import FULL_RESERVE, Settings
from automaton.core.settings_file import SettingsFile, setting_fields
from automaton.core.usd import Usd

# The kernel's settings that a child follows. Each feature's `Setting` says so itself.
_INHERITED = (
    *("models", "pace", "treasury", "chain", "sandbox", "retention"),
    *("creator_address", "log_level", "log_format", "upkeep_per_day"),
)
_ROOTS_ALONE = ("conway.sandbox_id",)
_LIMITS = ("pace", "treasury", "lineage")
_RESERVE = "treasury.minimum_reserve"
_SELLERS = "treasury.x402_allowed_domains"
_STRICTER_WHEN_HIGHER = (
    _RESERVE,
    "pace.rest_seconds",
    "treasury.transfer_cooldown_seconds",
    "lineage.require_approval",
)
_RESERVE_SHARE = Decimal("0.2")


def inherited_settings(settings: Settings) -> dict[str, Any]:
    """By dotted key, in values that JSON and TOML can both hold, or None."""
    values = {}
    for key in _inherited_keys():
        section, _, name = key.rpartition(".")
        values[key] = _plain(getattr(getattr(settings, section, settings), name))
    # An unset reserve is at most this, and a child's own follows from what it is given.
    return values | {_RESERVE: values[_RESERVE] or FULL_RESERVE.short}


def _inherited_keys() -> list[str]:
    added = (each.key for feature in installed() for each in feature.settings if each.inherited)
    sections, keys = {*_INHERITED, *added}, (key for key, _ in setting_fields())
    return [key for key in keys if key.partition(".")[0] in sections and key not in _ROOTS_ALONE]


def inherit(core: Core, parents: dict[str, Any] | None, given: Usd) -> None:
    """`parents` if they have changed. `given` is all that the child was ever funded with.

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
        elif value != due[key] and key.partition(".")[0] in _LIMITS and key not in tightened:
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
    strictest = {k: _no_looser(k, own[k], others[k]) for k in own if k != "lineage.host"}
    if changes := {key: value for key, value in strictest.items() if value != own[key]}:
        _write(file, changes)


def _no_looser(key: str, own: Any, parents: Any) -> Any:
    if key == "sandbox.network":
        return _no_wider(own, parents)
    if key == "lineage.host":
        return parents  # The root's decides, and a request for approval must name it.
    if key.partition(".")[0] not in _LIMITS:
        return own
    if isinstance(own, list):
        return [each for each in own if each in parents]
    stricter = max if key in _STRICTER_WHEN_HIGHER else min
    return stricter(own, parents, key=Decimal)


def _no_wider(own: str | list[str], parents: str | list[str]) -> str | list[str]:
    """A listed host may be a private one, so `public` does not cover it."""
    allowed = [parents] if isinstance(parents, str) else parents
    if isinstance(own, list):
        return [host for host in own if host in allowed]
    return own if own in (*allowed, "none") else parents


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
