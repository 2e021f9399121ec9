"""Runs children as processes on this machine, each with a home in the root's private folder."""

import asyncio
import os
import shutil
import subprocess
from functools import cache

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home, is_secret_variable
from automaton.core.process import AgentProcess, in_a_childs_home, own_command
from automaton.features.children import rpc_server
from automaton.features.children.hosts import HOSTS, LOCAL, Host, Hosts, error_log_of, home_of
from automaton.money.keys import PASSPHRASE_VARIABLE


def hosts_of(root: Core, passphrase: str | None = None) -> Hosts:
    """Give this host and the others. Each is imported and opened only when a child needs it."""

    @cache
    def host(name: str) -> Host:
        return LocalHost(root, passphrase) if name == LOCAL else HOSTS.get(name)(root)

    return host


class LocalHost(Host):
    sync_seconds = 55  # At each tick. A local child brings its news by itself.
    keeps_keys = True

    def __init__(self, root: Core, passphrase: str | None) -> None:
        self._root = root.home
        self._clock = root.clock
        self._passphrase = passphrase

    async def prepare(self, child: str) -> None:
        home_of(self._root, child).root.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def call(self, child: str, request: str, /) -> str:
        home = home_of(self._root, child)

        def there() -> str:
            in_a_childs_home.set(True)
            return rpc_server.answer(home, request, self._passphrase, self._clock)

        return await asyncio.to_thread(there)

    async def start(self, child: str) -> None:
        home = home_of(self._root, child)
        if AgentProcess(home).running:
            return
        _keep_port_free(home)
        # A key in the environment wins over a stored one, and would be the root's.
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
        """Delete its workspace. Its key, books and audit log are the owner's to delete."""
        workspace = home_of(self._root, child).workspace
        await asyncio.to_thread(shutil.rmtree, workspace, ignore_errors=True)


def _keep_port_free(home: Home) -> None:
    """Give its shop another port only if it has none, or something else has taken that."""
    from automaton.core.serving import free_port, listen

    core = Core(home)
    core.database.close()
    document = core.settings_file.document()
    try:
        listen(document["shop"]["port"]).close()
    except (KeyError, AutomatonError):
        document.setdefault("shop", {})["port"] = free_port()
        core.settings_file.save(document)
