"""Children as processes on this machine, each with a home inside the root's private folder."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home, is_secret_variable
from automaton.core.process import AgentProcess, in_a_childs_home, own_command
from automaton.features.children.hosts import Host
from automaton.money.keys import PASSPHRASE_VARIABLE

LOCAL = "local"


def home_of(root: Home, child: str) -> Home:
    return Home(root.family_folder / child)


def error_log_of(root: Home, child: str) -> Path:
    return home_of(root, child).private / "errors.log"


def local_children(root: Home) -> list[str]:
    """Needs no database, so that a stop reaches them when that is damaged."""
    return sorted(path.name for path in root.family_folder.glob("*/"))


def root_of(home: Home) -> Home | None:
    """If `home` is a local descendant's."""
    root = Home(home.root.parent.parent.parent)
    return root if home == home_of(root, home.root.name) else None


class LocalHost(Host):
    visit_seconds = 55  # At each tick. A local child brings its news by itself.
    keeps_keys = True

    def __init__(
        self, root: Home, answer: Callable[[Home, str], str], passphrase: str | None
    ) -> None:
        self._root = root
        self._answer = answer
        self._passphrase = passphrase

    async def prepare(self, child: str) -> None:
        home_of(self._root, child).root.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def call(self, child: str, errand: str) -> str:
        def there() -> str:
            in_a_childs_home.set(True)
            return self._answer(home_of(self._root, child), errand)

        return await asyncio.to_thread(there)

    async def start(self, child: str) -> None:
        home = home_of(self._root, child)
        if AgentProcess(home).running:
            return
        _keep_port_free(home)
        # A key in the environment wins over a stored one, and would be the root's, as at Conway.
        withheld = set(filter(is_secret_variable, os.environ)) - {PASSPHRASE_VARIABLE}
        harmless = {k: v for k, v in os.environ.items() if k not in withheld}
        unlocking = {PASSPHRASE_VARIABLE: self._passphrase} if self._passphrase else {}
        command = own_command("run", "--home", str(home.root))
        with error_log_of(self._root, child).open("w") as errors:
            # Through a shell that exits at once, so that the child outlives whoever started it.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                cwd=home.root,
                env=harmless | unlocking,
                start_new_session=True,
                check=True,
            )

    async def remove(self, child: str) -> None:
        """Its key, books and audit log stay: they are small, and the owner's to delete."""
        workspace = home_of(self._root, child).workspace
        await asyncio.to_thread(shutil.rmtree, workspace, ignore_errors=True)


def _keep_port_free(home: Home) -> None:
    """It keeps its port from one start to the next, unless something else has taken that."""
    from automaton.core.serving import free_port, listen

    core = Core(home)
    core.database.close()
    document = core.settings_file.document()
    try:
        listen(document["shop"]["port"]).close()
    except (KeyError, AutomatonError):
        document.setdefault("shop", {})["port"] = free_port()
        core.settings_file.save(document)
