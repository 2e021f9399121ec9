"""Exchanges signed messages with other agents, on the shop's port or through a relay.

Start with `intake`, which takes a message in and decides who reads it: the agent, or `auto_reply`
for a stranger's. `outbox` sends. `mail` stores both directions, and `wire` is their signed form.
"""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import Url
from automaton.core.settings import Section


class MessageSettings(Section):
    relay_url: Url | None = Field(
        None, description="A relay to collect messages from, and to send through."
    )


MESSAGES = Setting("messages", MessageSettings, inherited=True)

FEATURE = Feature(
    __name__,
    settings=[MESSAGES],
    commands={"Other agents": ["messages"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "component:Messaging",
        "after_restore": "mail:note_gap",
    },
)
