"""Keeps long text in files and out of the conversation, where every later turn would pay for it."""

import re
from contextlib import suppress

from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.files import Folder

RECORDS = "../records"
CONVERSATION_FILE = "conversation.md"
FILES_FOLDER = "files"

MOST_RESULT_CHARACTERS = 10_000
STUB = re.compile(r"\[[a-z ;]+ was moved to \.outputs/[\w-]+\.txt\]")
_HEAD, _TAIL = 3000, 3000
OUTPUTS_FOLDER = ".outputs"
# More than the stubs of a conversation name.
_FILES_KEPT = 1000
_BYTES_KEPT = 320 * 2**20


def output_path(name: str) -> str:
    return f"{OUTPUTS_FOLDER}/{name}.txt"


def stub(what: str, path: str) -> str:
    return f"[{what} was moved to {path}]"


def clipped(text: str, workspace: Folder, name: str) -> str:
    if len(text) <= MOST_RESULT_CHARACTERS:
        return text
    path = output_path(name)
    try:
        workspace.write(path, text.encode())
        whole = f"the whole is in {path}"
    except SandboxError as error:
        whole = f"the whole could not be kept: {error}"
    remove_oldest(workspace)
    cut = len(text) - _HEAD - _TAIL
    return f"{text[:_HEAD]}\n[{cut:,} characters cut; {whole}]\n{text[-_TAIL:]}"


def remove_oldest(workspace: Folder) -> None:
    with suppress(SandboxError):  # There is no such folder.
        workspace.keep_newest(OUTPUTS_FOLDER, _FILES_KEPT, _BYTES_KEPT)
