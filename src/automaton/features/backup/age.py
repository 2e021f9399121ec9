"""Encrypts and decrypts streams under a passphrase, as https://age-encryption.org/v1 specifies.

So `age --decrypt` opens a backup where automaton is not at hand. age's Python bindings take a
passphrase only for what fits in memory.
"""

import base64
import hashlib
import hmac
import io
import re
import secrets
from itertools import count
from typing import IO, Any, BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from automaton.core.errors import AutomatonError

WORK_FACTOR = 18
"""age's own: 256 MB, for about a second."""
_MOST_WORK_FACTOR = 20
_VERSION = b"age-encryption.org/v1"
_HEADER = re.compile(
    rb"(age-encryption\.org/v1\n-> scrypt ([\w+/]{22}) ([1-9]\d?)\n([\w+/]{43})\n---) (.{43})\n"
)
_CHUNK_BYTES, _TAG_BYTES, _NONCE_BYTES = 64 * 1024, 16, 16


class DamagedError(AutomatonError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is cut short or was altered, so nothing was changed. Use another copy."
        )


class AgeWriter(io.RawIOBase):
    """Encrypts what is written to it. The file is whole only after `finish`."""

    def __init__(self, file: BinaryIO, passphrase: str) -> None:
        file_key, salt, nonce = (secrets.token_bytes(16) for _ in range(3))
        wrapped = _wrapper(passphrase, salt, WORK_FACTOR).encrypt(bytes(12), file_key, None)
        stanza = b"-> scrypt %s %d\n%s" % (_encoded(salt), WORK_FACTOR, _encoded(wrapped))
        header = b"%s\n%s\n---" % (_VERSION, stanza)
        file.write(b"%s %s\n%s" % (header, _mac(file_key, header), nonce))
        self._file = file
        self._cipher = ChaCha20Poly1305(_derived(file_key, nonce, b"payload"))
        self._numbers = count()
        self._pending = bytearray()

    def write(self, data: Any) -> int:
        self._pending += data
        # A full chunk waits, since it may be the last.
        while len(self._pending) > _CHUNK_BYTES:
            self._seal(last=False)
        return len(data)

    def finish(self) -> None:
        self._seal(last=True)

    def _seal(self, *, last: bool) -> None:
        chunk, nonce = bytes(self._pending[:_CHUNK_BYTES]), _nonce(next(self._numbers), last)
        del self._pending[:_CHUNK_BYTES]
        self._file.write(self._cipher.encrypt(nonce, chunk, None))


class AgeReader(io.RawIOBase):
    """Decrypts a file, and gives only authentic bytes. Only its end shows that none is missing."""

    def __init__(self, file: IO[bytes], passphrase: str, name: str) -> None:
        file_key = _file_key(b"".join(file.readline(80) for _ in range(4)), passphrase, name)
        self._file = file
        self._name = name
        self._cipher = ChaCha20Poly1305(_derived(file_key, file.read(_NONCE_BYTES), b"payload"))
        self._numbers = count()
        self._plain = io.BytesIO()
        self._ahead: bytes | None = file.read(_CHUNK_BYTES + _TAG_BYTES)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._plain.readinto(buffer)) and self._ahead is not None:
            sealed, self._ahead = self._ahead, self._file.read(_CHUNK_BYTES + _TAG_BYTES) or None
            nonce = _nonce(next(self._numbers), last=self._ahead is None)
            try:
                self._plain = io.BytesIO(self._cipher.decrypt(nonce, sealed, None))
            except InvalidTag:
                raise DamagedError(self._name) from None
        return size


def _file_key(header: bytes, passphrase: str, name: str) -> bytes:
    if not _VERSION.startswith(header[: len(_VERSION)]):
        raise AutomatonError(f"{name} is not a backup. Give a file that `automaton backup` wrote.")
    found = _HEADER.fullmatch(header)
    if not found or b"_" in header or int(found[3]) > _MOST_WORK_FACTOR:
        raise DamagedError(name)
    wrapper = _wrapper(passphrase, _decoded(found[2]), int(found[3]))
    try:
        file_key = wrapper.decrypt(bytes(12), _decoded(found[4]), None)
    except InvalidTag:
        raise AutomatonError(
            f"That is not the passphrase of {name}, or the file's first lines were altered. "
            "Nothing was changed."
        ) from None
    if not hmac.compare_digest(_mac(file_key, found[1]), found[5]):
        raise DamagedError(name)
    return file_key


def _wrapper(passphrase: str, salt: bytes, work_factor: int) -> ChaCha20Poly1305:
    scrypt = Scrypt(_VERSION + b"/scrypt" + salt, length=32, n=2**work_factor, r=8, p=1)
    return ChaCha20Poly1305(scrypt.derive(passphrase.encode(errors="surrogateescape")))


def _derived(file_key: bytes, salt: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), length=32, salt=salt, info=purpose).derive(file_key)


def _mac(file_key: bytes, header: bytes) -> bytes:
    return _encoded(hmac.digest(_derived(file_key, b"", b"header"), header, hashlib.sha256))


def _nonce(number: int, last: bool) -> bytes:
    return number.to_bytes(11) + bytes([last])


def _encoded(data: bytes) -> bytes:
    return base64.b64encode(data).rstrip(b"=")


def _decoded(text: bytes) -> bytes:
    return base64.b64decode(text + b"==")
