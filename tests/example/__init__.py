"""A garden: a small feature from outside the package, which uses every seam of the kernel.

The agent waters plants with a tool, and the owner with a command or its button on the dashboard.
"""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.settings import Section


class GardenSettings(Section):
    litres: int = Field(2, ge=1, description="What a plant gets at each watering.")
    closed: bool = Field(False, description="While the garden is closed, nothing is paid.")


GARDEN = Setting("garden", GardenSettings, inherited=True)

FEATURE = Feature(
    __name__,
    settings=[GARDEN],
    commands={"Gardening": ["water", "plants"]},
    hooks={
        "tools": "component:TOOLS",
        "component": "component:Gardener",
        "pages": "commands:PAGES",
        "panels": "commands:PANELS",
        "retention": "plants:RETENTION",
        "checks": "plants:checks",
        "on_create": "plants:sow",
        "after_restore": "plants:note_restore",
        "withdrawal_remarks": "plants:left_behind",
        "spend_guard": "money:ClosedGarden",
    },
    choices={
        "models.payment": {"harvest": "money:HARVEST"},
        "reseller": {"harvest": "money:Greenhouse"},
    },
)
