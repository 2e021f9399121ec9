"""Where text comes from, and what a conversation has been exposed to."""

from enum import IntEnum, StrEnum

OUTSIDE_MARK = "written after reading outside text"


class Origin(StrEnum):
    """Who a text is from. Proven by its channel or a signature, never by what it claims."""

    OWNER = "owner"
    SELF = "self"
    KIN = "kin"  # Its parent or one of its children.
    STRANGER = "stranger"


class Exposure(IntEnum):
    """The worst that a conversation has read."""

    NONE = 0
    OUTSIDE = 1
    SUSPECT = 2  # The screen flagged it.
