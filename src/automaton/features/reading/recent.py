"""Remembers what was just downloaded or parsed, so that its later pages cost nothing."""

from collections.abc import Hashable
from typing import NamedTuple, TypeVar

from automaton.agent.component import Component, Kernel

T = TypeVar("T")
_KEPT_SECONDS = 15 * 60
_MOST_BYTES, _MOST_ENTRIES = 64 * 2**20, 100


class _Remembered(NamedTuple):
    value: object
    size: int
    used_at: float


class Recent(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._kept: dict[Hashable, _Remembered] = {}
        """The least recently used comes first."""

    def get(self, kind: type[T], key: Hashable) -> T | None:
        kept = self._kept.get(key)
        if kept is None or not isinstance(kept.value, kind):
            return None
        self.keep(key, kept.value, kept.size)
        return kept.value

    def keep(self, key: Hashable, value: object, size: int) -> None:
        kept = self._kept
        kept.pop(key, None)
        kept[key] = _Remembered(value, size, self.core.clock.now())
        while len(kept) > _MOST_ENTRIES or sum(each.size for each in kept.values()) > _MOST_BYTES:
            del kept[next(iter(kept))]

    def before_tick(self) -> None:
        oldest = self.core.clock.now() - _KEPT_SECONDS
        self._kept = {key: each for key, each in self._kept.items() if each.used_at > oldest}
