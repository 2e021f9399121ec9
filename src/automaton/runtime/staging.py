"""Builds a home aside and then moves it into place, so that a failure leaves nothing behind."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from automaton.core.home import Home, sync_folder


@contextmanager
def staged(home: Home) -> Iterator[Home]:
    """Yield an empty home inside `home`, so that a move stays on one file system."""
    made = [folder for folder in (home.root, *home.root.parents) if not folder.exists()]
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    aside = Path(tempfile.mkdtemp(dir=home.root, prefix=".unfinished-"))
    try:
        yield Home(aside)
    finally:
        shutil.rmtree(aside)
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def parts_of(home: Home) -> list[Path]:
    """List what a home holds. `private/` is last, since it makes a folder an agent's."""
    parts = (home.workspace, home.records, home.self_folder, home.settings, home.private)
    return [part for part in parts if part.exists() or part.is_symlink()]


def move(parts: list[Path], to: Home) -> None:
    for part in parts:
        part.rename(to.root / part.name)
    sync_folder(to.root)
