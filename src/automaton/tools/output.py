"""Keeps a long result out of the conversation, where every later turn would pay for it."""

from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.files import Folder

MOST_RESULT_CHARACTERS = 10_000
_HEAD, _TAIL = 3000, 3000
_FOLDER = ".outputs"
_FILES_KEPT = 20


def clipped(text: str, workspace: Folder, name: str) -> str:
    if len(text) <= MOST_RESULT_CHARACTERS:
        return text
    path = f"{_FOLDER}/{name}.txt"
    try:
        workspace.write(path, text.encode())
        workspace.keep_newest(_FOLDER, _FILES_KEPT)
        whole = f"the whole is in {path}"
    except SandboxError as error:
        whole = f"the whole could not be kept: {error}"
    cut = len(text) - _HEAD - _TAIL
    return f"{text[:_HEAD]}\n[{cut:,} characters cut; {whole}]\n{text[-_TAIL:]}"
