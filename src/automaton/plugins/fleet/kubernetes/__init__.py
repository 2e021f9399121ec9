"""Agents as pods. It needs the `kubernetes` extra, and loads only for those who use it."""

from importlib.util import find_spec

from automaton.core.errors import AutomatonError

if find_spec("lightkube") is None:
    raise AutomatonError(
        "Kubernetes needs an extra. Install automaton again with it: "
        "`uv tool install '.[kubernetes]'`."
    )
