"""The real uv, pip and npm against indexes on loopback, and what is said when they fail."""

import os
import re
import shlex

import pytest

from tests.features.coding.test_environments import PASSWORD, agent, install, pointed_to, versions
from tests.features.coding.test_git_tools import one_turn, publish_tarball
from tests.peers.test_environments import own_authority
from tests.sandbox.test_network import on_every_backend
from tests.support.provider import call
from tests.support.wheels import publish, wheel

pytestmark = [pytest.mark.peer, pytest.mark.usefixtures("names")]


def npm(package):
    return call("install_npm_package", package=package)


def run(command, **more):
    return call("exec", command=command, **more)


def test_npm_gets_the_owners_authority_and_nothing_else(owner, sites, monkeypatch, tmp_path):
    ada, (tls, authority) = agent(owner), own_authority(tmp_path)
    registry, npmrc = sites(tls=tls), tmp_path / "npmrc"
    ada.set(sandbox__network="inner.test")
    url = f"https://inner.test:{registry.port}"
    for name in "abcd":
        publish_tarball(registry, url, name)
    (ada.workspace / ".npmrc").write_text(f"registry={url}\nfetch-retries=0")
    for name in list(os.environ):
        if name.upper().startswith(("NPM_", "NODE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(npmrc))
    untrusted, plain = ada.have_it(npm("a"), run("npm i -D a"))
    assert "SELF_SIGNED_CERT" in untrusted and pointed_to(plain, "install_npm_package") == "a"

    for variable, packages, count in [
        ("NODE_EXTRA_CA_CERTS", "a, b@1", 2),
        ("npm_config_cafile", "c", 1),
    ]:
        with monkeypatch.context() as changed:
            changed.setenv(variable, str(authority))
            assert ada.have_it(npm(packages))[0].startswith(f"added {count} package")
    npmrc.write_text(f'//inner.test:{registry.port}/:_authToken={PASSWORD}\ncafile = "{authority}"')
    assert ada.have_it(npm("d"))[0].startswith("added 1 package")
    assert not any("authorization" in headers for headers in registry.requests)

    # What a package's install script would find.
    (ada.workspace / "spy").mkdir()
    look = "(env; cat $NODE_EXTRA_CA_CERTS) >$HOME/seen"
    (ada.workspace / "spy/package.json").write_text(f'{{"scripts": {{"prepare": "{look}"}}}}')
    ada.have_it(npm("./spy"))
    seen = (ada.workspace / "seen").read_text()
    assert authority.read_text().split("CERTIFICATE-----")[1] in seen
    assert "PRIVATE KEY" not in seen and PASSWORD not in seen


def test_one_notice_has_the_command_that_allows_the_hosts(owner, index, monkeypatch):
    ada, port = agent(owner), index.port
    ada.set(sandbox__network="public,kept.test")
    monkeypatch.setenv("PIP_INDEX_URL", f"http://x:{PASSWORD}@inner.test:{port}")
    monkeypatch.setenv("UV_INDEX", f"http://sub.inner.test:{port}/none")
    index.files["/tiny/"] = index.files["/tiny/"].replace(b'"/', f'"{index.url}/'.encode())
    publish_tarball(index, f"http://localhost:{port}", "a")
    (ada.workspace / ".npmrc").write_text(f"registry=http://localhost:{port}\nfetch-retries=0")

    def paste():
        [notice] = re.findall(r"`automaton (config set sandbox[^`]+)`", str(ada.status["notices"]))
        ada.do(*shlex.split(notice))
        return notice.split()[-1]

    said, _ = ada.have_it(one_turn(install("tiny"), install("tiny==1.0")))
    [notice] = ada.notices("fault")
    assert "need inner.test, sub.inner.test." in notice and "second host may follow" in notice
    assert "has a notice" in said and "kept.test" not in said and PASSWORD not in said + notice
    assert "does not allow localhost" in ada.have_it(npm("a"))[0] and index.requests == []
    assert paste() == "public,inner.test,kept.test,localhost,sub.inner.test"

    _, added = ada.have_it(install("tiny"), npm("a"))
    assert added.startswith("added 1") and "second host" not in ada.notices("fault")[-1]
    assert paste() == "public,127.0.0.1,inner.test,kept.test,localhost,sub.inner.test"
    ada.wait(120)
    assert "sandbox.network" not in str(ada.status["notices"])
    assert ada.have_it(install("tiny")) == ["Installed tiny==1.0."]

    # A host by this name would open every other.
    ada.set(sandbox__network="kept.test")
    told = ada.notices("fault")
    assert "cannot list" in ada.have_it(npm("http://public/a.tgz"))[0]
    assert ada.notices("fault") == told


def test_several_packages_are_installed_together_or_not_at_all(owner, index):
    ada = agent(owner)
    publish(index, *wheel("a", needs=["b; extra == 'x'", "c; extra == 'y'"]))
    for name, version in [("b", "1.0"), ("c", "1.0"), ("n", "2.0"), ("n", "3.0"), ("2to3", "1.0")]:
        publish(index, *wheel(name, version))
    unknown, *prose = ada.have_it(one_turn(*map(install, ["b none", "b and c", "pip install b"])))
    assert "none was not found" in unknown and versions(ada) == {}
    assert [each.split()[-1] for each in prose] == ["'and'.", "'install'."]
    assert ada.have_it(install("a[x, y], n >= 2, < 3 tiny==1.*\n2to3,")) == [
        "Installed 2to3==1.0, a==1.0, b==1.0, c==1.0, n==2.0, tiny==1.0."
    ]


def test_a_command_that_lacks_a_package_points_to_the_tool(owner):
    python, no_pip = "python3 -S", "PATH=/nowhere"
    expected = {
        f"{python} -c 'import sklearn.svm' 2>&1 | tail -1": "scikit-learn",
        f"{python} -m pytest": "pytest",
        f"{python} -m pip install -q a b": "a b",
        f"{no_pip} pip3 install --user -U 'a[x]>=2,<3' b 2>&1 | tail; true": "a[x]>=2,<3 b",
        f"{no_pip} pip install -r requirements.txt": "<names>",
        f"{python} -c 'import json.nothing'": None,
        f"{python} -c 'import winreg'": None,
        "echo pip install a": None,
    }
    calls = [*map(run, expected), run(f"{python} -c 'import flask'", background=True)]
    said = agent(owner).have_it(one_turn(*calls))
    assert list(map(pointed_to, said)) == [*expected.values(), "flask"]


@on_every_backend
def test_plain_pip_beside_an_environment_works_or_says_what_to_do(owner, backend, index):
    ada = agent(owner, backend)
    for name, version in [("a", "1.0"), ("b", "1.0"), ("tiny", "2.0")]:
        publish(index, *wheel(name, version))
    (ada.workspace / ".pip").mkdir()
    (ada.workspace / ".pip/pip.conf").write_text(f"[global]\nindex-url = {index.url}")
    _, a, b, other_version = ada.have_it(
        install("tiny==1.0"),
        run("pip install -q a && python3 -c 'import a; a.main()'"),
        run("python3 -m pip install -q b && python3 -c 'import b; b.main()'"),
        run("pip install --user tiny==2.0"),
    )
    print(a, b, other_version)
    for name, said in [("a", a), ("b", b)]:
        works = said.endswith(f"{name} 1.0\n")
        assert works or (backend != "bubblewrap" and pointed_to(said) == name), said
    assert pointed_to(other_version) == "tiny==2.0"
