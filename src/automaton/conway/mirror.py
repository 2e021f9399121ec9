"""Keeps a sandbox's copy of the workspace and of `self/` level with the ones on this machine."""

import os
from collections.abc import Iterable
from contextlib import suppress

from automaton.conway import runner
from automaton.core.base import Core
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.files import Folder


class Mirror:
    """For one command. Files are named from the home, as in `workspace/notes.md`."""

    def __init__(self, core: Core, sandbox: str) -> None:
        self._database = core.database
        self._key = _key_of(sandbox)
        home = core.home
        self._folders = {"workspace": home.workspace.resolve(), "self": home.self_folder}
        self._agreed: dict[str, str] = self._database.recall(self._key) or {}
        self.digests: dict[str, str] = {}

    def survey(self) -> None:
        """Reads every file, so it belongs in a thread."""
        for top, root in self._folders.items():
            for name in (f"{top}/{path}" for path in runner.mirrored(root)):
                self.digests[name] = runner.digest(self._read(name))

    @property
    def changed(self) -> list[str]:
        return [name for name, digest in self.digests.items() if self._agreed.get(name) != digest]

    @property
    def deleted(self) -> list[str]:
        return [name for name in self._agreed if not self._exists(name)]

    def batches(self, names: Iterable[str]) -> list[dict[str, str]]:
        """At least one, each small enough for an upload."""
        batches: list[dict[str, str]] = [{}]
        room = runner.MOST_BYTES_AT_ONCE
        for name in filter(self.digests.__contains__, names):
            content = self._read(name)
            if len(content) > room:
                batches.append({})
                room = runner.MOST_BYTES_AT_ONCE
            batches[-1][name], room = runner.encoded(content), room - len(content)
        return batches

    def take_in(self, written: dict[str, bytes], deleted: list[str]) -> None:
        """The sandbox is not trusted: only the workspace changes, and no link is followed."""
        workspace = Folder(self._folders["workspace"])
        for name in deleted:
            if name in self.digests and (path := _in_workspace(name)):
                with suppress(SandboxError):
                    workspace.remove(path)
                    del self.digests[name]
        for name, content in written.items():
            # A file that was not copied, such as a large one, is not the sandbox's to replace.
            if (path := _in_workspace(name)) and (name in self.digests or not self._exists(name)):
                with suppress(SandboxError):
                    workspace.write(path, content)
                    self.digests[name] = runner.digest(content)
        if self.digests != self._agreed:
            self._database.keep(self._key, self.digests)

    def _read(self, name: str) -> bytes:
        top, _, path = name.partition("/")
        return Folder(self._folders[top]).read(f"./{path}")

    def _exists(self, name: str) -> bool:
        top, _, path = name.partition("/")
        return os.path.lexists(self._folders[top] / path)


def forget_mirror(core: Core, sandbox: str) -> None:
    core.database.keep(_key_of(sandbox), None)


def _key_of(sandbox: str) -> str:
    return f"conway:mirror:{sandbox}"


def _in_workspace(name: str) -> str | None:
    top, *parts = name.split("/")
    plain = top == "workspace" and not {"", ".", "..", *runner.LEFT_OUT} & set(parts[:-1])
    return "/".join([".", *parts]) if plain and parts else None
