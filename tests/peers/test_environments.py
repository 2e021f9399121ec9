"""Python environments on each back end, behind each kind of mirror, and through mishaps."""

import asyncio
import ssl
import subprocess
import threading

import pytest

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.features.coding import environments, store
from automaton.features.coding.public import Environments
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell
from tests.features.coding.test_environments import PASSWORD, agent, entries, install, versions
from tests.features.shop.test_model_orders import HAIKU
from tests.sandbox.test_network import on_every_backend
from tests.support.disks import SMALL, on_disk
from tests.support.market import Buyer
from tests.support.owner import SharedClock
from tests.support.provider import call, say
from tests.support.wheels import publish, wheel

pytestmark = pytest.mark.peer
# What `pip install --user` leaves, written by the system's Python.
AS_BEFORE = (
    """d=$(python3 -m site --user-site); mkdir -p $d; echo 'print("earlier")' >$d/earlier.py"""
)


def own_authority(folder):
    """A server's TLS settings, and the file with its certificate and, carelessly, its key."""
    key, authority = folder / "key.pem", folder / "authority.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mirror -addext "
    make += "subjectAltName=IP:127.0.0.1,DNS:inner.test -addext basicConstraints=CA:FALSE -keyout"
    subprocess.run([*make.split(), key, "-out", authority], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(authority, key)
    authority.write_text(key.read_text() + authority.read_text())
    return tls, authority


def built(owner):
    return set(entries(owner.home / "environments")) - {"own"}


@on_every_backend
def test_packages_come_back_after_a_restore(owner, backend, index, file, heir):
    ada, use = agent(owner, backend), "tiny; python3 -c 'import earlier, tiny'"
    script = "python3 -c 'import tiny; tiny.main()'"
    schema = {"type": "object", "properties": {}}
    _, _, used, _, own_tool, sealed = ada.have_it(
        call("exec", command=AS_BEFORE),
        install("tiny"),
        call("exec", command=use),
        call("create_tool", name="hi", description="Hi.", parameters=schema, script=script),
        call("hi"),
        call("exec", command="touch ../environments/own/x; cat ../cache/python/pins.txt"),
    )
    assert used == "tiny 1.0\nearlier\n" and "tiny 1.0" in own_tool
    assert "cannot touch" in sealed and "tiny" not in sealed

    publish(index, *wheel("tiny", "2.0"))
    ada.do("backup", file)
    heir.do("restore", file)
    heir.do("resume")
    assert not (heir.home / "environments").exists() and versions(heir) == {"tiny": "1.0"}
    index.token = "the mirror refuses"
    assert "not found" in heir.use("exec", command="tiny")
    assert "without its Python packages" in heir.notices("fault")[-1]
    index.token = None
    heir.clock.advance(HOUR)
    assert heir.use("exec", command=use) == used
    assert "Python packages" not in str(heir.status["notices"])


def test_each_way_to_name_a_mirror_is_honoured(owner, index, sites, monkeypatch, tmp_path):
    ada, (tls, authority) = agent(owner), own_authority(tmp_path)
    secure, private, folder = sites(tls=tls), sites(), tmp_path / "some wheels"
    private.token, url = PASSWORD, f"http://127.0.0.1:{private.port}"
    folder.mkdir()
    for name in ("a", "b", "c"):
        publish(private, *wheel(name))
    publish(secure, *wheel("d"))
    (folder / wheel("e")[0]).write_bytes(wheel("e")[1])
    (tmp_path / "uv.toml").write_text(f'[[index]]\nname = "my-own"\nurl = "{url}"')
    (tmp_path / "logins").write_text(f"machine 127.0.0.1 login x-access-token password {PASSWORD}")
    (tmp_path / "pip").mkdir()
    pip = f"[install]\nindex_url = https://127.0.0.1:{secure.port}\ncert = {authority}"
    (tmp_path / "pip/pip.conf").write_text(
        f"{pip}\nextra-index-url =\n  {index.url}\nfind-links = /none"
    )
    ways = {
        "a": {"UV_DEFAULT_INDEX": url.replace("//", f"//x-access-token:{PASSWORD}@")},
        "b": {
            "UV_CONFIG_FILE": tmp_path / "uv.toml",
            "UV_INDEX_MY_OWN_USERNAME": "x-access-token",
            "UV_INDEX_MY_OWN_PASSWORD": PASSWORD,
        },
        "c": {"PIP_EXTRA_INDEX_URL": url, "NETRC": tmp_path / "logins"},
        "d": {"PIP_INDEX_URL": "", "PIP_CONFIG_FILE": tmp_path / "pip/pip.conf"},
        "e": {"UV_FIND_LINKS": folder, "PIP_NO_INDEX": "1"},
    }
    for name, variables in ways.items():
        with monkeypatch.context() as changed:
            for variable, value in variables.items():
                changed.setenv(variable, str(value))
            assert ada.use("install_python_package", package=name) == f"Installed {name}==1.0."
        ada.do("packages", "remove", name)

    # The public index has the name, but the private one may have been meant.
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"http://127.0.0.2:{sites('127.0.0.2').port}")
    said = ada.use("install_python_package", package="tiny")
    assert "sandbox.network does not allow 127.0.0.2." in said


def test_services_share_environments_and_unused_ones_go(owner, index, tmp_path, monkeypatch):
    ada = agent(owner)
    for name in ("a", "b"):
        publish(index, *wheel(name))
    core = Core(Home.at(ada.home), ada.clock)
    shell, folder = Shell(core), tmp_path / "order"
    folder.mkdir()

    async def all_at_once():
        shared = Environments(core, shell)
        one, same, *_ = await asyncio.gather(
            shared.ready(["tiny"]), shared.ready(["Tiny"]), shared.install("a"), shared.install("b")
        )
        assert one == same
        return one, await shell.apart(folder, python=one).run(f"tiny; a; touch {one}/x", 30)

    service, done = asyncio.run(all_at_once())
    assert done.text.startswith("tiny 1.0\n") and "a: command not found" in done.text
    assert "Read-only" in done.text
    assert versions(ada) == {"a": "1.0", "b": "1.0"} and len(built(ada)) == 3

    # As for a stranger's message, which has no network.
    offline, asked = Environments(core, shell.apart(folder, offline=True)), len(index.requests)
    with pytest.raises(AutomatonError, match="Nothing can be downloaded"):
        asyncio.run(offline.install_apart(["tiny"], Folder(folder)))
    assert len(index.requests) == asked

    with monkeypatch.context() as changed:
        changed.setattr(store, "MOST_UNUSED_BYTES", 0)
        changed.setattr(store, "MOST_CACHE_BYTES", 0)
        ada.use("install_python_package", package="a")
    own = (ada.home / "environments/own").resolve().name
    assert built(ada) == {own, service.name} and entries(ada.home / "cache") == ["lock"]
    ada.live(32 * DAY, step=DAY - 1)
    assert built(ada) == {own}


def test_an_order_installs_for_itself_alone(owner, practice, index, monkeypatch):
    ada = owner.join(practice, "0")
    ada.set(sandbox__network="127.0.0.1")
    ada.use("publish_service", **HAIKU)
    publish(index, *wheel("a"))
    publish(index, *wheel("huge", files={"huge.txt": "0" * 5 * 2**20}))
    monkeypatch.setattr(environments, "MOST_ORDER_BYTES", 2 * 2**20)
    url = f"{ada.open_shop()}/services/haiku"
    ada.provider.script = [
        call("exec", command=f"ln -s {ada.workspace} .python"),
        *map(install, ("tiny", "a", "huge")),
        call("exec", command="tiny; python3 -c 'import a; a.main()'"),
        say("Done."),
    ]
    before = entries(ada.workspace)
    assert ada.during(Buyer(ada.chain, SharedClock(ada)).buy, url, "Autumn.").text == "Done."
    *_, huge, used = ada.provider.results()
    assert "may take 2 MB" in huge and used.startswith("tiny 1.0\na 1.0\n")
    assert versions(ada) == {} and entries(ada.workspace) == before
    assert not (ada.home / "environments").exists() and not (ada.home / "cache").exists()


def test_a_remote_shell_installs_there(owner, conway_machine, index):
    pip = "[global]\nno-index = true\nfind-links = /tmp"
    conway_machine.file(f"/tmp/{wheel('far')[0]}").write_bytes(wheel("far")[1])
    _, installed, used = owner.have_it(
        call("exec", command=f"mkdir -p ~/.config/pip; echo '{pip}' >~/.config/pip/pip.conf"),
        install("far"),
        call("exec", command="far"),
    )
    assert (installed, used) == ("Successfully installed far-1.0", "far 1.0\n")
    assert index.requests == []


def test_a_crash_and_a_full_disk_leave_what_worked(owner, index):
    ada, asked, released = agent(owner), threading.Event(), threading.Event()
    ada.use("install_python_package", package="tiny")
    publish(index, *wheel("slow"))
    publish(index, *wheel("huge", files={"huge.txt": "0" * 30 * 2**20}))

    class Stalling(dict):
        def get(self, path, otherwise):
            if path.startswith("/slow-"):
                asked.set()
                released.wait(30)
            return super().get(path, otherwise)

    index.files, ada.provider.script = Stalling(index.files), [install("slow")]
    ada.do("say", "Go.")
    process = ada.start("run")
    assert asked.wait(30)
    process.kill()
    process.wait()
    released.set()
    assert (ada.home / "cache/python/draft").exists() and len(built(ada)) == 1

    use = call("exec", command="tiny; slow")
    ada.provider.script = [install("huge"), install("slow"), use, say("Done.")]
    on_disk(ada, SMALL, "automaton run --until-idle")
    *_, full, installed, used = ada.provider.results()
    assert full.startswith("Error: Nothing was installed"), full
    assert "disk" in full or "space" in full, full
    assert (installed, used) == ("Installed slow==1.0.", "tiny 1.0\nslow 1.0\n")
    assert not (ada.home / "cache/python/draft").exists()
