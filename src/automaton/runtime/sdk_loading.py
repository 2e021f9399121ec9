"""Loads only those parts of the providers' SDKs that a request uses.

Each SDK re-exports a class for every message of every service that it covers, over a thousand in
all. Defining the unused ones would take a fifth of the start.
"""

import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

# Generated, and with nothing in their `__init__.py` but `from .module import Name as Name`.
_TYPE_PACKAGES = re.compile(r"(openai|anthropic)\.types(\.\w+)*")
_RE_EXPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def load_sdks_on_demand() -> None:
    """Call it before they are imported, and only in a process that is ours."""
    sys.meta_path.insert(0, _TypePackages())
    # pydantic-ai imports httpx, which brings its own command line along if it can.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


class _TypePackages:
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if _TYPE_PACKAGES.fullmatch(fullname) else None
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _OnDemand(fullname, spec.origin)
        return spec


class _OnDemand(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        homes = {
            name: home
            for home, names in _RE_EXPORT.findall(self.get_data(self.path).decode())
            for name in re.findall(r" as (\w+)", names)
        }

        def load(name: str) -> object:
            if name in homes:
                setattr(module, name, getattr(import_module(homes[name], self.name), name))
            elif find_spec(f".{name}", self.name):
                import_module(f".{name}", self.name)
            else:
                # Whatever else is asked for, such as `*`, gets the package as it is written.
                del module.__getattr__
                SourceFileLoader.exec_module(self, module)
            return getattr(module, name)

        vars(module)["__getattr__"] = load
