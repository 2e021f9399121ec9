"""What the agent knows of its own identity, on each network."""

from dataclasses import asdict, dataclass

from automaton.core.base import Core
from automaton.wallet.networks import Network


@dataclass(frozen=True)
class Record:
    agent_id: int
    uri: str
    """As last seen on the chain."""
    registered_at: float


def registry_name(network: Network) -> str:
    """With an agent's id, its name on any chain."""
    return f"{network.caip2}:{network.identity_registry}"


def recall(core: Core, network: str) -> Record | None:
    kept = core.database.recall(f"identity:{network}")
    return Record(**kept) if kept else None


def keep(core: Core, network: str, record: Record | None) -> None:
    core.database.keep(f"identity:{network}", record and asdict(record))
