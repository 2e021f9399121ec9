"""All that an extension's tool is given. Its public names stay from release to release."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from automaton.core.database import Row
from automaton.core.errors import AutomatonError, InputError
from automaton.core.notices import NoticeKind
from automaton.core.settings import MOST_MESSAGE_CHARACTERS, Settings
from automaton.inference.faults import Setbacks
from automaton.sandbox.command import Completed
from automaton.tools.extensions.store import Store, query_store
from automaton.tools.tool import Context
from automaton.treasury.tiers import Tier
from automaton.wallet.keys import Keyring

if TYPE_CHECKING:
    from automaton.inference.metered import Inference

T = TypeVar("T")


@dataclass(frozen=True)
class Identity:
    name: str
    network: str
    address: str | None


class Call:
    """One call of a tool. What it starts runs on the agent's loop, and does not outlast it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._over = False

    async def within(self, work: Coroutine[Any, Any, T]) -> T:
        self._require_open(work)
        if not self._on_loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.within(work), self._loop)
            )
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await task

    def now(self, work: Callable[[], T]) -> T:
        """From any thread. The database belongs to the loop's."""

        async def on_loop() -> T:
            return work()

        self._require_open()
        return work() if self._on_loop else self.wait(on_loop())

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        self._require_open(work)
        if self._on_loop:
            work.close()
            raise AutomatonError("`wait` is for plain functions. In an async one, use `await`.")
        return asyncio.run_coroutine_threadsafe(self.within(work), self._loop).result()

    async def aclose(self) -> None:
        self._over = True
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    @property
    def _on_loop(self) -> bool:
        return threading.current_thread() is self._thread

    def _require_open(self, work: Coroutine[Any, Any, Any] | None = None) -> None:
        if self._over:
            if work:
                work.close()
            raise AutomatonError("A tool's context works only until its call ends.")


class ToolContext:
    """The first parameter of a tool that wants one."""

    identity: Identity
    settings: Settings
    """A copy of `automaton.toml` as it was when the call began."""
    store: Store
    """Shared by the tools of one extension, and by no other."""

    def __init__(self, inner: Context, inference: "Inference", call: Call, namespace: str) -> None:
        core = inner.core
        self._inner = inner
        self._inference = inference
        self._call = call
        # A tab counts only what has been paid, so calls at once could overrun it together.
        self._one_question = asyncio.Lock()
        self.settings = core.settings.model_copy(deep=True)
        network = self.settings.network
        self.identity = Identity(
            core.settings.name, network, Keyring(core).addresses().get(network)
        )
        self.store = Store(self._query, namespace)

    async def run(
        self, command: str, *, stdin: bytes | None = None, timeout_seconds: float = 120
    ) -> Completed:
        """Run a shell command in the sandbox, as `exec` does."""
        return await self._call.within(self._inner.shell.run(command, timeout_seconds, stdin))

    def read_file(self, path: str) -> bytes:
        """From the workspace. No path or link leads out of it, as one given to `open` could."""
        return self._call.now(lambda: self._inner.workspace.read(path))

    def write_file(self, path: str, content: bytes) -> None:
        """Into the workspace."""
        self._call.now(lambda: self._inner.workspace.write(path, content))

    async def ask(
        self, prompt: str, *, instructions: str = "Answer briefly.", cheap: bool = False
    ) -> str:
        """One model call with no tools, paid for by the wake. Past a limit, it raises."""
        return await self._call.within(self._ask(prompt, instructions, cheap))

    def tell_owner(self, text: str) -> None:
        if not text.strip() or len(text) > MOST_MESSAGE_CHARACTERS:
            raise InputError(f"A message has 1 to {MOST_MESSAGE_CHARACTERS:,} characters.")
        notices, wake = self._inner.core.notices, self._inner.wake or None
        self._call.now(lambda: notices.tell(NoticeKind.MESSAGE, text, wake=wake))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """A plain function's `await`, as in `context.wait(context.ask(...))`."""
        return self._call.wait(work)

    async def _ask(self, prompt: str, instructions: str, cheap: bool) -> str:
        # Slow to load, and a module that only defines tools needs neither.
        from automaton.inference.metered import ModelUnavailableError
        from automaton.inference.request import Request

        if not prompt.strip():
            raise InputError("The prompt is empty.")
        async with self._one_question:
            if (tier := self._inner.treasury.funds.tier()) is Tier.DEAD:
                raise AutomatonError("The agent is dead.")
            request = Request.asking(instructions, prompt)
            tier = tier.at_most(Tier.LOW_COMPUTE) if cheap else tier
            try:
                reply = await self._inference.think(request, tier, self._inner.tab)
            except ModelUnavailableError as error:
                if error.rejected:
                    # The fault is this prompt's, and must not keep the agent from thinking.
                    Setbacks(self._inner.core).allow_retry()
                raise
        return (reply.response.text or "").strip()

    def _query(self, sql: str, *values: object) -> list[Row]:
        return self._call.now(lambda: query_store(self._inner.core.database, sql, *values))
