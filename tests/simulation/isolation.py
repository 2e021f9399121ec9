"""Points the product's time, randomness, disk writes and HTTP at one run."""

import asyncio
import logging
import os
import random
import secrets
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from automaton.agent import extensions
from automaton.core import database
from automaton.core.http import Http
from automaton.features.children import control
from automaton.features.shop import order_worker
from automaton.models import sending
from tests.simulation.virtual_time import Crash, running


class _ErrorLog(logging.Handler):
    """Collects what a living process logs about exceptions that it did not expect."""

    def __init__(self, errors):
        super().__init__(logging.WARNING)
        self._errors = errors

    def emit(self, record):
        process, text = running.get(), record.getMessage()
        # The heartbeat cuts a slow task off by design.
        unexpected = ("Error(" in text or "a bug in" in text) and "TimeoutError(" not in text
        if process and process.alive and unexpected:
            self._errors.append(f"it logged: {text}")


class _SameThread(Executor):
    def __init__(self, _workers):
        pass

    def submit(self, function):
        future = Future()
        future.set_result(function())
        return future


@contextmanager
def isolated(seed, loop, internet, errors):
    run, open_database = database.Database.run, database.Database.__init__

    def open_in_process(self, path):
        open_database(self, path)
        if process := running.get():
            process.databases.append(self)

    def run_or_crash(self, sql, *values):
        if process := running.get():
            if not process.alive:
                raise Crash
            if not sql.startswith(("SELECT", "SAVEPOINT", "RELEASE", "PRAGMA", "BEGIN")):
                process.step()
        return run(self, sql, *values)

    log = logging.getLogger("automaton")
    with ExitStack() as patches:
        for owner, name, value in [
            (asyncio, "run", loop.run_until_complete),
            (secrets, "token_bytes", random.Random(f"secrets {seed}").randbytes),
            (os, "cpu_count", lambda: 2),
            (Http, "send", lambda _, request, guard=None: internet.send(request)),
            (database.Database, "__init__", open_in_process),
            (database.Database, "run", run_or_crash),
            (control, "ThreadPoolExecutor", _SameThread),
            (order_worker, "time", SimpleNamespace(monotonic=loop.time)),
            (log, "handlers", [_ErrorLog(errors)]),
            (log, "propagate", False),
            # These three only save time.
            (database, "_SYNCHRONOUS", "OFF"),
            (sending, "_LOOK_SECONDS", 10),
            (extensions, "entry_points", lambda **_: []),
        ]:
            patches.enter_context(patch.object(owner, name, value))
        yield
