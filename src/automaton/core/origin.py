from enum import StrEnum


class Origin(StrEnum):
    """Who a text is from. Proven by its channel or a signature, never by what it claims."""

    OWNER = "owner"
    SELF = "self"
    STRANGER = "stranger"
