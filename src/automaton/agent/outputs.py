"""Keeps long text in files and out of the conversation, where every later turn would pay for it.

A result that is too long is clipped at once. An old one becomes a stub: one line that names the
file holding the whole.
"""

import json
import re
from contextlib import suppress

from automaton.agent.journal import Call, Turn
from automaton.core.text import json_object, storable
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


LONGEST_RESULT_KEPT = 300
LONGEST_ARGUMENT_KEPT = 1000


def result_stub(turn: Turn, position: int) -> str:
    call = turn.calls[position]
    pictures = "".join(f"\n[the picture was moved to {RECORDS}/{p.path}]" for p in call.pictures)
    if _stays(call):
        return (call.result or "") + pictures
    what = "flagged text" if call.flagged else "failed; the output" if call.failed else "the output"
    return stub(what, result_path(turn, position)) + pictures


def arguments_stub(turn: Turn, position: int) -> str:
    return _split_arguments(turn, position)[0]


def news_stub(turn: Turn) -> str:
    return stub("flagged news", _news_path(turn))


def keep_whole(workspace: Folder, turn: Turn, news: str) -> None:
    """Write the files that the turn's stubs name. `news` is empty unless it gets a stub too."""
    files = {_news_path(turn): news}
    for position, call in enumerate(turn.calls):
        # A result that was too long to show has its file already, with more than was shown.
        if not _stays(call) and result_path(turn, position) not in (call.result or ""):
            files[result_path(turn, position)] = call.result or ""
        files |= _split_arguments(turn, position)[1]
    _write(workspace, files)


def keep_arguments(workspace: Folder, turn: Turn, position: int) -> list[str]:
    """Write each long argument of a call to a file of its own. Returns their paths."""
    _write(workspace, files := _split_arguments(turn, position)[1])
    return list(files)


def result_path(turn: Turn, position: int) -> str:
    return output_path(f"{turn.id}-{position + 1}")


def _split_arguments(turn: Turn, position: int) -> tuple[str, dict[str, str]]:
    """Give the arguments with stubs for their long texts, and those texts by the stubs' paths."""
    call, files = turn.calls[position], dict[str, str]()
    if len(call.arguments) <= LONGEST_ARGUMENT_KEPT or call.told_to_owner:
        return call.arguments, files

    def shortened(value: object) -> object:
        if isinstance(value, dict):
            return {name: shortened(each) for name, each in value.items()}
        if len(str(value)) <= LONGEST_ARGUMENT_KEPT:
            return value
        path = output_path(f"{turn.id}-{position + 1}-argument-{len(files) + 1}")
        files[path] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return stub("this argument", path)

    return json.dumps(shortened(json_object(call.arguments)), ensure_ascii=False), files


def _write(workspace: Folder, files: dict[str, str]) -> None:
    # A workspace that the agent has broken must not keep it from thinking. `logs` has the whole.
    with suppress(SandboxError):
        for path, text in files.items():
            if text:
                workspace.write(path, storable(text).encode())


def _stays(call: Call) -> bool:
    return len(call.result or "") <= LONGEST_RESULT_KEPT and not call.flagged


def _news_path(turn: Turn) -> str:
    return output_path(f"{turn.id}-news")
