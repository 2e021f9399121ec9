"""The original's children. They go on running the original, and are only listed."""

from contextlib import suppress

from automaton.core.address import parse_address
from automaton.core.base import Core
from automaton.core.errors import InputError
from automaton.core.text import count
from automaton.importer.manifest import Manifest
from automaton.importer.tables import Tables, moment
from automaton.lineage.register import Register


def bring_children(core: Core, tables: Tables, manifest: Manifest) -> None:
    workers = 0
    for row in tables.rows("children"):
        address = row.get("address") or ""
        if address.startswith("local://"):
            workers += 1
            continue
        # A child on Solana has another kind of address.
        with suppress(InputError):
            address = parse_address(address)
        Register(core).adopt(
            name=row["name"],
            address=address or None,
            genesis=row.get("genesis_prompt") or "",
            status=row.get("status") or "unknown",
            born_at=moment(row, "created_at") or core.clock.now(),
        )
        manifest.brought["child"] += 1
    if workers:
        manifest.leave(count(workers, "worker"), "each lived only inside the original's process")
    if manifest.brought["child"]:
        manifest.notes.append(
            "Its children still run the original, on their own machines and with their own keys. "
            "`automaton children` lists them, but no pause, stop or withdrawal reaches them."
        )
