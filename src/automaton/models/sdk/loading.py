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

# Generated, and with nothing in their `__init__.py` but re-exports.
_INDEXES = re.compile(r"(openai\.types|anthropic\.(types|resources))(\.\w+)*")
# Imported only if they can be: httpx's own command line, and a transport that we never choose.
_OPTIONAL = ("httpx._main", "anthropic._vendor.httpx_aiohttp")
_RE_EXPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def load_sdks_on_demand() -> None:
    """Install the import hook. Call it before the SDKs load, and only in our own process."""
    sys.meta_path.insert(0, _IndexFinder())
    for name in _OPTIONAL:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


class _IndexFinder:
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if _INDEXES.fullmatch(fullname) else None
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _OnDemand(fullname, spec.origin)
        return spec


class _OnDemand(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        homes = {
            name: home
            for home, names in _RE_EXPORT.findall(self.get_data(self.path).decode())
            for name, alias in re.findall(r"(\w+)(?: as (\w+))?", names)
            if alias in ("", name)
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
