"""Keeps one key for each network, never overwrites one, and signs only what it knows."""

import json
import secrets
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address, parse_address
from automaton.core.home import Home, write_atomically
from automaton.core.text import json_object
from automaton.money.contracts import SIGNABLE_FUNCTIONS, ContractCall
from automaton.money.networks import Network
from automaton.money.signing import Authorization, Statement, text_digest

LONGEST_VALIDITY_SECONDS = 600

PASSPHRASE_VARIABLE = "AUTOMATON_PASSPHRASE"
_ADVICE = "Copy the file from `automaton wallet export` there; no new key is made."
_MIGRATIONS = [
    """
    CREATE TABLE wallets (
        network TEXT PRIMARY KEY,
        address TEXT NOT NULL,
        backed_up INTEGER NOT NULL DEFAULT 0
    );
    """
]


@dataclass(frozen=True)
class Fee:
    """Holds a transaction's place in the wallet's queue, and the most that it may burn."""

    nonce: int
    gas: int
    price: int

    @property
    def most_wei(self) -> int:
        return self.gas * self.price


class Signer:
    def __init__(self, key: bytes, network: Network, clock: Clock) -> None:
        from eth_keys.datatypes import PrivateKey

        self._key = PrivateKey(key)
        self.network = network
        self._clock = clock
        self.address = Address(self._key.public_key.to_checksum_address())

    def sign_authorization(self, authorization: Authorization) -> str:
        if authorization.payer != self.address:
            raise AutomatonError("The signer signs only for its own address.")
        if authorization.valid_before > self._clock.now() + LONGEST_VALIDITY_SECONDS:
            raise AutomatonError("The signer signs nothing that stays valid for long.")
        return self._sign(authorization.digest(self.network))

    def sign_statement(self, statement: Statement) -> str:
        return self._sign(text_digest(statement.text))

    def _sign(self, digest: bytes) -> str:
        raw = self._key.sign_msg_hash(digest).to_bytes()
        return "0x" + (raw[:64] + bytes([raw[64] + 27])).hex()

    def sign_submission(
        self, authorization: Authorization, signature: str, fee: Fee
    ) -> tuple[str, str]:
        """Sign a transaction that submits an authorization of its own. Give it raw, and hashed."""
        assert authorization.payer == self.address
        call = {"to": self.network.usdc, "data": authorization.calldata(signature)}
        return self._sign_transaction(call, fee)

    def sign_contract_call(self, call: ContractCall, fee: Fee) -> tuple[str, str]:
        """Sign a call of a function that a feature lists. USDC moves only through the gate."""
        listed = any(call.function in functions for functions in SIGNABLE_FUNCTIONS)
        if (
            not listed
            or call.function.address_on(self.network).lower() == self.network.usdc.lower()
        ):
            raise AutomatonError(f"The signer signs no call of {call.function.name}.")
        return self._sign_transaction(call.on(self.network), fee)

    def _sign_transaction(self, call: Mapping[str, object], fee: Fee) -> tuple[str, str]:
        """Sign a call, which never carries ETH."""
        transaction = {
            **call,
            "chainId": self.network.chain_id,
            "nonce": fee.nonce,
            "gas": fee.gas,
            "gasPrice": fee.price,
        }
        signed = account_library().sign_transaction(transaction, self._key.to_bytes())
        return signed.raw_transaction.to_0x_hex(), signed.hash.to_0x_hex()


@cache
def account_library() -> Any:
    """Import eth_account, and put back the recursion limit that this lifts.

    With it lifted, nested JSON could crash the process.
    """
    limit = sys.getrecursionlimit()
    from eth_account import Account

    sys.setrecursionlimit(limit)
    return Account


class Keyring:
    def __init__(self, core: Core, passphrase: str | None = None) -> None:
        core.database.migrate("wallets", _MIGRATIONS)
        self._core = core
        self._passphrase = passphrase
        self._folder = core.home.keys
        self._unlocked: dict[str, bytes] = {}

    def addresses(self) -> dict[str, Address]:
        """Give the wallet's address on each network. It needs no key."""
        return dict(map(tuple, self._core.database.rows("SELECT network, address FROM wallets")))

    def backed_up(self, network: str) -> bool:
        sql = "SELECT backed_up FROM wallets WHERE network = ?"
        return bool(self._core.database.value(sql, network))

    def mark_backed_up(self, network: str) -> None:
        self._core.database.run("UPDATE wallets SET backed_up = 1 WHERE network = ?", network)

    @property
    def encrypted(self) -> bool:
        return any("crypto" in json_object(f.read_bytes()) for f in self._folder.glob("*.json"))

    @property
    def passphrase_in_use(self) -> str | None:
        return self._passphrase if self.encrypted else None

    def ensure(self, network: str, *, encrypt: bool = False, key: bytes | None = None) -> Address:
        """Give the network's address. If it never had one, store `key` or a new one first."""
        if address := self.addresses().get(network):
            return address
        with self._core.database.transaction():
            # A key that is on disk but not in the database is adopted, not replaced.
            if not self._file(network).exists():
                self._store(network, key or secrets.token_bytes(32), encrypt or self.encrypted)
            address = address_of(self._read(network))
            sql = "INSERT OR IGNORE INTO wallets (network, address) VALUES (?, ?)"
            self._core.database.run(sql, network, address)
            self._core.audit.record("wallet", f"the key for {network} is {address}")
        return address

    def key(self, network: str) -> bytes:
        if network not in self._unlocked:
            address, key = self.ensure(network), self._read(network)
            if address_of(key) != address:
                raise AutomatonError(
                    f"{self._file(network)} is not the key of {address}. Put the right one back."
                )
            self._unlocked[network] = key
        return self._unlocked[network]

    def check(self, network: str) -> None:
        """Raise if the key is missing or locked. It skips the slow libraries where it can."""
        self.ensure(network)
        self.key(network) if self.encrypted else self._read(network)

    @staticmethod
    def networks_in(home: Home) -> list[str]:
        """List the networks that have a key file. Needs no books."""
        return sorted(file.stem for file in home.keys.glob("*.json"))

    def require_key(self, network: str) -> None:
        if not (file := self._file(network)).exists():
            raise AutomatonError(f"The wallet's key is missing: {file}. {_ADVICE}")

    def keystore(self, network: str, passphrase: str) -> str:
        """Encrypt the key in the standard format. It makes no key, and writes nothing."""
        key = self.key(network) if network in self.addresses() else self._read(network)
        return json.dumps(account_library().encrypt(key, passphrase))

    def _store(self, network: str, key: bytes, encrypt: bool) -> None:
        stored: dict[str, Any] = {"address": address_of(key), "private_key": f"0x{key.hex()}"}
        if encrypt:
            # Proves the passphrase, so that a typo cannot lock the new key away for good.
            for known in list(self.addresses())[:1]:
                self.key(known)
            stored = account_library().encrypt(key, self._require_passphrase())
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._file(network), json.dumps(stored), overwrite=False)

    def _read(self, network: str) -> bytes:
        file = self._file(network)
        self.require_key(network)
        stored = json_object(file.read_bytes())
        try:
            if "crypto" in stored:
                return bytes(account_library().decrypt(stored, self._require_passphrase()))
            return int(stored["private_key"], 16).to_bytes(32)
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            if "MAC mismatch" in str(error):
                raise AutomatonError(f"That is not the passphrase of {file}.") from None
            raise AutomatonError(f"The wallet's key is damaged: {file}. {_ADVICE}") from None

    def _require_passphrase(self) -> str:
        if not self._passphrase:
            raise AutomatonError(
                f"The key needs its passphrase. Set {PASSPHRASE_VARIABLE}, or use a terminal."
            )
        return self._passphrase

    def _file(self, network: str) -> Path:
        return self._folder / f"{network}.json"


def address_of(key: bytes) -> Address:
    from eth_keys.datatypes import PrivateKey

    return parse_address(PrivateKey(key).public_key.to_address())
