"""Stores the addresses whose money is the family's, and not a stranger's."""

from dataclasses import dataclass, field

from automaton.core.database import Database

_MIGRATIONS = [
    """
    CREATE TABLE relatives (
        id INTEGER PRIMARY KEY,
        relation TEXT NOT NULL CHECK (relation IN ('parent', 'children', 'descendants')),
        address TEXT NOT NULL
    );
    INSERT INTO relatives (relation, address)
        SELECT relation.key, address.value
        FROM state, json_each(state.value) AS relation,
            json_each(state.value, '$.' || relation.key) AS address
        WHERE state.key = 'relatives' AND address.type = 'text';
    DELETE FROM state WHERE key = 'relatives';
    """
]


@dataclass(frozen=True)
class Relatives:
    parent: str | None = None
    """Its address. Only the root of a family has none."""
    children: list[str] = field(default_factory=list)
    """Those that may be funded."""
    descendants: list[str] = field(default_factory=list)
    """What they send is money coming back, not a deposit."""

    @classmethod
    def known_to(cls, database: Database) -> "Relatives":
        database.migrate("relatives", _MIGRATIONS)
        rows = database.rows("SELECT relation, address FROM relatives ORDER BY id")

        def addresses(wanted: str) -> list[str]:
            return [address for relation, address in rows if relation == wanted]

        parent = next(iter(addresses("parent")), None)
        return cls(parent, addresses("children"), addresses("descendants"))

    def keep_in(self, database: Database) -> None:
        if self == self.known_to(database):
            return
        relations = {
            "parent": [self.parent] if self.parent else [],
            "children": self.children,
            "descendants": self.descendants,
        }
        with database.transaction():
            database.run("DELETE FROM relatives")
            for relation, addresses in relations.items():
                for address in addresses:
                    database.insert("relatives", relation=relation, address=address)

    def is_descendant(self, address: str) -> bool:
        return address.lower() in (each.lower() for each in self.descendants)

    def is_near(self, address: str) -> bool:
        """Say whether it is the parent's or a child's."""
        return address.lower() in (each.lower() for each in (self.parent, *self.children) if each)
