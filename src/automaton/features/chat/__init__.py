"""Lets the owner talk, hand over files, approve and stop from Telegram or Matrix.

`telegram` and `matrix` each speak one app's API behind the interface in `channel`. `connections`
keeps their tokens and who is paired. A `session` listens to one: `intake` stores what the owner
sent and passes messages on, `slash` obeys the commands, within the limits of `approving`, and
`delivery` sends back replies and notices, which `formatting` has made fit.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Watch and talk": ["connect", "disconnect"]},
    hooks={
        "component": "component:Chats",
        "checks": "checks:checks",
        "secrets": "connections:tokens",
        "after_restore": "connections:disconnect_all",
        "after_init": "commands:offer_chat",
        "retention": "store:RULES",
    },
)
