"""What has been mined: blocks of at most one transaction each, and their logs."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from eth_hash.auto import keccak

from automaton.practice.store import Store

MOST_TOPICS = 4


@dataclass(frozen=True)
class Block:
    number: int
    timestamp: int


@dataclass(frozen=True)
class Mined:
    """A transaction and its outcome."""

    block: int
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
    position: int
    address: bytes
    data: bytes
    topics: tuple[bytes, ...]


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._identity = store.secret("chain identity")

    def is_empty(self) -> bool:
        return self.block(0) is None

    def last_block(self) -> Block:
        return Block(*self._store.row("SELECT * FROM blocks ORDER BY number DESC LIMIT 1"))

    def block(self, number: int) -> Block | None:
        row = self._store.row("SELECT * FROM blocks WHERE number = ?", number)
        return Block(*row) if row else None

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

    def transaction_in(self, number: int) -> Mined | None:
        row = self._store.row("SELECT * FROM transactions WHERE block = ?", number)
        return Mined(*row) if row else None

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
            "SELECT number, timestamp, hash, position, address, data, "
            "topic0, topic1, topic2, topic3 FROM logs "
            "JOIN blocks ON number = logs.block JOIN transactions USING (block) "
            f"WHERE {' AND '.join(conditions)} ORDER BY logs.block, position",
            *values,
        )
        return [
            Log(Block(number, timestamp), hash_, position, address, data, tuple(filter(None, rest)))
            for number, timestamp, hash_, position, address, data, *rest in rows
        ]

    def add_block(self, block: Block, state_root: bytes | None = None) -> None:
        self._store.run("INSERT INTO blocks VALUES (?, ?)", block.number, block.timestamp)
        if state_root:
            self._store.run("INSERT INTO states VALUES (?, ?)", block.number, state_root)

    def add_transaction(
        self, mined: Mined, logs: Sequence[tuple[bytes, Sequence[int], bytes]]
    ) -> None:
        self._store.run("INSERT INTO transactions VALUES (?, ?, ?, ?, ?, ?, ?)", *astuple(mined))
        for position, (address, topics, data) in enumerate(logs):
            words = [topic.to_bytes(32) for topic in topics] + [None] * (MOST_TOPICS - len(topics))
            row = (mined.block, position, address, data, *words)
            self._store.run("INSERT INTO logs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)
