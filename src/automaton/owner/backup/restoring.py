"""Putting a backup in a home's place. Nothing there changes until the whole file has been read."""

import sqlite3
import tempfile
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import Clock, minute, utc
from automaton.core.control import Control, Switch
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.process import AgentProcess
from automaton.core.settings_file import SettingsFile
from automaton.core.text import json_object
from automaton.owner.backup.aftermath import Outcome, catch_up, make_safe
from automaton.owner.backup.age import Opening
from automaton.owner.backup.carrying import carry_over
from automaton.owner.backup.packing import agents_in
from automaton.owner.backup.unpacking import unpack
from automaton.owner.configuration import set_setting
from automaton.owner.staging import move, parts_of, staged


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    replaced: Path | None
    """Where the files that were in the home are now."""
    books_kept: bool
    """Whether all have the books of the replaced home, and not those of the backup."""
    agents: list[Outcome]
    """The agent, then its descendants."""


def restore(
    home: Home, file: Path, passphrase: str, *, replace: bool, rpc_url: str | None = None
) -> Restored:
    clock = Clock()
    if not home.private.exists():
        home.refuse_the_original()
    _require_not_running(home)
    with file.open("rb") as sealed:
        opened = Opening(sealed, passphrase, str(file))
        with staged(home) as draft:
            taken_at = unpack(opened, str(file), draft.root)
            if not draft.database.exists():
                raise AutomatonError(f"{file} holds no agent. Nothing was changed.")
            _require_no_other_key(home, draft)
            if parts_of(home) and not replace:
                raise AutomatonError(_occupied(home, draft, taken_at))
            kept = []
            for each in agents_in(draft):
                present = Home(home.root / each.root.relative_to(draft.root))
                kept.append(carry_over(present, each))
                if rpc_url:
                    set_setting(SettingsFile(each.settings), "chain.rpc_url", rpc_url)
                _prepare(each, present, taken_at, clock, kept[-1])
            replaced = _set_aside(home, clock) if parts_of(home) else None
            move(parts_of(draft), home)
    agents = [catch_up(each, clock) for each in agents_in(home)]
    return Restored(utc(taken_at), replaced, all(kept), agents)


def _require_not_running(home: Home) -> None:
    for each in home.with_descendants():
        if AgentProcess(each).running:
            raise AutomatonError(
                f"The agent in {each.root} is running. End it with `automaton stop` first."
            )


def _require_no_other_key(home: Home, draft: Home) -> None:
    if others := _addresses(home) - _addresses(draft):
        raise AutomatonError(
            f"{home.root} holds the key of 0x{min(others)}, which the backup does not, and a key "
            "is never overwritten. Restore into another folder with --home."
        )


def _addresses(home: Home) -> set[str]:
    """By the key files and by the books, since either may be what was lost."""
    found: list[object] = []
    for each in home.with_descendants():
        found += [json_object(key.read_bytes()).get("address") for key in each.keys.glob("*.json")]
        found += _column(each, "SELECT address FROM wallets")
    return {str(address).lower().removeprefix("0x") for address in found if address}


def _occupied(home: Home, draft: Home, taken_at: float) -> str:
    def extent(each: Home) -> list[object]:
        tables = ("entries", "turns", "payments")
        return [_column(each, f"SELECT max(id) FROM {table}") for table in tables]

    here = extent(home)
    if any(here) and here != extent(draft):
        what = f"books that differ from the backup of {minute(taken_at)}, and may be newer"
    else:
        what = "an agent's files already"
    return (
        f"{home.root} holds {what}. Add --replace to put the backup's files in their place, "
        "or restore elsewhere with --home."
    )


def _column(home: Home, sql: str) -> list[object]:
    """Empty if the database is missing or damaged."""
    if home.database.exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(home.database)) as database:
            return [row[0] for row in database.execute(sql)]
    return []


def _prepare(draft: Home, present: Home, taken_at: float, clock: Clock, kept: bool) -> None:
    for folder in (draft.workspace, draft.self_folder):
        folder.mkdir(exist_ok=True)
    core = Core(draft, clock)
    with closing(core.database):
        core.switch.engage(Control.PAUSED)
        # A stop or a retirement since the backup still stands.
        if (position := Switch(present, clock).position).ends_process:
            core.switch.engage(position)
        make_safe(core, taken_at, books_kept=kept)


def _set_aside(home: Home, clock: Clock) -> Path:
    with ExitStack() as held:
        present = [each for each in home.with_descendants() if each.private.is_dir()]
        for each in present:
            held.enter_context(AgentProcess(each).claim())
        for each in present:
            # Two copies of one agent must not run.
            Switch(each, clock).engage(Control.STOPPED)
        prefix = f"replaced-{utc(clock.now()):%Y-%m-%d}-"
        aside = Path(tempfile.mkdtemp(dir=home.root, prefix=prefix))
        move(parts_of(home)[::-1], Home(aside))
    return aside
