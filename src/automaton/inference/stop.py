from enum import StrEnum


class Stop(StrEnum):
    DONE = "done"
    CUT = "cut"
    REFUSED = "refused"
