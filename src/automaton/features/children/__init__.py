"""Lets an agent start children: whole agents that live on its money and inside its limits.

The root of a family keeps the only registry, and alone talks to the hosts that children run on. So
a child needs no credentials for any host, and no way to reach its parent. Since the root's process
may be down, a descendant on its machine also runs the root's code there, for its own subtree.

Start at `protocol.py`, which says who sends what to whom. The root's half is `sync.py` and
`coordinator.py`, and the child's is `rpc_server.py`. The owner comes in through `control.py` and
`withdrawals.py`.

A birth goes like this. After a colon is the stage that the step leaves the child in.

1. The model calls `tools.spawn_child`. `Spawner.request_child` checks the limits and, by
   default, ends the call with a question for the owner. After a yes, `agent/approved.py` runs the
   call again. It then stores the gift, and sends the root a `SpawnRequest`.
2. `RootCoordinator.route` checks the family's limits and records the child: `requested`.
3. `Family.poll` runs the `FamilyReconciler`, which has `Lifecycle.advance` take the next steps.
   The `Host` makes a place: `sandbox_created`.
4. The root sends a `Birth` there, and `rpc_server.answer` creates the home: `runtime_ready`.
5. The child signs a `Challenge` with its new key: `wallet_verified`.
6. `Spawner.fund_newborns` pays the gift through the parent's gate, and tells the root: `funded`.
7. `ChildSync.run` delivers any allowance, and the host starts the process: `starting`.
8. A sync finds it answering: `healthy`. The parent gets `ChildNews`, as the call's result.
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
        "panels": "pages:PANELS",
        "child_home": "pages:child_home",
        "spend_guard": "permits:FamilyGuard",
        "insiders": "family_view:family_wallets",
        "family_control": "control:DESCENDANTS",
        "family_money": "withdrawals:DESCENDANTS_MONEY",
        "before_network_change": "control:require_no_family",
        "before_report": "family_view:note_profits",
        "after_restore": "registry:doubt_births",
    },
)
