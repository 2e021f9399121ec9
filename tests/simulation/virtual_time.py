"""An event loop whose time jumps to the next timer, and processes on it that can be killed."""

import asyncio
import heapq
import itertools
from collections import deque
from contextvars import Context, ContextVar, copy_context

running = ContextVar("running", default=None)
"""The process that the current code belongs to. None in the world."""


class Crash(BaseException):
    pass


class Process:
    def __init__(self):
        self.alive, self.crashed = True, False
        self.steps_to_crash = None
        self.tasks, self.databases = {}, []
        self.on_crash = lambda: None

    def start(self, work):
        context = copy_context()
        context.run(running.set, self)
        return asyncio.get_running_loop().create_task(work, context=context)

    def step(self):
        """Call it before each write, commit, request and reply: the process may end there."""
        if self.alive and self.steps_to_crash is not None:
            self.steps_to_crash -= 1
            if self.steps_to_crash <= 0:
                self.crashed = True
                self.kill()
                self.on_crash()
        if not self.alive:
            raise Crash

    def kill(self):
        """Its tasks unwind, but nothing that they try on the way gets out."""
        self.alive = False
        for database in self.databases:
            database.close()
        for task in list(self.tasks):
            task.cancel()


def step():
    if process := running.get():
        process.step()


class _NumberedTask(asyncio.Task):
    """Hashes by its number, so that a set of tasks has the same order in every replay."""

    def __init__(self, work, number, **options):
        self._number = number
        super().__init__(work, **options)

    def __hash__(self):
        return self._number


class VirtualLoop(asyncio.AbstractEventLoop):
    """Also serves as the product's clock. It has no sockets, threads or subprocesses."""

    def __init__(self, start):
        self._now = start
        self._ready, self._timers, self._numbers = deque(), [], itertools.count()

    def time(self):
        return self._now

    now = time

    def advance(self, seconds):
        self._now += seconds

    async def sleep(self, seconds):
        await asyncio.sleep(seconds)

    def run_until_complete(self, work):
        """Nests, so it stands in for `asyncio.run` in the owner's blocking commands."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            task = self.create_task(work)
            while not task.done():
                self._run_next()
            return task.result()
        finally:
            asyncio._set_running_loop(outer)

    def _run_next(self):
        if not self._ready:
            assert self._timers, "every task waits for another"
            when, _, timer = heapq.heappop(self._timers)
            if timer.cancelled():
                return
            self._now = max(self._now, when)
            self._ready.append(timer)
        if not (handle := self._ready.popleft()).cancelled():
            handle._run()

    def run_in_executor(self, _, function, *arguments):
        """Runs it outside any task, where it may block on `run_until_complete`."""
        future = self.create_future()

        def work():
            try:
                finish, outcome = future.set_result, function(*arguments)
            except BaseException as error:
                finish, outcome = future.set_exception, error
            if not future.done():
                finish(outcome)

        self.call_soon(work, context=Context())
        return future

    def call_soon(self, callback, *arguments, context=None):
        self._ready.append(handle := asyncio.Handle(callback, arguments, self, context))
        return handle

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self._now + delay, callback, *arguments, context=context)

    def call_at(self, when, callback, *arguments, context=None):
        timer = asyncio.TimerHandle(when, callback, arguments, self, context)
        heapq.heappush(self._timers, (when, next(self._numbers), timer))
        return timer

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, work, *, context=None, **options):
        context = copy_context() if context is None else context
        task = _NumberedTask(work, next(self._numbers), loop=self, context=context, **options)
        if process := context.get(running):
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
            if not process.alive:
                task.cancel()
        return task

    def call_exception_handler(self, context):
        """Ignores the errors that nobody retrieved, as those of a killed process."""
        if "handle" in context:
            raise context["exception"]

    def _timer_handle_cancelled(self, _):
        pass

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False
