"""Makes every change to `self/`, as one git commit that can be reverted.

A change is stored, in git's objects and then in the database, before any file is touched. Whoever
comes next after a crash finishes it, so it keeps its author, its mark and its place in the limit.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt, mark, storable, unified_diff
from automaton.features.persona.change_log import Author, Change, ChangeLog, Edit
from automaton.features.persona.folder import MOST_TEXT_BYTES, File, SelfFolder, folded, is_hidden
from automaton.features.persona.soul import SOUL, without_change

if TYPE_CHECKING:
    from automaton.agent.tool import Context, Result
    from automaton.features.persona.repository import Repository

MOST_FILES = 10_000
_MOST_FILES_BY_HAND = 20_000
_MOST_AUDITED_CHARACTERS = 20_000
_SETTLED_SECONDS = 2
_version_cache: dict[tuple[Path, str], tuple[tuple[int, ...], str]] = {}

Plan = Callable[["Repository", Mapping[str, str]], list[Edit]]
"""Says what to change, given the version of every file."""


class Changes:
    def __init__(self, core: Core, author: Author, *, tainted: bool = False) -> None:
        self.log = ChangeLog(core)
        self._core = core
        self._folder = SelfFolder(core)
        self._author = author
        self._tainted = tainted

    def write(
        self, summary: str, texts: Mapping[str, str | None], *, keeps_old_text: bool = False
    ) -> Change | None:
        """Write text files, and remove those given as None. Return None if nothing differs."""
        wanted: dict[str, File | None] = dict.fromkeys(texts)
        for path, text in texts.items():
            if text is None:
                continue
            if is_hidden(path):
                raise AutomatonError(f"{path} is a hidden file. Choose a name with no dot.")
            content = storable(text).encode()
            if len(content) > MOST_TEXT_BYTES:
                raise AutomatonError(f"{path} would be over {MOST_TEXT_BYTES:,} bytes.")
            wanted[path] = File(content)
        return self.put(summary, wanted, keeps_old_text=keeps_old_text)

    def put(
        self, summary: str, wanted: Mapping[str, File | None], *, keeps_old_text: bool = False
    ) -> Change | None:
        """Do as `write`, for files of any kind whose names and sizes the caller has checked."""

        def plan(repository: "Repository", files: Mapping[str, str]) -> list[Edit]:
            edits = []
            for path, file in wanted.items():
                self._folder.locate(path)
                new = None if file is None else repository.store(*file)
                tainted = self._tainted or (keeps_old_text and self.log.is_tainted(path))
                edits.append(Edit(path, files.get(path), new, tainted))
            return edits

        return self._make(summary, plan)

    def revert(self, number: int, *, force: bool = False) -> Change:
        """Undo a change. `force` also undoes the later changes that are in its way."""
        change = self.log.get(number)
        if self._author is Author.AGENT and change.author is not Author.AGENT:
            raise AutomatonError(
                f"Change {number} is not yours. To revert it is your owner's right."
            )

        def plan(repository: "Repository", files: Mapping[str, str]) -> list[Edit]:
            edits, in_the_way = self._undoing(repository, files, change)
            if in_the_way and not force:
                raise self._changed_since(change, in_the_way[0])
            for version in filter(None, (edit.new for edit in edits)):
                repository.load(version)
            return edits

        if made := self._make(f"Revert change {number}: {change.summary}", plan, reverts=number):
            return made
        raise AutomatonError(f"The files are already as they were before change {number}.")

    def in_the_way_of(self, change: Change) -> dict[str, list[Change]]:
        """Give the files that only force can revert, with the later changes that it undoes too."""
        with self._locked_repository() as repository:
            _, paths = self._undoing(repository, self._catch_up(repository), change)
        return {path: [c for c in self.log.touching(path) if c.id > change.id] for path in paths}

    def diff(self, change: Change) -> str:
        with self._locked_repository() as repository:
            return self._diff(repository, change)

    def begin_history(self, texts: Mapping[str, str]) -> None:
        """Make the first commit. A file that the owner put there beforehand is kept."""
        with self._locked_repository() as repository:
            files = repository.files()
            for path, text in texts.items():
                if not self._folder.locate(path).exists():
                    self._folder.write(path, text.encode(), executable=False)
                    files[path] = repository.store(text.encode())
            repository.commit(files, self._author, "Birth", self._core.clock.now())

    def catch_up(self) -> None:
        """Finish what a crash cut off, and commit what the owner edited by hand."""
        with self._locked_repository() as repository:
            self._catch_up(repository)

    def recover(self) -> None:
        """Finish a change that a crash cut off. With none, it costs the start one query."""
        problems = []
        if self.log.unfinished():
            try:
                self.catch_up()
            except (AutomatonError, OSError) as error:
                problems.append(f"a change to self/ that was cut off. {error}")
        self._core.notices.tell_of_skipped("change", problems)

    def _make(self, summary: str, plan: Plan, reverts: int | None = None) -> Change | None:
        with self._locked_repository() as repository:
            if self._author is Author.AGENT and (reason := self.log.why_agent_must_wait()):
                raise AutomatonError(reason)
            files = self._catch_up(repository)
            edits = [edit for edit in plan(repository, files) if edit.old != edit.new]
            if not edits:
                return None
            self._check_edits(edits, files)
            change = self.log.begin(self._author, excerpt(summary, 200), edits, reverts)
            self._finish(repository, change)
            return self.log.get(change.id)

    def _undoing(
        self, repository: "Repository", files: Mapping[str, str], change: Change
    ) -> tuple[list[Edit], list[str]]:
        """Plan a revert, and name the files in which it would also undo later changes."""
        edits, in_the_way = [], []
        for edit in self.log.edits(change):
            path, now, wanted = edit.path, files.get(edit.path), edit.old
            tainted = self._tainted or self.log.is_tainted(path, before=change.id)
            if now not in (edit.new, edit.old):
                if merged := _soul_without(repository, edit, now):
                    wanted, tainted = merged, tainted or self.log.is_tainted(path)
                else:
                    in_the_way.append(path)
            edits.append(Edit(path, now, wanted, tainted))
        return edits, in_the_way

    def _check_edits(self, edits: list[Edit], files: Mapping[str, str]) -> None:
        spellings = {folded(path): path for path in files}
        for edit in edits:
            self._folder.check_writable(edit.path)
            lookalike = None if edit.old else spellings.get(folded(edit.path))
            if lookalike and self._author is Author.AGENT:
                raise AutomatonError(f"{edit.path} is too like {lookalike}. Use that spelling.")
        added = sum(bool(edit.new) - bool(edit.old) for edit in edits)
        if added > 0 and len(files) + added > MOST_FILES:
            raise AutomatonError(f"self/ is limited to {MOST_FILES:,} files. Remove some first.")

    def _catch_up(self, repository: "Repository") -> dict[str, str]:
        for change in self.log.unfinished():
            self._finish(repository, change)
        found = dict(islice(self._folder.walk(), _MOST_FILES_BY_HAND + 1))
        if len(found) > _MOST_FILES_BY_HAND:
            raise AutomatonError(
                f"{self._folder.root} holds over {_MOST_FILES_BY_HAND:,} files. Move some out."
            )
        committed = repository.files()
        files = {
            path: self._version(repository, path, status, committed.get(path))
            for path, status in found.items()
        }
        edits = [
            # Saving a file in an editor does not vouch for the rest of its text.
            Edit(path, committed.get(path), files.get(path), self.log.is_tainted(path))
            for path in sorted(committed | files)
            if committed.get(path) != files.get(path)
        ]
        if edits:
            summary = excerpt("Edit " + ", ".join(edit.path for edit in edits), 200)
            self._finish(repository, self.log.begin(Author.HAND, summary, edits))
        return files

    def _version(
        self, repository: "Repository", path: str, status: os.stat_result, committed: str | None
    ) -> str:
        """Give a file's version, and read it only if it was touched: skills bring thousands."""
        key, stamp = (self._folder.root, path), (status.st_ino, status.st_size, status.st_ctime_ns)
        if committed and _version_cache.get(key) == (stamp, committed):
            return committed
        # A file that was just written may be written again within the same tick of its clock.
        settled = status.st_ctime < time.time() - _SETTLED_SECONDS
        version = repository.store(*self._folder.read(path))
        if settled:
            _version_cache[key] = (stamp, version)
        return version

    def _finish(self, repository: "Repository", change: Change) -> None:
        """Write a stored change's files, commit and audit it. It can be repeated from any point."""
        files = repository.files()
        for edit in self.log.edits(change):
            if change.author is not Author.HAND:
                self._apply(repository, edit)
            if edit.new:
                files[edit.path] = edit.new
            else:
                files.pop(edit.path, None)
        label = f"{change.id} by the {change.author}{mark(change.tainted)}"
        message = f"{change.summary}\n\nChange {label}."
        commit = repository.commit(files, change.author, message, change.at.timestamp())
        diff = self._diff(repository, change)
        if len(diff) > _MOST_AUDITED_CHARACTERS:
            diff = f"{diff[:_MOST_AUDITED_CHARACTERS]}\n[see `automaton changes {change.id}`]"
        with self._core.database.transaction():
            self._core.audit.record("self", f"change {label}, {commit}: {change.summary}\n{diff}")
            self.log.finish(change, commit)

    def _apply(self, repository: "Repository", edit: Edit) -> None:
        """Write or remove one file, unless the owner edited it between a crash and now."""
        folder = self._folder
        present = repository.store(*folder.read(edit.path)) if folder.holds(edit.path) else None
        if present != edit.old:
            return
        folder.check_writable(edit.path)
        if edit.new:
            content, executable = repository.load(edit.new)
            folder.write(edit.path, content, executable=executable)
        else:
            folder.remove(edit.path)

    def _diff(self, repository: "Repository", change: Change) -> str:
        def content(version: str | None) -> bytes | None:
            return repository.load(version)[0] if version else None

        edits = self.log.edits(change)
        return "".join(
            unified_diff(edit.path, content(edit.old), content(edit.new)) for edit in edits
        )

    def _changed_since(self, change: Change, path: str) -> AutomatonError:
        later = self.log.last_to_touch(path)
        cause = f"change {later}" if later > change.id else "a commit made with git"
        remedy = f"Add --force to undo every change to it from change {change.id} on"
        return AutomatonError(
            f"{path} was changed again by {cause}, so nothing was reverted. "
            f"{'Write it anew' if self._author is Author.AGENT else remedy}."
        )

    @contextmanager
    def _locked_repository(self) -> Iterator["Repository"]:
        from automaton.features.persona.repository import open_repository

        with self._core.home.self_lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with open_repository(self._core.home) as repository:
                yield repository


def _soul_without(repository: "Repository", edit: Edit, now: str | None) -> str | None:
    """Merge a revert into the soul, whose sections stand alone. Lines of code or TOML do not."""
    if not (edit.path == SOUL and now and edit.old and edit.new):
        return None
    present, old, new = (repository.load(version)[0] for version in (now, edit.old, edit.new))
    merged = without_change(present, old=old, new=new)
    return None if merged is None else repository.store(merged)


def changes_by(context: "Context") -> Changes:
    """Make changes as the agent, marked if its conversation has read outside text."""
    return Changes(context.core, Author.AGENT, tainted=context.tainted)


def saved(change: Change | None, remark: str = "") -> "Result":
    """Tell the model that its change was saved.

    It gives no number, or the brakes would take the same edit made again for progress.
    """
    # Imported here, since it brings in the whole runtime, which the owner's commands do not need.
    from automaton.agent.tool import Effect, Result

    if change is None:
        return Result(f"Already so. {remark}".strip())
    return Result(f"Saved. {remark}".strip(), Effect.CHANGED)
