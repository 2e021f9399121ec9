"""Tracks how far the agent trusts each buyer and seller, from 0 to 1. Only dealings earn trust."""

import re
from dataclasses import replace

from automaton.core.base import Core
from automaton.core.contacts import Dealing
from automaton.features.memory.entry import FIRST_TRUST, Memory, MemoryKind, name_key
from automaton.features.memory.store import Memories

# Towards which end trust moves, and what share of the way. A refund may be the agent's own fault.
_MOVES = {
    Dealing.ORDER_DELIVERED: (1, 0.1),
    Dealing.ORDER_REFUNDED: (0, 0.1),
    Dealing.PURCHASE_DELIVERED: (1, 0.1),
    Dealing.PURCHASE_UNDELIVERED: (0, 0.4),
    Dealing.SUSPECT_TEXT: (0, 0.5),
}


class Relationships:
    def __init__(self, core: Core) -> None:
        self._database = core.database
        self._memories = Memories(core)

    def trust(self, party: str) -> float:
        return self._contact(party).weight

    def doubted(self, party: str) -> bool:
        """Say whether it sent suspect text, and has not made up for that since."""
        contact = self._contact(party)
        return Dealing.SUSPECT_TEXT in contact.details["dealings"] and contact.weight < FIRST_TRUST

    def record(self, party: str, dealing: Dealing, reference: object = None) -> None:
        """Count a dealing. One that is reported again under the same `reference` counts once."""
        with self._database.transaction():
            contact, latest = self._contact(party), [dealing, reference]
            if reference is not None and contact.details.get("latest") == latest:
                return
            end, share = _MOVES[dealing]
            counts = contact.details["dealings"]
            details = contact.details | {"dealings": counts | {dealing: counts.get(dealing, 0) + 1}}
            if reference is not None:
                details["latest"] = latest
            trust = contact.weight + (end - contact.weight) * share
            self._memories.keep(replace(contact, weight=trust, details=details))

    def describe(
        self, party: str, description: dict[str, str], trust: float | None, *, tainted: bool
    ) -> Memory:
        """Note the model's opinion, which may only lower trust, so that nobody can talk it up."""
        contact = self._contact(party)
        described = contact.details.get("description", {}) | description
        return self._memories.keep(
            replace(
                contact,
                text="; ".join(described.values()),
                weight=contact.weight if trust is None else min(trust, contact.weight),
                tainted=tainted or (contact.tainted and bool(contact.id)),
                details=contact.details | {"description": described},
            )
        )

    def _contact(self, party: str) -> Memory:
        return self._memories.by_key(MemoryKind.RELATIONSHIP, name_key(party)) or Memory(
            MemoryKind.RELATIONSHIP,
            "a buyer or seller",
            title=party,
            key=name_key(party),
            # A host's name is text that a stranger chose.
            tainted=not re.fullmatch("0x[0-9a-fA-F]{40}", party),
            weight=FIRST_TRUST,
            details={"dealings": {}},
        )
