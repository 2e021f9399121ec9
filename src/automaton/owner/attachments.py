"""Takes in the owner's files: a copy for the agent to work on, and one that it cannot change."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from automaton.core.errors import InputError
from automaton.core.home import Home, atomic_file, expanded
from automaton.core.text import storable
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.files import MOST_FILE_BYTES, Folder
from automaton.tools.output import OUTPUTS_FOLDER
from automaton.tools.records import FILES_FOLDER, RECORDS

MOST_FILES = 20
_LONGEST_STEM_BYTES, _LONGEST_SUFFIX_BYTES = 200, 40


def hand_in(home: Home, paths: Sequence[Path]) -> str:
    """Copy the files, and overwrite none. Returns the lines that tell the model where they are."""
    if len(paths) > MOST_FILES:
        raise InputError(f"A message takes at most {MOST_FILES} files. Hand in an archive of them.")
    sources = [_checked(home, expanded(path)) for path in paths]
    return "\n".join(_copy(home, source) for source in sources)


def _checked(home: Home, path: Path) -> Path:
    if not path.exists():
        raise InputError(f"There is no file {path}. Nothing was sent.")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. For a folder, hand in an archive of it.")
    if (size := path.stat().st_size) > MOST_FILE_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, and the limit is {MOST_FILE_BYTES // 2**20} MB. "
            f"Copy it into {home.workspace} yourself."
        )
    # The agent may have left a link to any of the owner's files under a harmless name.
    steps = (step.absolute() for step in (path, *path.absolute().parents) if step.is_symlink())
    planted = any(step.parent.resolve().is_relative_to(home.workspace.resolve()) for step in steps)
    if planted or path.resolve().is_relative_to(home.private.resolve()):
        raise InputError(
            f"{path} is private to you, or a link that the agent made. Nothing was sent."
        )
    path.open("rb").close()
    return path


def _copy(home: Home, source: Path) -> str:
    content, originals = source.read_bytes(), home.records / FILES_FOLDER
    originals.mkdir(parents=True, exist_ok=True)
    folders = workspace, _ = Folder(home.workspace.resolve()), Folder(originals)
    name = next(n for n in _names(source) if all(_is_free(f, n, content) for f in folders))
    with atomic_file(originals / name) as original:
        original.write(content)
    workspace.write(name, content)
    shown, kept = (json.dumps(p, ensure_ascii=False) for p in (name, f"{RECORDS}/{FILES_FOLDER}/"))
    return (
        f"[File {shown}, {len(content):,} bytes, is in your workspace; the original is in {kept}]"
    )


def _names(source: Path) -> Iterator[str]:
    """Yield its own name, then numbered ones."""
    name = Path(re.sub(r"[\x00-\x1f\x7f]", "_", storable(source.name)))
    short_suffix = len(name.suffix.encode()) <= _LONGEST_SUFFIX_BYTES
    stem, suffix = (name.stem, name.suffix) if short_suffix else (name.name, "")
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    for number in count(2 if name.name == OUTPUTS_FOLDER else 1):
        yield f"{stem}{f'-{number}' if number > 1 else ''}{suffix}"


def _is_free(folder: Folder, name: str, content: bytes) -> bool:
    """Whether nothing has that name, or only the very same file."""
    try:
        return not os.path.lexists(folder.root / name) or folder.read(name) == content
    except SandboxError:
        return False
