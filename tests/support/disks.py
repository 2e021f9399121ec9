"""Runs commands on a real small or read-only disk, in a mount namespace of their own."""

import shlex
import subprocess

import pytest

from tests.support.owner import COMMAND

_UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]
SMALL = 'cp -a "$H" "$H.was"; mount -t tmpfs -o size=24m,mode=700 disk "$H"; cp -a "$H.was/." "$H"'
FULL = f'{SMALL}; cat /dev/zero > "$H/workspace/filler" 2>/dev/null || true'
READ_ONLY = 'mount --bind "$H" "$H"; mount -o remount,bind,ro "$H"'
# A small disk vanishes with its namespace.
_KEEP = 'cp -a "$H" "$H.now"; umount "$H"; rm -r "$H"; mv "$H.now" "$H"'


def on_disk(owner, disk, script):
    """In `script`, `automaton` is the command and `$H` its home. Returns the finished process."""
    if subprocess.run(["sh", "-c", f"{shlex.join(_UNSHARE)} true"], check=False).returncode:
        pytest.skip("this system gives a user no mount namespace")
    owner.use_real_time()
    lines = (
        f"set -e; H={shlex.quote(str(owner.home))}",
        f'automaton() {{ {shlex.join(COMMAND)} "$@" --home "$H"; }}',
        disk,
        script,
        "" if disk == READ_ONLY else _KEEP,
    )
    words = [*_UNSHARE, "sh", "-c", "\n".join(lines)]
    ran = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran
