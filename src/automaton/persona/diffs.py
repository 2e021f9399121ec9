"""Unified diffs, to be read."""

import difflib
import re

# Matching lines takes cubic time at worst, so a longer file is shown as replaced.
_MOST_MATCHED_LINES = 1000


def unified(path: str, before: bytes | None, after: bytes | None) -> str:
    old_name = "/dev/null" if before is None else f"a/{path}"
    new_name = "/dev/null" if after is None else f"b/{path}"
    heading = f"--- {old_name}\n+++ {new_name}\n"
    if b"\0" in (before or b"") + (after or b""):
        return f"{heading}Binary files differ\n"
    old, new = _lines(before), _lines(after)
    if max(len(old), len(new)) <= _MOST_MATCHED_LINES:
        body = list(difflib.unified_diff(old, new))[2:]
    else:
        span = f"@@ -{int(bool(old))},{len(old)} +{int(bool(new))},{len(new)} @@\n"
        body = [span, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    unended = "\n\\ No newline at end of file\n"
    return heading + "".join(line if line.endswith("\n") else line + unended for line in body)


def _lines(content: bytes | None) -> list[str]:
    return re.findall(r".*\n|.+", (content or b"").decode(errors="replace"))
