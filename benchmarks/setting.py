"""Throwaway agents on loopback, and tables to print."""

import os
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from tests.support.owner import Owner, SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import Provider


@contextmanager
def fresh_owner(clock=None):
    """It has no agent yet, and none of your keys."""
    yours = ("_API_KEY", "_BASE_URL", "_PROXY", "_PASSPHRASE")
    harmless = {name: v for name, v in os.environ.items() if not name.upper().endswith(yours)}
    with (
        mock.patch.dict(os.environ, harmless, clear=True),
        tempfile.TemporaryDirectory() as folder,
        closing(Provider()) as provider,
        closing(Owner(Path(folder, "home"), provider, clock)) as owner,
    ):
        yield owner


@contextmanager
def funded_owner(clock=None):
    """Its agent is on a practice network, so that it has every tool."""
    with (
        fresh_owner(clock) as owner,
        closing(RunningNetwork(SharedClock(owner), instant=True)) as chain,
    ):
        yield owner.join(chain, "100", budget="1000")


def heading(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
