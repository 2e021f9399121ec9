"""Children: their lifecycle, the hosts they run on, and what passes between relatives.

The root of a family keeps the only register and alone talks to hosts. It visits each descendant,
and carries the letters that relatives write to each other. So a child needs no credentials for any
host, and no way to reach its parent.
"""

from typing import Annotated

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.settings import Section, one_of


class LineageSettings(Section):
    max_children: int = Field(
        3, ge=0, le=3, description="Children of one agent, counted until they are cleaned up."
    )
    max_depth: int = Field(2, ge=0, le=5, description="Generations below the root.")
    max_family: int = Field(
        12, ge=1, le=100, description="Agents in the family, the root included; also births a day."
    )
    require_approval: bool = Field(True, description="Whether each birth waits for you.")
    host: Annotated[str, one_of("lineage.host", "local")] = Field(
        "local", description="Where new children run."
    )


LINEAGE = Setting("lineage", LineageSettings, inherited=True)

FEATURE = Feature(
    __name__,
    settings=[LINEAGE],
    commands={
        "Other agents": ["children"],
        "": ["kin"],
    },
    hooks={
        "tools": "tools:TOOLS",
        "component": "component:Family",
        "pages": "pages:PAGES",
        "spend_guard": "permits:FamilyGuard",
        "family_control": "control:DESCENDANTS",
        "family_money": "withdrawals:DESCENDANTS_MONEY",
        "before_network_change": "control:require_no_family",
        "before_report": "family_view:note_profits",
        "after_restore": "registry:doubt_births",
    },
)
