"""Extensions as a source of the catalogue: those handed in, then those installed."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from importlib.metadata import entry_points
from types import ModuleType

from automaton.core.text import excerpt
from automaton.inference.metered import Inference
from automaton.tools.extensions.definition import ExtensionTool
from automaton.tools.extensions.running import runnable
from automaton.tools.source import Offer, ToolSource

GROUP = "automaton.tools"
HOST_NAMESPACE = "__main__"


class Extensions(ToolSource):
    kind = "extensions"

    def __init__(self, inference: Inference, given: Sequence[ExtensionTool] = ()) -> None:
        self._inference = inference
        self._offers: dict[str, Offer] = {}
        self._problems: list[str] = []
        self._add(HOST_NAMESPACE, given)
        loaded = {HOST_NAMESPACE}
        for point in sorted(entry_points(group=GROUP), key=lambda each: (each.name, each.value)):
            try:
                if point.name in loaded:
                    raise ValueError("another has that name, and they would share a store")
                self._add(point.name, _tools_in(point.load()))
                loaded.add(point.name)
            except (Exception, SystemExit) as error:
                cause = excerpt(f"{type(error).__name__}: {error}", 300)
                self._problems.append(f"The extension {point.name} ({point.value}): {cause}")

    def offers(self) -> dict[str, Offer]:
        return self._offers

    def problems(self) -> list[str]:
        return list(self._problems)

    def _add(self, namespace: str, tools: Iterable[ExtensionTool]) -> None:
        for each in tools:
            label = f"the tool {each.name} of the extension {namespace}"
            offer = Offer(label, cache(partial(runnable, each, namespace, self._inference)))
            if (first := self._offers.setdefault(each.name, offer)) is not offer:
                self._problems.append(f"{label} cannot be used: {first.label} has that name.")


def _tools_in(loaded: object) -> list[ExtensionTool]:
    members: Iterable[object] = loaded if isinstance(loaded, list | tuple) else [loaded]
    if isinstance(loaded, ModuleType):
        members = vars(loaded).values()
    if found := [each for each in members if isinstance(each, ExtensionTool)]:
        return found
    raise TypeError("it is not a tool, a list of tools or a module that defines some")
