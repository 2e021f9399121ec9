"""Makes an agent that many tests start with once, and gives each of them a copy."""

import re
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import pytest

from automaton.core.home import Home
from automaton.core.serving import free_port

# A test's clock starts this far behind the real one at most.
_FRESH_SECONDS = 30


class Snapshots:
    """Keeps one worker's snapshots. All start from the same moment, and expire with it."""

    def __init__(self, folder):
        self._folder = folder
        self._moment = 0
        self._taken = {}

    def moment(self):
        if time.time() - self._moment > _FRESH_SECONDS:
            self._moment, self._taken = time.time(), {}
        return self._moment

    def serve(self, owner, monkeypatch):
        """Has `owner.prepare` copy, for as long as the test has changed nothing that it meets."""

        def conditions():
            return repr(vars(owner.provider)), owner.clock.now(), owner.home.exists()

        usual = conditions()

        def prepare(recipe, make, chain=None):
            patched = vars(monkeypatch) != vars(pytest.MonkeyPatch())
            if patched or conditions() != usual or (chain and not chain.pristine):
                return make()
            if recipe not in self._taken:
                make()
                self._taken[recipe] = Snapshot.of(owner, chain, Path(mkdtemp(dir=self._folder)))
            else:
                self._taken[recipe].restore(owner, chain)
            # No test may depend on whether it got the original or a copy.
            owner.restart()
            if chain:
                chain.node.requests.clear()
            if (sandboxes := self._taken[recipe].sandboxes) is not None:
                owner.boot()
                _sandboxes(owner).update(sandboxes)

        owner.prepare = prepare


@dataclass
class Snapshot:
    folder: Path
    taken_at: float
    sandboxes: dict | None
    """Those that its first wake has proven. None if it has not run."""
    urls: list
    address: str | None
    blocks: bytes | None

    @classmethod
    def of(cls, owner, chain, folder):
        database = Home(owner.home).database
        ignored = shutil.ignore_patterns(f"{database.name}*")
        shutil.copytree(owner.home, folder, ignore=ignored, dirs_exist_ok=True)
        with closing(sqlite3.connect(database)) as connection:
            Home(folder).database.write_bytes(connection.serialize())
        shutil.copymode(database, Home(folder).database)
        on_chain = (owner.address, chain.dump()) if chain else (None, None)
        sandboxes = dict(_sandboxes(owner)) if owner._agent else None
        return cls(folder, owner.clock.now(), sandboxes, _urls(owner, chain), *on_chain)

    def restore(self, owner, chain):
        shutil.copytree(self.folder, owner.home)
        owner.clock.advance(self.taken_at - owner.clock.now())
        if chain:
            chain.load(self.blocks)
            owner.chain, owner.address = chain, self.address
        settings = Home(owner.home).settings
        text = settings.read_text()
        for old, new in zip(self.urls, _urls(owner, chain), strict=True):
            text = text.replace(old, new)
        settings.write_text(re.sub(r"(?m)^port = \d+", lambda _: f"port = {free_port()}", text))


def _sandboxes(owner):
    return owner._agent._app.resources.shell._proven


def _urls(owner, chain):
    return [owner.provider.url, *((chain.rpc_url, chain.facilitator_url) if chain else ())]
