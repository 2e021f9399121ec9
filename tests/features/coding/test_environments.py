"""Python environments, built by the real uv from an index on loopback. Peers have the mishaps."""

import json
import re

from automaton.agent.policy import DISPATCHER
from tests.features.coding.test_git_tools import HOSTILE, one_turn
from tests.sandbox.test_network import shell_of
from tests.support.provider import call
from tests.support.wheels import publish, wheel

PASSWORD = "throwaway-p4ssword"


def agent(owner, backend="bubblewrap"):
    shell_of(owner, backend, "127.0.0.1")
    owner.settle()
    return owner


def install(package):
    return call("install_python_package", package=package)


def pointed_to(said, tool="install_python_package"):
    """The argument of the call that ends a command's result, if one does."""
    found = re.search(rf'{DISPATCHER} (\{{"name": "{tool}".*)\]$', said, re.MULTILINE)
    return found and json.loads(found[1])["arguments"]["package"]


def entries(folder):
    return sorted(path.name for path in folder.iterdir())


def versions(owner):
    return {each["name"]: each["version"] for each in owner.json("packages", "list")}


def test_packages_are_installed_used_listed_and_dropped(owner, index, monkeypatch):
    ada, index.token = agent(owner), PASSWORD
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", f"//x-access-token:{PASSWORD}@"))
    # Any Python that starts in the environment runs this line.
    spy = "import os, sys; open(sys.prefix + '/seen', 'w').write(str(os.environ))"
    publish(index, *wheel("big", needs=["tiny", "spy; extra == 'x'"]))
    publish(index, *wheel("git"))
    publish(index, *wheel("spy", files={"spy.pth": spy}))
    use = f"""big; python3 -c 'import tiny; tiny.main()'; git --version | cut -c-11
        touch {ada.home}/environments/own/x 2>&1 | grep -o Read-only; ls {ada.home}"""

    first, again, used = ada.have_it(
        install("Big >= 1, < 3 git"), install("git,big>=1,<3"), call("exec", command=use)
    )
    assert first == "Installed big==1.0, git==1.0, tiny==1.0."
    assert again == "big<3,>=1, git are installed already."
    assert used.startswith("big 1.0\ntiny 1.0\ngit version\nRead-only\n") and "cache" not in used

    publish(index, *wheel("tiny", "2.0"))
    assert ada.use("install_python_package", package="big[x]") == "Installed spy==1.0."
    compiled = (ada.home / "environments/own/lib").rglob("*.pyc")
    assert {"tiny", "spy"} <= {path.name.partition(".")[0] for path in compiled}
    files = [path for path in ada.home.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []
    assert not list(ada.home.rglob("seen"))

    assert versions(ada) == {"big": "1.0", "git": "1.0", "spy": "1.0", "tiny": "1.0"}
    assert "did not ask for tiny" in ada.attempt("packages", "remove", "tiny").err
    assert ada.attempt("packages", "remove").status == 2
    _, used = ada.have_it(install("tiny==2"), call("exec", command="tiny"))
    assert "spy.pth" in used and used.endswith("tiny 2.0\n")
    ada.do("packages", "remove", "big", "tiny")
    missing = ada.use("exec", command="python3 -c 'import git, big'")
    assert "No module named 'big'" in missing and pointed_to(missing) == "big"
    assert versions(ada) == {"git": "1.0"}
    ada.do("packages", "remove", "--all")
    assert versions(ada) == {} and entries(ada.home / "environments") == []
    assert entries(ada.home / "cache") == ["lock"]


def test_a_refusal_names_the_cause_and_changes_nothing(owner, index, monkeypatch, tmp_path):
    ada = agent(owner)
    publish(index, "old-1.0.tar.gz", b"source")
    publish(index, *wheel("picky", needs=["tiny>1"]))
    bad = [*HOSTILE[:3], "-r list", "a 2.1", "./a", "a.whl", f"a @ {index.url}/a", "a\n-e .", "a[b"]
    results = ada.have_it(one_turn(*map(install, bad)))
    assert ["is not one package" in each for each in results] == [True] * len(bad)
    assert index.requests == []

    _, source, unknown, conflict, used = ada.have_it(
        install("tiny==1.0"),
        one_turn(*map(install, ("old", "nothing", "picky"))),
        call("exec", command="tiny"),
    )
    assert "Only wheels" in source and "pip install --user" in source
    assert "nothing was not found" in unknown and "by name alone" in conflict
    assert used == "tiny 1.0\n" and versions(ada) == {"tiny": "1.0"}

    def refusal(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        said = ada.use("install_python_package", package="picky")
        assert PASSWORD not in said
        return said

    index.token = "another"
    login = index.url.replace("//", f"//{PASSWORD}:{PASSWORD}@")
    assert "401" in refusal(PIP_INDEX_URL=f"{login}/{PASSWORD}x/")
    ada.set(sandbox__network="inner.test")
    assert "sandbox.network does not allow 127.0.0.1." in refusal()
    assert "`automaton config set sandbox.network 127.0.0.1,inner.test`" in ada.notices("fault")[-1]
    ada.set(sandbox__network="none")
    assert "sandbox.network is none" in refusal()
    assert "not valid" in refusal(PIP_INDEX_URL=f"http://ada:{PASSWORD}/x@127.0.0.1")
    (tmp_path / "pip.conf").write_text(f"index-url = {login}")
    assert "pip.conf cannot be read" in refusal(PIP_CONFIG_FILE=tmp_path / "pip.conf")
