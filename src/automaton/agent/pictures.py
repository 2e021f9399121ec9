"""Keeps the pictures that a model is shown.

A conversation holds only a picture's name and size. Its bytes are a file in `records/`, which the
agent can read again but not change, so what is sent is always what a reader made.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import ceil
from typing import Literal

from automaton.core.home import Home, atomic_file

PICTURES_FOLDER = "pictures"
MOST_PICTURES_AT_ONCE = 4
"""In one tool result, or one message of the owner's."""
# More than a conversation holds.
_FILES_KEPT, _BYTES_KEPT = 300, 100 * 2**20
# Anthropic counts a token for each such square. OpenAI's count is about the same.
_PIXELS_PER_TOKEN = 28


@dataclass(frozen=True)
class Picture:
    name: str
    width: int
    height: int

    @classmethod
    def keep(
        cls,
        home: Home,
        content: bytes,
        form: Literal["jpeg", "png"],
        width: int,
        height: int,
        *,
        for_stranger: bool = False,
    ) -> "Picture":
        """Store a picture that a reader has encoded anew, and remove the oldest ones.

        Those for strangers have a folder of their own, so that they push out none of the owner's.
        """
        from automaton.sandbox.files import Folder  # Too slow to load for `status`.

        name = f"{hashlib.sha256(content).hexdigest()[:12]}.{form}"
        picture = cls(f"strangers/{name}" if for_stranger else name, width, height)
        folder = picture.path.rpartition("/")[0]
        (home.records / folder).mkdir(parents=True, exist_ok=True)
        with atomic_file(home.records / picture.path) as file:
            file.write(content)
        Folder(home.records).keep_newest(folder, _FILES_KEPT, _BYTES_KEPT)
        return picture

    @property
    def path(self) -> str:
        """Give its place in `records/`."""
        return f"{PICTURES_FOLDER}/{self.name}"

    @property
    def media_type(self) -> str:
        return f"image/{self.name.rpartition('.')[2]}"

    @property
    def tokens(self) -> int:
        return ceil(self.width / _PIXELS_PER_TOKEN) * ceil(self.height / _PIXELS_PER_TOKEN)


def to_column(pictures: Sequence[Picture]) -> str | None:
    return json.dumps([asdict(each) for each in pictures]) if pictures else None


def from_column(stored: str | None) -> tuple[Picture, ...]:
    return tuple(Picture(**each) for each in json.loads(stored or "[]"))
