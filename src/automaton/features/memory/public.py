"""Names all that other features may use of this one."""

from automaton.features.memory import entry
from automaton.features.memory.contacts import Relationships
from automaton.features.memory.entry import Memory, MemoryKind
from automaton.features.memory.importing import parse_time
from automaton.features.memory.store import Memories

__all__ = [
    "Memories",
    "Memory",
    "MemoryKind",
    "Relationships",
    "entry",
    "parse_time",
]
