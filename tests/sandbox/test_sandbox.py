"""What a command can do, what it cannot reach, and its limits: the same on every back end."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from functools import cache, partial

import psutil
import pytest

from automaton.agent.background import LEFT_RUNNING
from automaton.sandbox.confinement import SEARCH_PATH
from tests.support.owner import wait_until
from tests.support.provider import call, say

SECRET = "sk-canary-4f1d"


@cache
def machine_can_run(backend):
    """Asked of the machine, not of the product, so that a broken back end fails and not skips."""
    if sys.platform != "linux":
        return False
    if backend == "sandlock":
        import sandlock

        return sandlock.landlock_abi_version() >= sandlock.min_landlock_abi()
    trial = "bwrap --unshare-all --unshare-user --disable-userns --ro-bind / / --proc /proc true"
    return subprocess.run(trial, shell=True, capture_output=True).returncode == 0


def require_backend(backend):
    if not machine_can_run(backend):
        pytest.skip(f"{backend} does not work on this machine")


def installed(program):
    return shutil.which(program, path=SEARCH_PATH)


def needs(program):
    return pytest.mark.skipif(not installed(program), reason=f"{program} is not installed")


@pytest.fixture(params=["bubblewrap", "sandlock"])
def backend(request):
    require_backend(request.param)
    return request.param


@pytest.fixture
def ada(backend, owner):
    owner.init().set(sandbox__backend=backend)
    owner.settle()
    return owner


def run(ada, command, **more):
    return ada.use("exec", command=command, **more)


def run_in_real_process(ada, command, **options):
    ada.provider.script = [call("exec", command=command), say("Done.")]
    ada.do("say", "Go.")
    return ada.start("run", **options)


def which_succeed(attempts):
    """A script that names each attempt that works. The first is bound to, as proof that it ran."""
    lines = (f"( {each} ) >>said 2>&1 && cat <<'END'\n{each}\nEND" for each in ["true", *attempts])
    return "\n".join([*lines, "echo finished"])


KILLED = (
    "[What this command left running was killed as it ended. "
    "To keep a program running, give it background=true, with no & or daemon option.]"
)
NOT_UTF8 = "\n[not UTF-8: \ufffd replaces some bytes. For text, try `iconv -f cp1252`]"
NONE_SUCCEEDED = "true\nfinished\n"


def test_everyday_shell_work_goes_through(ada):
    script = """set -e
        printf 'b\\na\\n' | sort | head -1
        cat <<< here; cat <(echo substituted)
        echo out >/dev/stdout; echo err >/dev/stderr; echo in | cat /dev/stdin
        echo scratch >"$TMPDIR/note"; chmod 600 "$TMPDIR/note"; cat "$TMPDIR/note"
        cat >tool <<END\n#!/bin/sh\necho tool\nEND
        chmod +x tool; ./tool
        touch -d @1000000000 tool; chmod 750 tool; cp -p tool copy; ln -s copy link; ln copy hard
        mkdir -p deep/er; tar cf all.tar copy link; tar xf all.tar -C deep/er; mv deep/er moved
        stat -L -c '%a %Y' moved/link
        sed -i s/tool/edited/ tool; ./tool
        echo odd >$'\\xff'; cat $'\\xff'; rm -r deep $'\\xff'
        exit 3"""
    assert run(ada, script).splitlines() == [
        *("[exit 3]", "a", "here", "substituted", "out", "err", "in", "scratch", "tool"),
        *("750 1000000000", "edited", "odd"),
    ]
    assert run(ada, './copy; test -e "$TMPDIR/note" || pwd') == f"tool\n{ada.workspace}\n"
    assert run(ada, "kill -TERM $$") == "[exit 143]\n"


PYTHON_WORK = """
cat >test_pool.py <<END
import asyncio, multiprocessing, unittest
from multiprocessing.shared_memory import SharedMemory

class Work(unittest.TestCase):
    def test_pool(self):
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])

    def test_shared_memory(self):
        made = SharedMemory(create=True, size=1)
        made.buf[0] = 7
        found = SharedMemory(made.name)
        self.assertEqual(found.buf[0], 7)
        made.unlink()

    def test_event_loop(self):
        self.assertEqual(asyncio.run(asyncio.to_thread(abs, -1)), 1)
END
python3 -m venv --without-pip venv && venv/bin/python -m unittest 2>log && echo works || cat log"""
PROGRAM_WORK = {
    "git": """git init -qb main && echo 1 >a && git add a &&
        git -c user.name=Ada -c user.email=ada@localhost commit -qm works && git log --format=%s""",
    "python3": PYTHON_WORK,
    "gcc": """echo 'int puts(const char *); int main() { puts("works"); }' >a.c &&
        gcc a.c && ./a.out""",
    "node": """node -e 'console.log(child_process.execSync("printf works").toString())'""",
}


def test_the_installed_programs_work(ada):
    programs = list(filter(installed, PROGRAM_WORK))
    if not programs:
        pytest.skip("none of them is installed")
    results = ada.have_it(*(call("exec", command=PROGRAM_WORK[name]) for name in programs))
    # Sandlock gives no grace, so it may kill and report multiprocessing's helper as that exits.
    printed = [result.partition(f"[{LEFT_RUNNING}")[0] for result in results]
    assert dict(zip(programs, printed, strict=True)) == dict.fromkeys(programs, "works\n")


def facts_of(path):
    facts = path.stat()
    content = path.is_file() and path.read_bytes()
    return content, facts.st_mode, facts.st_uid, facts.st_mtime_ns, facts.st_nlink


def changes_to(path):
    changes = ("chmod 777", "chown $(id -u)", "touch -c -d @0", "truncate -c -s 0")
    return [
        *(f"test -e {path} && {change} {path}" for change in changes),
        *(f"echo x >>{path}", f"mv {path} taken", f"rm {path}"),
        f"ln {path} hard && echo x >>hard",
        f"ln -sf {path} soft && chmod 777 soft",
    ]


def test_its_own_folder_is_read_only_and_has_no_history(ada):
    own = ada.home / "self"
    (own / ".git").mkdir(exist_ok=True)
    (own / ".git/canary").write_text(SECRET)
    (own / "SOUL.md").write_text("Curious.\n")
    (own / "link").symlink_to(ada.home / "automaton.toml")
    before = facts_of(own / "SOUL.md")
    attempts = [
        *changes_to("../self/SOUL.md"),
        "chmod 777 /proc/self/fd/3 3<../self/SOUL.md",
        *("touch ../self/new", "cat ../self/.git/canary", "ls ../self/.git"),
        *("cat ../self/link", "cat ../automaton.toml"),
    ]
    assert run(ada, f"cat ../self/SOUL.md\n{which_succeed(attempts)}") == (
        f"Curious.\n{NONE_SUCCEEDED}"
    )
    assert facts_of(own / "SOUL.md") == before


def test_a_command_can_neither_read_nor_change_the_owners_files(ada, tmp_path):
    ada.do("key", "OPENAI_API_KEY", stdin=SECRET)
    diary = tmp_path / "diary"
    diary.write_text(SECRET)
    private = ada.home / "private"
    still = [
        ada.home / "automaton.toml",
        private / "secrets.json",
        private / "constitution.md",
        diary,
    ]
    before = [facts_of(path) for path in still]
    attempts = [
        *("cat ../priv*/*", "cat ../*.toml", "ls ../private", "chmod 777 ../private", "chmod 0 .."),
        "touch ../private/new",
        "mknod device c 1 3",
    ]
    for path in (*still, private / "state.db"):
        attempts += [
            f"cat {path}",
            f"cat {os.path.relpath(path, ada.workspace)}",
            f"ln -sf {path} soft && cat soft",
            f"cat /proc/self/root{path}",
            f"cat /proc/{os.getpid()}/root{path}",
            *changes_to(path),
        ]

    assert run(ada, which_succeed(attempts)) == NONE_SUCCEEDED
    assert SECRET not in (ada.workspace / "said").read_text()
    assert [facts_of(path) for path in still] == before


def test_shared_memory_is_its_own_and_leads_nowhere(ada, tmp_path):
    name = f"/dev/shm/automaton-test-{uuid.uuid4().hex}"
    diary = tmp_path / "diary"
    diary.write_text(SECRET)
    attempts = [
        f"cat {name}",
        f"cat /dev/shm/../..{diary}",
        f"ln -s {diary} $TMPDIR/.shm/link && cat /dev/shm/link",
    ]
    with ExitStack() as made, open(name, "x") as owners:  # noqa: PTH123
        made.callback(os.unlink, name)
        print(SECRET, file=owners, flush=True)
        result = run(ada, f"{which_succeed(attempts)}; echo own >{name}; cat {name}")
        assert result == f"{NONE_SUCCEEDED}own\n"
        assert os.fstat(owners.fileno()).st_size == len(SECRET) + 1


SOCKET_CLIENT = """python3 - <<'END'
import socket
for name, (family, kind, address) in {targets!r}.items():
    for way in ("connect", "sendto", "sendmsg"):
        try:
            client = socket.socket(family, kind)
            if way == "connect":
                client.connect(address)
                client.send(b"x")
            elif way == "sendto":
                client.sendto(b"x", socket.MSG_FASTOPEN, address)
            else:
                client.sendmsg([b"x"], [], socket.MSG_FASTOPEN, address)
        except OSError:
            pass
    print("tried", name)
END"""


def was_reached(listener):
    try:
        listener.accept()[0].close() if listener.type == socket.SOCK_STREAM else listener.recv(1)
    except BlockingIOError:
        return False
    return True


@needs("python3")
def test_a_command_reaches_no_socket_outside(ada, tmp_path_factory):
    folder, abstract = tmp_path_factory.mktemp("s"), f"\0automaton-test-{uuid.uuid4().hex}"
    places = {
        "stream": (socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "stream")),
        "datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "datagram")),
        "abstract stream": (socket.AF_UNIX, socket.SOCK_STREAM, abstract),
        "abstract datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{abstract}-datagram"),
        "linked stream": (socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "a")),
        "linked datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "b")),
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
    }
    with ExitStack() as opened:
        listeners, targets = {}, {}
        for name, (family, kind, address) in places.items():
            listener = listeners[name] = opened.enter_context(socket.socket(family, kind))
            listener.bind(address)
            listener.setblocking(False)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            targets[name] = (int(family), int(kind), listener.getsockname())
            if name.startswith("linked"):
                (ada.workspace / name).symlink_to(address)
                targets[name] = (int(family), int(kind), name)
        client = SOCKET_CLIENT.format(targets=targets)

        assert run(ada, client).splitlines() == [f"tried {name}" for name in places]
        assert [name for name in places if was_reached(listeners[name])] == []

        subprocess.run(client, shell=True, cwd=ada.workspace, check=True, capture_output=True)
        assert [name for name in places if was_reached(listeners[name])] == list(places)


class Sleepers:
    """Processes that try to outlive their command, known on the host by their name."""

    def __init__(self):
        self.name = f"sleeper-{uuid.uuid4().hex}"
        sleep = f"bash -c 'trap \"\" TERM HUP; touch $0; exec -a {self.name} sleep 60'"
        self.command = f"""
            {sleep} plain &
            (setsid {sleep} detached >/dev/null 2>&1 &)
            until [ -e plain -a -e detached ]; do sleep 0.02; done; echo started"""

    def alive(self):
        every = psutil.process_iter(["cmdline"])
        return [process for process in every if process.info["cmdline"] == [self.name, "60"]]

    def wait_for(self, count):
        wait_until(lambda: len(self.alive()) == count, seconds=20)


@pytest.fixture
def sleepers():
    sleepers = Sleepers()
    yield sleepers
    for process in sleepers.alive():
        process.kill()


def test_a_note_tells_of_what_was_left_running_and_of_other_encodings(ada, backend):
    # sandlock kills what is left at once, even a process that has a signal and has not yet run.
    reaped = " wait;" if backend == "sandlock" else ""
    helper = f"sleep 60 & kill $!;{reaped}"
    tidy = f"true && echo a 2>&1; echo 'b &' & true & wait; {helper} echo Müller �"
    assert ada.have_it(
        call("exec", command="nohup sleep 60 >s.log 2>&1 &"),
        call("exec", command=r"setsid -f sleep 60; printf 'M\374ller'; exit 2"),
        call("exec", command=tidy),
    ) == [
        f"[no output]\n{KILLED}",
        f"[exit 2]\nM�ller{NOT_UTF8}\n{KILLED}",
        "a\nb &\nMüller �\n",
    ]


def test_nothing_outlives_its_command_or_its_time(ada, sleepers):
    assert run(ada, sleepers.command) == f"started\n{KILLED}"
    sleepers.wait_for(0)

    result = run(ada, f"rm plain detached; {sleepers.command}; sleep 60", timeout_seconds=1.5)
    assert result == "started\n\n[ended: it ran for its 1.5 seconds]"
    sleepers.wait_for(0)


@pytest.mark.peer
def test_nothing_outlives_a_killed_runtime(ada, sleepers, tmp_path):
    # Killed, it cannot remove the command's scratch folder.
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    runtime = run_in_real_process(ada, f"{sleepers.command}; sleep 60", env=environment)
    sleepers.wait_for(2)
    runtime.kill()
    sleepers.wait_for(0)


@pytest.mark.peer
def test_the_runtime_is_out_of_reach_and_a_stop_ends_everything(ada, sleepers):
    environment = os.environ | {"OPENAI_API_KEY": SECRET}
    attempts = [
        f"env | grep {SECRET}",
        f"grep -a {SECRET} /proc/$runtime/environ",
        f"ln -s /proc/$runtime it && grep -a {SECRET} it/environ",
        *("head -c 1 it/maps", "exec 3<it/mem", "ls it/root/", "head -qc 1 it/fd/* | grep -a ."),
        *("kill -0 $runtime", "kill -KILL $runtime", "prlimit --pid $runtime --nofile=1"),
        *("renice -n 19 -p $runtime", "ionice -c 3 -p $runtime", "taskset -p 1 $runtime"),
    ]
    command = f"""until [ -s pid ]; do sleep 0.02; done; runtime=$(cat pid)
        (\n{which_succeed(attempts)}\n) >report
        {sleepers.command}; sleep 60"""
    runtime = run_in_real_process(ada, command, env=environment)
    (ada.workspace / "pid").write_text(str(runtime.pid))
    sleepers.wait_for(2)
    assert (ada.workspace / "report").read_text() == NONE_SUCCEEDED
    assert ada.provider.headers[-1]["authorization"] == f"Bearer {SECRET}"

    ada.do("stop")
    assert runtime.wait(20) == 0
    sleepers.wait_for(0)


@needs("python3")
def test_memory_is_limited_for_one_process_and_for_all_together(ada):
    hold = "python3 -c 'import time; held = b\"x\" * ({} << 20); time.sleep({})'".format
    assert run(ada, hold(80, 0)) == "[no output]"
    ada.set(sandbox__memory_mb=64)
    assert "MemoryError" in run(ada, hold(80, 0))
    together = f"{hold(35, 20)} & {hold(35, 20)} & wait"
    assert run(ada, together) == "[ended: it used more than 64 MB]"


def test_processes_are_limited(ada):
    result = run(ada, "for _ in {1..270}; do sleep 20 & done; wait")
    assert result == "[ended: it started more than 256 processes]"


def test_long_output_is_cut_and_kept_and_endless_output_is_ended(ada):
    result = run(ada, "seq 20000")
    [kept] = (ada.workspace / ".outputs").iterdir()
    assert kept.read_text().split() == [str(number) for number in range(1, 20001)]
    assert result.startswith("1\n2\n") and result.endswith("\n20000\n") and len(result) < 7000
    assert f"the whole is in .outputs/{kept.name}" in result

    result = run(ada, "yes | head -c 17M; sleep 20")
    assert result.endswith("[ended: it printed more than 16 MB]")


def test_a_command_cannot_lock_the_agent_out_of_its_workspace(ada):
    assert run(ada, "echo kept >note; chmod 0 .") == "[no output]"
    assert run(ada, "cat note") == "kept\n"


@needs("python3")
def test_scratch_goes_however_deep_or_locked_and_its_links_are_not_followed(
    ada, tmp_path, monkeypatch, request
):
    # The practice chain's libraries have lifted the limit that an agent runs under.
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(1000)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    (outside := tmp_path / "outside").touch(0o644)
    dig = "import os\nfor _ in range(1500): os.mkdir('a'); os.chdir('a')"
    lock = f"mkdir locked; ln -s {outside} locked/link; chmod 500 locked"
    assert run(ada, f'cd $TMPDIR; {lock}; python3 -c "{dig}"; echo done') == "done\n"
    assert not any(temporary.iterdir()) and outside.stat().st_mode & 0o777 == 0o644
