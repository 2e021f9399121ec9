"""What the `conway` commands share."""

from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from automaton.cli.common import (
    open_core,
)
from automaton.cli.prompts import passphrase_for

if TYPE_CHECKING:
    from automaton.conway.cloud import Conway

_Outcome = TypeVar("_Outcome")


def run(work: Coroutine[Any, Any, _Outcome]) -> _Outcome:
    import asyncio  # The help loads every command, and has no time to spare.

    return asyncio.run(work)


def open_cloud(home: Path | None, *, signs: bool = False) -> "Conway":
    from automaton.owner.conway import open_conway

    core = open_core(home)
    return open_conway(core, passphrase_for(core) if signs else None)
