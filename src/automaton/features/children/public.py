"""Names all that other features may use of this one."""

from automaton.features.children.hosts import BEFORE_LAST_PAYOUT, HOSTS, Host, is_born, root_of
from automaton.features.children.inheritance import tighten
from automaton.features.children.protocol import (
    Birth,
    ChildStage,
    Descent,
    Halt,
    RpcRequest,
    SyncRequest,
)
from automaton.features.children.registry import FamilyRegistry
from automaton.features.children.tree import Child, tree

__all__ = [
    "BEFORE_LAST_PAYOUT",
    "HOSTS",
    "Birth",
    "Child",
    "ChildStage",
    "Descent",
    "FamilyRegistry",
    "Halt",
    "Host",
    "RpcRequest",
    "SyncRequest",
    "is_born",
    "root_of",
    "tighten",
    "tree",
]
