"""Remembers a withdrawal that was signed without books, and enters it once they are back.

The signed authorization is the name of an empty file, which even a full disk has room for. Where
the home is read-only, the file goes to the user's state folder.
"""

import os
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path

from automaton.core.address import parse_address
from automaton.core.base import Core
from automaton.core.home import Home, expanded, sync_folder
from automaton.core.money import Usd
from automaton.ledger import accounts
from automaton.treasury.gate import Treasury
from automaton.treasury.payments import Kind, Payment, Spend
from automaton.wallet.authorization import Authorization
from automaton.wallet.keys import Keyring

PATTERN = "withdrawn.*.*"
# Payer, payee, amount, expiry, nonce and signature. In base64 they fit a name's 255 bytes.
_FIELDS = struct.Struct("!20s20sQQ32s65s")


def leave_note(home: Home, payment: Payment) -> bool:
    """Store the payment wherever that is possible, and say whether it was."""
    signed = payment.authorization
    payer, payee, nonce, signature = (
        bytes.fromhex(text[2:])
        for text in (signed.payer, signed.payee, signed.nonce, payment.signature)
    )
    fields = _FIELDS.pack(payer, payee, signed.amount.micros, signed.valid_before, nonce, signature)
    for folder in _folders(home):
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / f"withdrawn.{payment.network}.{urlsafe_b64encode(fields).decode()}").touch()
            sync_folder(folder)
            return True
    return False


def enter_notes(core: Core, treasury: Treasury) -> None:
    """Store each as an open payment, which the chain then settles or voids like any other."""
    for note in (note for folder in _folders(core.home) for note in folder.glob(PATTERN)):
        _, network, text = note.name.split(".", 2)
        try:
            payer, payee, micros, expiry, nonce, signature = _FIELDS.unpack(urlsafe_b64decode(text))
        except (ValueError, struct.error):
            continue
        sender, recipient = (parse_address(f"0x{party.hex()}") for party in (payer, payee))
        if sender != Keyring(core).addresses().get(network):
            continue
        signed = Authorization(sender, recipient, Usd(micros), 0, expiry, f"0x{nonce.hex()}")
        with core.database.transaction():
            if not treasury.payments.by_nonce(network, signed):
                _enter(core, treasury, network, signed, f"0x{signature.hex()}")
        with suppress(OSError):
            note.unlink()


def _enter(
    core: Core, treasury: Treasury, network: str, signed: Authorization, signature: str
) -> None:
    memo = f"Withdrawal to {signed.payee}, made without the books"
    account = accounts.on(network, accounts.WITHDRAWALS)
    hold = treasury.funds.holds.place(
        signed.amount, debit=account, credit=accounts.wallet(network), memo=memo
    )
    spend = Spend(Kind.WITHDRAWAL, account, signed.amount, memo, signed.payee)
    payment = treasury.payments.add(network, spend, signed, signature, hold=hold.id)
    core.audit.record("signature", f"{memo}: {signed.amount} on {network}, {payment.receipt}")


def _folders(home: Home) -> tuple[Path, Path]:
    state = expanded(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    return home.private, state / "automaton"
