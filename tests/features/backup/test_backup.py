"""The backup file, and what a restore may and may not replace."""

import io
import os
import sqlite3
import tarfile
import threading
import tracemalloc
from contextlib import closing

import pyrage
import pytest

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.core.process import AgentProcess
from automaton.core.usd import Usd
from automaton.features.backup import age
from automaton.money.gate import Gate
from tests.support.backups import PASSPHRASE, contents
from tests.support.owner import Owner

CHUNK = 64 * 1024


def sealed(plain):
    written = io.BytesIO()
    sealing = age.AgeWriter(written, PASSPHRASE)
    sealing.write(plain)
    sealing.finish()
    return written.getvalue()


def archive(*members, manifest=b'{"format": 1, "taken_at": 0}'):
    """Each member is a name with its bytes, or with the text of a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in (("backup.json", manifest), *members):
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return sealed(packed.getvalue())


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def child_of(parent, name, closing):
    home = parent.home / "private" / "family" / name
    return closing(Owner(home, parent.provider, parent.clock))


def test_an_agent_comes_back_whole_and_paused(ada, heir, file):
    ada.use("remember_fact", category="tides", key="high", value="At noon.")
    ada.use("update_soul", section="Strategy", content="Sell tide tables.")
    ada.do("secrets", "add", "TOKEN", "--hosts", "example.com", stdin="hunter2hunter2")
    (ada.workspace / "empty").mkdir()
    (ada.workspace / "run.sh").write_text("echo tides")
    (ada.workspace / "run.sh").chmod(0o4755)
    (ada.workspace / os.fsdecode(b"caf\xe9")).write_text("not UTF-8")
    before = ada.status
    ada.do("backup", file)
    assert b"tides" not in file.read_bytes()
    assert file.stat().st_mode & 0o777 == 0o600

    assert "Ada is paused" in heir.do("restore", file)
    assert heir.status == before | {"control": "paused", "doing": "paused"}
    for part in ("workspace", "self", "private/keys"):
        assert contents(heir.home / part) == contents(ada.home / part)
    assert "Sell tide tables." in heir.do("soul")
    assert heir.json("secrets", "list") == ada.json("secrets", "list") != []
    assert "At noon." in heir.do("memory", "search", "tides")
    modes = [(heir.home / p).stat().st_mode & 0o7777 for p in ("private", "workspace/run.sh")]
    assert modes == [0o700, 0o755]
    assert listing(heir.home) == listing(ada.home)
    heir.do("audit", "--verify")
    heir.do("resume")
    assert heir.use("read_file", path="run.sh") == "echo tides"


@pytest.mark.parametrize("size", [0, 1, CHUNK, CHUNK + 1, 2 * CHUNK])
def test_rusts_age_reads_what_is_written(file, size):
    plain = os.urandom(size)
    assert pyrage.passphrase.decrypt(sealed(plain), PASSPHRASE) == plain
    assert age.AgeReader(io.BytesIO(sealed(plain)), PASSPHRASE, "it").readall() == plain


def test_age_and_tar_open_a_backup_without_automaton(owner, file):
    owner.init().do("backup", file)
    plain = pyrage.passphrase.decrypt(file.read_bytes(), PASSPHRASE)
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        key = tar.extractfile("private/keys/none.json").read()
    assert key == (owner.home / "private/keys/none.json").read_bytes()


def test_a_wrong_passphrase_or_a_damaged_file_changes_nothing(owner, heir, file, monkeypatch):
    (owner.init().workspace / "noise").write_bytes(os.urandom(3 * CHUNK))
    owner.do("backup", file)
    whole = file.read_bytes()
    payload = whole.index(b"\n", whole.index(b"\n---") + 1) + 1 + 16

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    cuts = (0, 10, 60, payload, payload + CHUNK + 16, len(whole) - 1)
    flips = (payload - 20, payload - 3, len(whole) // 2, len(whole) - 1)
    cases = [
        *((whole[:cut], "cut short") for cut in cuts),
        *((flipped(at), "altered") for at in flips),
        (whole + b"more", "altered"),
        (whole.replace(b" 4\n", b" 40\n", 1), "altered"),
        (b'{"crypto": {}}', "not a backup"),
        (sealed(b"a letter"), "does not hold a home"),
        (archive(), "holds no agent"),
        (archive(manifest=b'{"format": 2}'), "newer release"),
        (archive(("../escaped", b"x")), "does not hold a home"),
        (archive(("out", ".."), ("out/escaped", b"x")), "does not hold a home"),
    ]
    before = contents(owner.home / "workspace"), owner.json("audit")
    for content, told in [*cases, (whole, "not the passphrase")]:
        file.write_bytes(content)
        if content is whole:
            monkeypatch.setenv("AUTOMATON_PASSPHRASE", "wrong")
        for ran in (heir.attempt("restore", file), owner.attempt("restore", file, "--replace")):
            assert (ran.status, told in ran.err) == (1, True), (told, ran.err)
        assert not heir.home.parent.exists()
    assert (contents(owner.home / "workspace"), owner.json("audit")) == before
    assert listing(owner.home) == ["automaton.toml", "private", "self", "workspace"]


def test_with_no_passphrase_one_is_made_and_a_restore_asks_for_it(owner, heir, file, monkeypatch):
    monkeypatch.delenv("AUTOMATON_PASSPHRASE")
    made = owner.init().do("backup", file).split()[-1]
    assert "Set AUTOMATON_PASSPHRASE" in heir.attempt("restore", file).err
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", made)
    heir.do("restore", file)


def test_a_backup_is_the_wallets_backup_unless_the_key_is_missing(owner, file):
    key = owner.init("--network", "base").home / "private/keys/base.json"
    kept = key.rename(file.with_name("on-another-disk"))
    assert "key is missing" in owner.attempt("backup", file).err
    assert (owner.status["needs_backup"], file.exists()) == (True, False)
    key.symlink_to(kept)
    owner.do("backup", file)
    assert not owner.status["needs_backup"]
    plain = pyrage.passphrase.decrypt(file.read_bytes(), PASSPHRASE)
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        assert tar.extractfile("private/keys/base.json").read() == kept.read_bytes()


def test_a_backup_overwrites_nothing_and_stays_outside_the_home(owner, file):
    owner.init().do("backup", file)
    assert "never overwritten" in owner.attempt("backup", file).err
    assert "belongs outside" in owner.attempt("backup", owner.workspace / "b.age").err
    assert "no folder" in owner.attempt("backup", file.parent / "none" / "b.age").err


def test_the_agents_links_and_pipes_are_never_followed(owner, heir, file, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "diary").write_text("The owner's diary.")
    (owner.init().workspace / "folder").symlink_to(outside)
    (owner.workspace / "file").symlink_to(outside / "diary")
    os.mkfifo(owner.workspace / "pipe")
    owner.workspace.joinpath(*"d" * 120).mkdir(parents=True)
    [remark] = owner.json("backup", file)["remarks"]
    assert "path is too long" in remark
    plain = pyrage.passphrase.decrypt(file.read_bytes(), PASSPHRASE)
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        assert not any(b"diary." in tar.extractfile(m).read() for m in tar if m.isfile())
    heir.do("restore", file)
    assert (heir.workspace / "folder").readlink() == outside
    assert listing(heir.workspace) == ["d", "file", "folder"]
    assert listing(outside) == ["diary"]


def test_a_large_file_passes_through_in_little_memory(owner, heir, file):
    with (owner.init().workspace / "large").open("wb") as large:
        large.write(os.urandom(8 * 2**20))
    owner.do("backup", file.with_name("small.age"), "--without-workspace")
    assert file.with_name("small.age").stat().st_size < 2**20
    heir.do("restore", file.with_name("small.age"))
    tracemalloc.start()
    owner.do("backup", file)
    heir.do("restore", file, "--replace")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 2**20
    assert contents(heir.workspace) == contents(owner.workspace)


def test_books_that_are_being_written_are_copied_whole(owner, heir, file):
    owner.init()
    writing, done = threading.Event(), threading.Event()

    def write():
        core = Core(Home.at(owner.home))
        while not done.is_set():
            with core.database.transaction():
                for _ in range(2):
                    Gate(core).grant(Usd.parse("1"))
            writing.set()
            done.wait(0.002)  # Or the books grow faster than they can be checked.

    writer = threading.Thread(target=write)
    writer.start()
    try:
        assert writing.wait(30)
        owner.do("backup", file)
    finally:
        done.set()
        writer.join()
    heir.do("restore", file)
    heir.do("audit", "--verify")
    assert heir.balance >= 7
    assert heir.balance % 2 == 1


def test_newer_books_are_set_aside_only_when_asked(owner, file):
    owner.init().do("backup", file)
    owner.do("fund", "3")
    assert "may be newer" in owner.attempt("restore", file, "--yes").err
    assert owner.balance == 8
    with AgentProcess(Home.at(owner.home)).claim():
        assert "is running" in owner.attempt("restore", file, "--replace").err
    aside = Home.at().root / owner.json("restore", file, "--replace")["replaced"]
    assert (owner.balance, owner.status["control"]) == (8, "paused")
    with closing(Owner(aside, owner.provider, owner.clock)) as earlier:
        assert (earlier.balance, earlier.status["control"]) == (8, "stopped")


def test_damaged_books_are_not_backed_up_but_can_be_replaced(owner, file):
    owner.init().do("backup", file)
    database = owner.home / "private/state.db"
    with closing(sqlite3.connect(database)) as books:
        books.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        [(page,)] = books.execute("SELECT rootpage FROM sqlite_master WHERE name = 'entries'")
    with database.open("r+b") as damaged:
        damaged.seek((page - 1) * 4096)
        damaged.write(b"\xff" * 4096)
    assert "damaged" in owner.attempt("backup", file.with_name("second.age")).err
    assert not list(file.parent.glob("*second*"))
    owner.do("restore", file, "--replace")
    assert owner.balance == 5


def test_another_key_is_never_overwritten(owner, heir, file, closing):
    owner.init().do("backup", file)
    keys = contents(heir.init().home / "private/keys")
    assert "a key is never overwritten" in heir.attempt("restore", file, "--replace").err
    assert contents(heir.home / "private/keys") == keys
    born_later = child_of(owner, "1", closing).init().status["address"]
    assert born_later.lower() in owner.attempt("restore", file, "--replace").err


@pytest.mark.parametrize("order", [("stop",), ("retire", "--yes")])
def test_a_stop_or_retirement_outlasts_a_restore(owner, heir, file, order):
    owner.init().do("backup", file)
    owner.do(*order)
    control = owner.status["control"]
    owner.do("backup", file.with_name("later.age"))
    owner.do("restore", file, "--replace")
    heir.do("restore", file.with_name("later.age"))
    assert owner.status["control"] == heir.status["control"] == control != "paused"


def test_all_books_of_a_family_are_as_of_one_moment(owner, heir, file, closing, monkeypatch):
    child = child_of(owner.init(), "1", closing).init(budget="2")
    write = age.AgeWriter.write

    def fund_meanwhile(sealing, data):
        # The root's large file goes by before the child's database is copied.
        if len(data) > 1000 and child.balance == 2:
            child.do("fund", "1")
        return write(sealing, data)

    (owner.home / "self" / "noise").write_bytes(os.urandom(4 * CHUNK))
    monkeypatch.setattr(age.AgeWriter, "write", fund_meanwhile)
    owner.do("backup", file)
    heir.do("restore", file)
    assert (child.balance, child_of(heir, "1", closing).balance) == (3, 2)


def test_descendants_come_back_the_same_way(owner, heir, file, closing):
    child = child_of(owner.init(), "1", closing).init(budget="2")
    child_of(child, "2", closing).init(budget="1")
    # Held open, as by a running child, so that the grant is only in the write-ahead log.
    running = Core(Home.at(child.home), owner.clock)
    Gate(running).grant(Usd.parse("1"))
    assert owner.json("backup", file)["children"] == 2
    assert [each["control"] for each in heir.json("restore", file)["agents"]] == ["paused"] * 3
    restored = child_of(heir, "1", closing)
    assert (restored.balance, child_of(restored, "2", closing).balance) == (3, 1)
    assert (heir.home / "private").stat().st_mode & 0o777 == 0o700
    assert restored.status["address"] == child.status["address"]
    with running.process.claim():
        assert "is running" in owner.attempt("restore", file, "--replace").err
