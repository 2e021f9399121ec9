"""Declares a Python function as a tool, and what it is given. Its public names stay."""

import asyncio
import inspect
import json
import re
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, MutableMapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from automaton.agent.policy import TOOL_NAME, Risk
from automaton.agent.tool import Context, Result
from automaton.core.database import Database, Row
from automaton.core.errors import AutomatonError, InputError
from automaton.core.notices import NoticeKind
from automaton.core.settings import MOST_MESSAGE_CHARACTERS, Settings
from automaton.models.faults import ModelBackoffs
from automaton.money.funds import Tier
from automaton.money.keys import Keyring
from automaton.sandbox.confinement import Completed

if TYPE_CHECKING:
    from automaton.models.metered import Inference


_MIGRATIONS = [
    """
    CREATE TABLE extension_values (
        namespace TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (namespace, key)
    );
    """
]
_MOST_VALUE_BYTES = 2**20
_ONE = "extension_values WHERE namespace = ? AND key = ?"

Query = Callable[..., list[Row]]

T = TypeVar("T")

ToolFunction = Callable[..., str | Result | Awaitable[str | Result]]


class Store(MutableMapping[str, Any]):
    """Keeps JSON values by key, durably. Assign a changed list or dict again to save it."""

    def __init__(self, query: Query, namespace: str) -> None:
        self._query = query
        self._namespace = namespace

    def __getitem__(self, key: str) -> Any:
        for row in self._query(f"SELECT value FROM {_ONE}", self._namespace, key):
            return json.loads(row["value"])
        raise KeyError(key)

    def __setitem__(self, key: str, value: Any) -> None:
        text = json.dumps(value, allow_nan=False)
        if len(text) > _MOST_VALUE_BYTES:
            raise InputError("A stored value is at most 1 MB of JSON. Put more in a file.")
        self._query("REPLACE INTO extension_values VALUES (?, ?, ?)", self._namespace, key, text)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._query(f"DELETE FROM {_ONE}", self._namespace, key)

    def __iter__(self) -> Iterator[str]:
        sql = "SELECT key FROM extension_values WHERE namespace = ? ORDER BY key"
        return (row["key"] for row in self._query(sql, self._namespace))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def query_store(database: Database, sql: str, *values: object) -> list[Row]:
    database.migrate("extension_values", _MIGRATIONS)
    return database.rows(sql, *values)


@dataclass(frozen=True)
class Identity:
    name: str
    network: str
    address: str | None


class ExtensionCall:
    """Follows one call of a tool. What it starts runs on the agent's loop, and ends with it."""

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
        """Run it on the loop's thread, to which the database belongs, and wait for it."""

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
    """Gives a tool the agent's workspace, shell and model, as its optional first parameter."""

    identity: Identity
    settings: Settings
    """A copy of `automaton.toml` as it was when the call began."""
    store: Store
    """Shared by the tools of one extension, and by no other."""

    def __init__(
        self, inner: Context, inference: "Inference", call: ExtensionCall, namespace: str
    ) -> None:
        core = inner.core
        self._inner = inner
        self._inference = inference
        self._call = call
        # A budget counts only what has been paid, so calls at once could overrun it together.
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
        """Read a file of the workspace. Unlike with `open`, no path or link leads out of it."""
        return self._call.now(lambda: self._inner.workspace.read(path))

    def write_file(self, path: str, content: bytes) -> None:
        """Write a file of the workspace."""
        self._call.now(lambda: self._inner.workspace.write(path, content))

    async def ask(
        self, prompt: str, *, instructions: str = "Answer briefly.", cheap: bool = False
    ) -> str:
        """Make one model call with no tools, paid for by the wake. Past a limit, it raises."""
        return await self._call.within(self._ask(prompt, instructions, cheap))

    def tell_owner(self, text: str) -> None:
        if not text.strip() or len(text) > MOST_MESSAGE_CHARACTERS:
            raise InputError(f"A message has 1 to {MOST_MESSAGE_CHARACTERS:,} characters.")
        notices, wake = self._inner.core.notices, self._inner.wake or None
        self._call.now(lambda: notices.tell(NoticeKind.MESSAGE, text, wake=wake))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Await a coroutine from a plain function, as in `context.wait(context.ask(...))`."""
        return self._call.wait(work)

    async def _ask(self, prompt: str, instructions: str, cheap: bool) -> str:
        # Slow to load, and a module that only defines tools needs neither.
        from automaton.models.metered import ModelUnavailableError
        from automaton.models.request import InferenceRequest

        if not prompt.strip():
            raise InputError("The prompt is empty.")
        async with self._one_question:
            if (tier := self._inner.gate.funds.tier()) is Tier.DEAD:
                raise AutomatonError("The agent is dead.")
            request = InferenceRequest.asking(instructions, prompt)
            tier = tier.at_most(Tier.LOW_COMPUTE) if cheap else tier
            try:
                reply = await self._inference.think(request, tier, self._inner.budget)
            except ModelUnavailableError as error:
                if error.rejected:
                    # The fault is this prompt's, and must not keep the agent from thinking.
                    ModelBackoffs(self._inner.core).allow_retry()
                raise
        return reply.response.text.strip()

    def _query(self, sql: str, *values: object) -> list[Row]:
        return self._call.now(lambda: query_store(self._inner.core.database, sql, *values))


@dataclass(frozen=True)
class ExtensionTool:
    """Holds a function that `tool` has declared."""

    function: ToolFunction
    category: str
    risk: Risk
    timeout_seconds: float
    parameters: tuple[inspect.Parameter, ...]
    """Those that the model fills."""
    takes_context: bool

    @property
    def name(self) -> str:
        return self.function.__name__


def tool(
    category: str, risk: Risk, *, timeout_seconds: float = 600
) -> Callable[[ToolFunction], ExtensionTool]:
    """Declare a function as a tool. The model sees its name, docstring and annotations."""
    if not isinstance(category, str) or not re.fullmatch(TOOL_NAME, category):
        raise InputError('Give a category of one lower-case word, as in @tool("notes", Risk.SAFE).')
    if risk not in list(Risk) or not timeout_seconds > 0:
        raise InputError(f"The risk is one of {', '.join(Risk)}, and the timeout is above zero.")

    def define(function: ToolFunction) -> ExtensionTool:
        parameters = tuple(inspect.signature(function, eval_str=True).parameters.values())
        takes_context = bool(parameters) and parameters[0].annotation is ToolContext
        own = parameters[takes_context:]
        _check(function, own)
        return ExtensionTool(function, category, Risk(risk), timeout_seconds, own, takes_context)

    return define


def _check(function: Any, parameters: tuple[inspect.Parameter, ...]) -> None:
    name = getattr(function, "__name__", repr(function))
    if not re.fullmatch(TOOL_NAME, name):
        raise InputError(f"{name}: a tool's name is up to 40 lower-case letters, digits and _.")
    if not (function.__doc__ or "").strip():
        raise InputError(f"{name} needs a docstring, which tells the model what it does.")
    for each in parameters:
        by_name = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        if not by_name or each.name.startswith("_") or each.annotation in (each.empty, ToolContext):
            raise InputError(
                f"{name} cannot take {each.name}. After an optional ToolContext, each parameter "
                "needs a type and a public name by which it can be passed."
            )
