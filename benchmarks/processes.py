"""Counts a process together with all its descendants, such as the one that holds the SDKs."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.support.owner import wait_until


@dataclass
class Footprint:
    seconds: float = 0
    """Of processor time, with that of the descendants that have ended."""
    resident_mb: float = 0
    proportional_mb: float = 0


def footprint(pid, *, descendants=True, proportional=False):
    """Proportional memory is slow to read, so it must be asked for."""
    root, total = psutil.Process(pid), Footprint()
    for process in [root, *(root.children(recursive=True) if descendants else ())]:
        with suppress(psutil.NoSuchProcess):
            total.seconds += sum(process.cpu_times()[:4])
            memory = process.memory_full_info() if proportional else process.memory_info()
            total.resident_mb += memory.rss / 2**20
            total.proportional_mb += memory.pss / 2**20 if proportional else 0
    return total


def wait_for_deep_sleep(pid):
    """Wait until the agent has ended the process of the SDKs, as it does when it has no work."""
    wait_until(lambda: time.sleep(0.5) or not psutil.Process(pid).children(), 180)


def seconds_asleep(pid, duration):
    """Give the processor time that an idle agent takes in so many seconds of its deep sleep."""
    wait_for_deep_sleep(pid)
    before = footprint(pid).seconds
    time.sleep(duration)
    return footprint(pid).seconds - before
