"""Brings the agent's Python packages back before its next command, as after a restore.

It also takes back the notice about refused hosts, once the owner has answered it.
"""

from automaton.agent.component import Component, Kernel
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.features.coding.refused_hosts import withdraw_request
from automaton.features.coding.store import OWN_PACKAGES, is_usable, own_packages
from automaton.sandbox.confinement import HaltedError

_RETRY_SECONDS = 10 * MINUTE


class PackageRestorer(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._failed_for: tuple[str, ...] = ()
        self._retry_at = 0.0
        kernel.resources.shell.prepare = self._restore

    def before_tick(self) -> None:
        withdraw_request(self.core)

    async def _restore(self) -> None:
        """Build the environment if it is missing. If that fails, the command runs without it."""
        core = self.core
        if is_usable(core.home.python) or not (wanted := own_packages(core).requirements):
            return
        if wanted == self._failed_for and core.clock.now() < self._retry_at:
            return
        from automaton.features.coding.environments import Environments

        try:
            await Environments(core, self.kernel.resources.shell).install()
        except HaltedError:
            raise
        except AutomatonError as error:
            self._failed_for, self._retry_at = wanted, core.clock.now() + _RETRY_SECONDS
            problem = f"The agent's commands run without its Python packages for now. {error}"
            core.notices.tell(NoticeKind.FAULT, problem, dedupe_key=OWN_PACKAGES)
