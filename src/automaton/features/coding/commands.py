"""Declares `packages list` and `packages remove`."""

from dataclasses import dataclass
from typing import Annotated

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import table
from automaton.core.base import Core
from automaton.core.errors import AutomatonError

GROUP = Group("packages", "The Python packages that the agent has installed.")
_WAIT_SECONDS = 20


@dataclass(frozen=True)
class PackageView:
    name: str
    version: str
    requirement: str | None
    """What the agent asked for. None if the package only came with another."""


@command("packages list")
def list_packages(core: Core) -> Shown[list[PackageView]]:
    """The agent's Python packages, and which of them it asked for.

    \b
    Example:
      automaton packages list
    """
    from automaton.features.coding.building import name_of
    from automaton.features.coding.store import own_packages

    packages = own_packages(core)
    asked = {name_of(each): each for each in packages.requirements}
    pins = (pin.split("==") for pin in packages.pins)
    views = [PackageView(name, version, asked.get(name)) for name, version in pins]
    rows = [(each.name, each.version, each.requirement or "") for each in views]
    empty = "The agent has installed no Python package."
    return Shown(views, table(("Package", "Version", "Asked for as"), rows, empty=empty))


@command("packages remove", changes=True)
def remove(
    core: Core,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every package, unused environments and the cache.")
    ] = False,
) -> str:
    """Drop packages that the agent asked for, with what only they needed.

    \b
    Example:
      automaton packages remove pandas
    """
    import asyncio

    from automaton.features.coding.environments import Environments
    from automaton.sandbox.shell import Shell

    if bool(names) == everything:
        raise typer.BadParameter("Name the packages, or give --all.")
    removal = Environments(core, Shell(core)).remove(names or None)
    try:
        asyncio.run(asyncio.wait_for(removal, _WAIT_SECONDS))
    except TimeoutError:
        raise AutomatonError(
            "A package is being installed. Try again, or end that with `automaton cancel`."
        ) from None
    what = ", ".join(names) if names else "every Python package"
    core.audit.record("owner", f"removed {what}")
    return f"Removed {what}."
