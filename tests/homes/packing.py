"""Packs a folder of homes into an archive that can be committed."""

import gc
import sqlite3
import tarfile


def pack(folder, names, archive):
    gc.collect()  # Open databases change as they are closed.
    for database in folder.rglob("state.db"):
        connection = sqlite3.connect(database)
        busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        connection.close()
        assert not busy
    with tarfile.open(archive, "w:gz") as tar:
        for name in names:
            tar.add(folder / name, name, filter=_without_owner)


def _without_owner(entry):
    if entry.isfifo() or entry.name.endswith(("-wal", "-shm")):
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
