"""Keeps the git repository in `self/`. It is slow to import, so only a change or a diff does.

Objects, the branch and the index are written directly: dulwich's own commit would run hooks and
filters.
"""

import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dulwich.errors import ChecksumMismatch, FileFormatException, NotGitRepository
from dulwich.file import FileLocked
from dulwich.index import Index, IndexEntry, commit_tree
from dulwich.object_store import iter_tree_contents
from dulwich.objects import Blob, Commit, ObjectID
from dulwich.refs import HEADREF
from dulwich.repo import Repo

from automaton.core.errors import AutomatonError
from automaton.core.home import Home

_PLAIN, _EXECUTABLE = "100644", "100755"


class Repository:
    """Stores versions of files. A version is a mode and a blob's id, as `git ls-files -s` shows."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._objects = repo.object_store
        self._objects.fsync_object_files = True

    def store(self, content: bytes, executable: bool = False) -> str:
        blob = Blob.from_string(content)
        if blob.id not in self._objects:
            self._objects.add_object(blob)
        return f"{_EXECUTABLE if executable else _PLAIN} {blob.id.decode()}"

    def load(self, version: str) -> tuple[bytes, bool]:
        """Give a version's content, and whether the file is executable."""
        mode, blob = _parts(version)
        if blob not in self._objects:
            raise AutomatonError(f"{self._repo.controldir()} no longer holds that version.")
        return self._objects[blob].as_raw_string(), bool(mode & stat.S_IXUSR)

    def files(self) -> dict[str, str]:
        head = self._head()
        return {
            entry.path.decode(errors="replace"): f"{entry.mode:o} {entry.sha.decode()}"
            for entry in iter_tree_contents(self._objects, head.tree if head else None)
            if stat.S_ISREG(entry.mode)
        }

    def commit(self, files: Mapping[str, str], author: str, message: str, at: float) -> str:
        """Commit these files as the whole tree. Repeating it makes no second commit."""
        entries = [(path.encode(), *_parts(version)) for path, version in files.items()]
        tree = commit_tree(self._objects, [(path, blob, mode) for path, mode, blob in entries])
        head = self._head()
        if head is None or head.tree != tree:
            parent, head = head, Commit()
            head.tree, head.parents = tree, [parent.id] if parent else []
            head.author = head.committer = f"{author} <automaton@localhost>".encode()
            head.author_time = head.commit_time = int(at)
            head.author_timezone = head.commit_timezone = 0
            head.message = f"{message}\n".encode()
            self._objects.add_object(head)
            self._repo.refs[HEADREF] = head.id
        # With no times or sizes in the index, git compares contents.
        index = Index(self._repo.index_path(), read=False)
        for path, mode, blob in entries:
            index[path] = IndexEntry(0, 0, 0, 0, mode, 0, 0, 0, blob)
        index.write()
        return head.id.decode()

    def _head(self) -> Commit | None:
        _, commit_id = self._repo.refs.follow(HEADREF)
        head = self._objects[commit_id] if commit_id else None
        return head if isinstance(head, Commit) else None


@contextmanager
def open_repository(home: Home) -> Iterator[Repository]:
    """Open the repository, and make it if there is none."""
    git_folder = home.self_folder / ".git"
    if git_folder.is_symlink() or git_folder.is_file():
        raise AutomatonError(f"{git_folder} points elsewhere, and is never followed. Remove it.")
    if not git_folder.exists():
        # Made aside, so that a crash leaves no half of one.
        with tempfile.TemporaryDirectory(dir=home.private) as aside:
            Repo.init(aside, default_branch=b"main").close()
            Path(aside, ".git").rename(git_folder)
    try:
        with Repo(home.self_folder) as repo:
            yield Repository(repo)
    except FileLocked as error:
        raise AutomatonError(
            f"Git has locked the history, so the commit waits for the next change or start. "
            f"If no git is running, delete {os.fsdecode(error.lockfilename)}."
        ) from None
    except (NotGitRepository, FileFormatException, ChecksumMismatch, KeyError) as error:
        raise AutomatonError(
            f"{git_folder} is damaged ({error!r}). Move it away, and a new history begins."
        ) from None


def _parts(version: str) -> tuple[int, ObjectID]:
    mode, blob = version.split()
    return int(mode, 8), ObjectID(blob.encode())
