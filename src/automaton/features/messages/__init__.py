"""Signed messages to and from other agents, at the front door or through a relay."""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import (
    Url,
)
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
