"""Declares the garden's commands, its page, and its panel on the overview."""

from typing import Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import table
from automaton.core.base import Core
from automaton.web.page import Page, Panel
from tests.example import GARDEN
from tests.example.plants import Watering, Waterings


@command("water", changes=True, audit="watered {plant}", button=["plant"])
def water(
    core: Core,
    plant: Annotated[str, typer.Argument(help="Its name.")],
    flood: Annotated[bool, typer.Option("--flood", help="Give ten times as much.")] = False,
) -> str:
    """Water a plant.

    \b
    Example:
      automaton water rose
    """
    litres = GARDEN.of(core.settings).litres * (10 if flood else 1)
    Waterings(core).add(plant, litres)
    return f"Gave {plant} {litres} litres."


@command("plants")
def plants(core: Core) -> Shown[list[Watering]]:
    """What was watered."""
    waterings = Waterings(core).all()
    rows = [(each.plant, each.litres) for each in waterings]
    return Shown(waterings, table(("Plant", "Litres"), rows, empty="Nothing yet."))


def garden(core: Core, /):
    return {"waterings": Waterings(core).all()}


PAGES = [Page(garden, icon="M12 21V9M12 9l-5-5M12 9l5-5")]
PANELS = [Panel("overview", "garden_panel", garden)]
