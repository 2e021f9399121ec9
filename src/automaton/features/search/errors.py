"""Defines the failure of a search that only the owner can mend."""

from automaton.core.errors import AutomatonError

INSTEAD = "web_fetch still reads any page whose address you know."
NOTICE_OPENING = "Web search fails."


class SearchSetupError(AutomatonError):
    """Keeps our own words apart, since only they go into a notice or a finding of `doctor`."""

    def __init__(self, cause: str, mend: str, detail: str = "") -> None:
        told = f"Your owner has been told how to mend it. {INSTEAD}"
        super().__init__(" ".join(filter(None, (cause, detail, told))))
        self.cause = cause
        self.mend = mend
