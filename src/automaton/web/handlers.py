"""What pages and actions share. Each runs on a thread, and its types check its arguments."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Annotated, TypeVar

from pydantic import ConfigDict, Field, validate_call

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.home import Home

Id = Annotated[int, Field(ge=1, le=NEWEST)]
T = TypeVar("T")


def by_name(*handlers: Callable[..., T]) -> dict[str, Callable[..., T]]:
    checked = validate_call(config=ConfigDict(arbitrary_types_allowed=True))
    return {handler.__name__: checked(handler) for handler in handlers}


@contextmanager
def opened(home: Home) -> Iterator[Core]:
    """A connection belongs to one thread, so each request has its own."""
    core = Core(home)
    with closing(core.database):
        yield core
