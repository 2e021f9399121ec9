"""Replaces a long result or argument by one line that names a file holding the whole."""

import json
from contextlib import suppress

from automaton.core.text import json_object
from automaton.mind.journal import Call, Turn
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.files import Folder
from automaton.tools.output import output_path, stub

_LONGEST_RESULT_KEPT = 100
LONGEST_ARGUMENT_KEPT = 1000


def result_stub(turn: Turn, position: int) -> str:
    call = turn.calls[position]
    if _stays(call):
        return call.result or ""
    what = "flagged text" if call.flagged else "failed; the output" if call.failed else "the output"
    return stub(what, result_path(turn, position))


def arguments_stub(turn: Turn, position: int) -> str:
    """Shorten the long texts among a call's arguments, unless they are words to the owner."""
    call = turn.calls[position]
    if len(call.arguments) <= LONGEST_ARGUMENT_KEPT or call.told_to_owner:
        return call.arguments

    def shortened(value: object) -> object:
        if isinstance(value, dict):
            return {name: shortened(each) for name, each in value.items()}
        long = len(str(value)) > LONGEST_ARGUMENT_KEPT
        return stub("this argument", _arguments_path(turn, position)) if long else value

    return json.dumps(shortened(json_object(call.arguments)), ensure_ascii=False)


def news_stub(turn: Turn) -> str:
    return stub("flagged news", _news_path(turn))


def keep_whole(workspace: Folder, turn: Turn, news: str) -> None:
    """Write the files that the turn's stubs name. `news` is empty unless it gets a stub too."""
    files = {_news_path(turn): news}
    for position, call in enumerate(turn.calls):
        # A result that was too long to show has its file already, with more than was shown.
        if not _stays(call) and result_path(turn, position) not in (call.result or ""):
            files[result_path(turn, position)] = call.result or ""
        if arguments_stub(turn, position) != call.arguments:
            files[_arguments_path(turn, position)] = call.arguments
    # A workspace that the agent has broken must not keep it from thinking. `logs` has the whole.
    with suppress(SandboxError):
        for path, text in files.items():
            if text:
                workspace.write(path, text.encode())


def result_path(turn: Turn, position: int) -> str:
    return output_path(f"{turn.id}-{position + 1}")


def _stays(call: Call) -> bool:
    return len(call.result or "") <= _LONGEST_RESULT_KEPT and not call.flagged


def _arguments_path(turn: Turn, position: int) -> str:
    return output_path(f"{turn.id}-{position + 1}-arguments")


def _news_path(turn: Turn) -> str:
    return output_path(f"{turn.id}-news")
