"""Named secrets: who gets them, where they can go, and where they never show."""

import asyncio
import stat

import psutil
import pytest

from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.vault import agents_secrets
from tests.sandbox.test_network import on_every_backend, run, shell_of, until
from tests.sandbox.test_sandbox import needs
from tests.support.provider import call
from tests.support.sites import PUBLIC

VALUE = "canary-7c21-value"
pytestmark = pytest.mark.usefixtures("names")


def add(owner, name, hosts, *more, value=VALUE):
    return owner.do("secrets", "add", name, "--hosts", hosts, *more, stdin=f"{value}\n")


def test_the_owner_adds_lists_and_removes_and_never_sees_a_value(owner):
    owner.init().set(sandbox__network="outer.test")
    said = add(owner, "TOKEN", "Outer.test, other.test")
    assert "No command can reach other.test" in said
    said += add(owner, "SHOP_KEY", "outer.test", "--service", "weather")

    assert owner.json("secrets", "list") == [
        {"name": "SHOP_KEY", "hosts": ["outer.test"], "service": "weather"},
        {"name": "TOKEN", "hosts": ["other.test", "outer.test"], "service": None},
    ]
    assert agents_secrets(Home.at(owner.home)) == {"TOKEN": ["other.test", "outer.test"]}
    assert VALUE not in said + owner.do("secrets", "list")
    files = [path for path in owner.home.rglob("*") if path.is_file()]
    [kept] = [path for path in files if VALUE.encode() in path.read_bytes()]
    assert (kept.parent.name, stat.S_IMODE(kept.stat().st_mode)) == ("private", 0o600)

    owner.do("secrets", "remove", "TOKEN")
    assert [each["name"] for each in owner.json("secrets", "list")] == ["SHOP_KEY"]
    assert "no secret 'TOKEN'" in owner.attempt("secrets", "remove", "TOKEN").err


def test_a_bad_name_host_or_value_is_refused(owner):
    owner.init()
    for name, hosts, value, reason in [
        ("my token", "outer.test", VALUE, "environment variable"),
        ("LD_PRELOAD", "outer.test", VALUE, "needs the variable"),
        ("TOKEN", "https://outer.test", VALUE, "is not a host"),
        ("TOKEN", "public", VALUE, "Name the hosts"),
        ("TOKEN", ",", VALUE, "Name the hosts"),
        ("TOKEN", "outer.test", "", "standard input"),
        ("TOKEN", "outer.test", f"{VALUE}\0", "is text"),
    ]:
        ran = owner.attempt("secrets", "add", name, "--hosts", hosts, stdin=value)
        assert ran.status == 2 and reason in ran.err
    assert owner.json("secrets", "list") == []


@needs("curl")
@on_every_backend
def test_a_command_with_secrets_reaches_only_their_common_hosts(owner, backend, site, sites):
    shell_of(owner, backend, "public")
    outer = sites(PUBLIC)
    add(owner, "TOKEN", "outer.test,other.test,inner.test")
    add(owner, "SECOND", "outer.test", value=f"{VALUE}-longer")
    send = f'curl -s -H "Key: $TOKEN" outer.test:{outer.port} other.test:{outer.port}'
    owner.settle()

    both, private, later, unknown = owner.have_it(
        call(
            "exec", command=f"echo $TOKEN $SECOND | tee left; {send}", secrets=["TOKEN", "SECOND"]
        ),
        call("exec", command=f"curl -s inner.test:{site.port}", secrets=["TOKEN"]),
        call("exec", command='echo "[$TOKEN]"; cat left'),
        call("exec", command="touch ran", secrets=["OPENAI_API_KEY"]),
    )

    assert both.startswith("[secret TOKEN] [secret SECOND]\nhello\n")
    assert "may reach outer.test, not other.test" in both
    assert [request["key"] for request in outer.requests] == [VALUE]
    assert "private or loopback" in private and site.requests == []
    assert later == "[]\n[secret TOKEN] [secret SECOND]\n"
    assert "Yours: SECOND, TOKEN" in unknown and not (owner.workspace / "ran").exists()
    assert VALUE not in str(owner.provider.requests)


@on_every_backend
def test_a_service_gets_its_own_secrets_and_no_command_line_shows_them(owner, backend, tmp_path):
    shell, folder = shell_of(owner, backend, "public"), tmp_path / "order"
    folder.mkdir()
    add(owner, "AGENTS", "outer.test", value="of-the-agent")
    add(owner, "WEATHER", "outer.test", "--service", "weather")
    add(owner, "MAPS", "outer.test", "--service", "maps", value="of-the-maps")
    show = "echo $AGENTS/$WEATHER/$MAPS"

    async def scene():
        command = f"{show}; {show} >&2; touch up; until [ -e go ]; do sleep 0.02; done"
        running = asyncio.create_task(shell.apart(folder).run(command, 30, b"", service="weather"))
        await until((folder / "up").exists)
        every = (process.info for process in psutil.process_iter(["cmdline"]))
        lines = str([info for info in every if "touch up" in str(info)])
        (folder / "go").touch()
        return lines, await running

    lines, done = asyncio.run(scene())
    assert "touch up" in lines and VALUE not in lines
    assert done.output == done.errors == b"/[secret WEATHER]/\n"
    assert run(shell.apart(folder), show) == "//\n"
    with pytest.raises(SandboxError, match="none of the agent's secrets"):
        run(shell.apart(folder), show, secrets=["AGENTS"])
    with pytest.raises(SandboxError, match="runs apart"):
        run(shell, show, service="weather")
    with pytest.raises(AutomatonError, match="no secret 'WEATHER'"):
        run(shell, show, secrets=["WEATHER"])
