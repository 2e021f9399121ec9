"""What has been mined: blocks, their transactions and their logs.

Not every block is stored. Those that are left out follow the one before at `BLOCK_SECONDS`, so a
year of them takes no time and no room. Transactions that wait for the next block are stored under
its number already.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from eth_hash.auto import keccak

from automaton.practice.store import Store

MOST_TOPICS = 4
BLOCK_SECONDS = 2


@dataclass(frozen=True)
class Block:
    number: int
    timestamp: int

    def later(self, blocks: int) -> "Block":
        return Block(self.number + blocks, self.timestamp + blocks * BLOCK_SECONDS)


@dataclass(frozen=True)
class Mined:
    """A transaction and its outcome."""

    block: int
    place: int
    """Among its block's transactions."""
    hash: bytes
    raw: bytes
    sender: bytes
    succeeded: bool
    gas_used: int
    created: bytes | None


@dataclass(frozen=True)
class Log:
    block: Block
    transaction: bytes
    place: int
    position: int
    address: bytes
    data: bytes
    topics: tuple[bytes, ...]


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._identity = store.secret("chain identity")

    def is_empty(self) -> bool:
        return self._store.row("SELECT 1 FROM blocks") is None

    def last_block(self) -> Block:
        return Block(*self._store.row("SELECT * FROM blocks ORDER BY number DESC LIMIT 1"))

    def block(self, number: int) -> Block | None:
        return self._dated(number) if number <= self.last_block().number else None

    def _dated(self, number: int) -> Block:
        latest = "SELECT * FROM blocks WHERE number <= ? ORDER BY number DESC LIMIT 1"
        stored = Block(*self._store.row(latest, number))
        return stored.later(number - stored.number)

    def block_hash(self, number: int) -> bytes:
        """The chain never forks, so a hash need only name a block. It is derived, not stored."""
        height = number.to_bytes(6)
        return keccak(self._identity + height)[:26] + height

    def block_with_hash(self, wanted: bytes) -> Block | None:
        number = int.from_bytes(wanted[26:])
        return self.block(number) if self.block_hash(number) == wanted else None

    def state_root(self, number: int) -> bytes:
        latest = "SELECT root FROM states WHERE block <= ? ORDER BY block DESC LIMIT 1"
        return bytes(self._store.row(latest, number)[0])

    def transaction(self, wanted: bytes) -> Mined | None:
        row = self._store.row("SELECT * FROM transactions WHERE hash = ?", wanted)
        return Mined(*row) if row else None

    def transactions_in(self, number: int) -> list[Mined]:
        rows = self._store.run("SELECT * FROM transactions WHERE block = ? ORDER BY place", number)
        return [Mined(*row) for row in rows]

    def logs_of(self, mined: Mined) -> list[Log]:
        return [log for log in self.logs(mined.block, mined.block) if log.place == mined.place]

    def logs(
        self,
        first: int,
        last: int,
        addresses: Sequence[bytes] = (),
        topics: Sequence[Sequence[bytes]] = (),
    ) -> list[Log]:
        """An empty list of addresses, or of choices for a topic, matches any."""
        conditions = ["logs.block BETWEEN ? AND ?"]
        values: list[object] = [first, last]
        columns = {"address": addresses} | {f"topic{n}": any_of for n, any_of in enumerate(topics)}
        for column, choices in columns.items():
            marks = ",".join("?" * len(choices))
            conditions.append(f"{column} IN ({marks})" if choices else f"{column} IS NOT NULL")
            values += choices
        rows = self._store.run(
            "SELECT block, hash, place, position, address, data, topic0, topic1, topic2, topic3 "
            "FROM logs JOIN transactions USING (block, place) "
            f"WHERE {' AND '.join(conditions)} ORDER BY logs.block, position",
            *values,
        )
        blocks = {number: self._dated(number) for number in {row[0] for row in rows}}
        return [
            Log(blocks[number], hash_, place, position, address, data, tuple(filter(None, rest)))
            for number, hash_, place, position, address, data, *rest in rows
        ]

    def add_block(self, block: Block) -> None:
        self._store.run("INSERT INTO blocks VALUES (?, ?)", block.number, block.timestamp)

    def set_state(self, number: int, root: bytes) -> None:
        self._store.run("INSERT OR REPLACE INTO states VALUES (?, ?)", number, root)

    def add_transaction(
        self, mined: Mined, logs: Sequence[tuple[bytes, Sequence[int], bytes]]
    ) -> None:
        self._store.run("INSERT INTO transactions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *astuple(mined))
        (earlier,) = self._store.row("SELECT count(*) FROM logs WHERE block = ?", mined.block)
        for position, (address, topics, data) in enumerate(logs, earlier):
            words = [topic.to_bytes(32) for topic in topics] + [None] * (MOST_TOPICS - len(topics))
            row = (mined.block, position, address, data, *words, mined.place)
            self._store.run("INSERT INTO logs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)
