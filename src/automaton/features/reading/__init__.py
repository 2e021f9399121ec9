"""Reads web pages, documents and pictures for the model, with parsers that run in the sandbox.

`reader` serves `read_file`, and `tools` has `web_fetch`, which gets its bytes from `download`. Both
hand them to `parsing`, which runs the separate program `worker` and checks what that answers.
That program loads one of the `parsers`.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    hooks={"tools": "tools:TOOLS", "file_reader": "reader:READER", "component": "recent:Recent"},
)
