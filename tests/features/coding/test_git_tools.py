"""Git and npm as tools, against servers on loopback."""

import io
import json
import subprocess
import tarfile

import pytest

from automaton.sandbox import environment
from tests.sandbox.test_network import on_every_backend, shell_of
from tests.sandbox.test_sandbox import needs
from tests.sandbox.test_secrets import VALUE, add
from tests.support.provider import Answer, call

pytestmark = pytest.mark.usefixtures("names")
HOSTILE = ["$(touch x)", "`touch x`", "a; touch x", "'; touch x; '", "--upload-pack=touch x"]


def one_turn(*calls):
    """Refusals in three turns running would end the wake."""
    return Answer(calls=[each.calls[0] for each in calls])


def agent(owner, backend):
    shell_of(owner, backend, "inner.test")
    owner.settle()
    return owner


@needs("git")
@on_every_backend
def test_a_project_is_cloned_changed_and_pushed(owner, backend, site, tmp_path):
    ada, bare = agent(owner, backend), tmp_path / "project.git"
    subprocess.run(["git", "init", "-q", "--bare", bare], check=True)
    site.repositories, site.token = tmp_path, VALUE
    add(ada, "TOKEN", "inner.test")
    url = f"http://inner.test:{site.port}/project.git"

    refused, _, _, _, status, diff, _, log, _, branches = ada.have_it(
        call("git_clone", url=url, path="p"),
        call("git_clone", url=url, path="~/p", secret="TOKEN"),
        call("git_branch", path="p", action="create", branch_name="work"),
        call("exec", command="cd p; echo one >a; git add a; git commit -qm First; echo two >a"),
        call("git_status", path="p"),
        call("git_diff", path="p"),
        call("git_commit", path="p", message="--amend $(touch x); 'Second'"),
        call("git_log", path="p", limit=1),
        call("git_push", path="p", secret="TOKEN"),
        call("git_branch", path="p", action="list"),
    )

    assert refused.startswith("Error: git clone failed")
    assert status == "## work\n M a\n" and diff.endswith("-one\n+two\n")
    assert log.endswith("automaton: --amend $(touch x); 'Second'\n") and log.count("\n") == 1
    assert branches.split() == ["*", "work", "remotes/origin/work"]
    pushed = subprocess.check_output(["git", "-C", bare, "log", "--format=%s", "work"], text=True)
    assert pushed == "--amend $(touch x); 'Second'\nFirst\n"
    assert VALUE not in (ada.workspace / "p/.git/config").read_text()


@needs("git")
def test_branches_staging_and_an_identity_of_its_own(owner):
    setup = """git init -qb main; git config user.name Ada; git commit -qm First --allow-empty
        git branch side; echo 1 >a; echo 2 >b; git add a"""
    _, staged, _, log, status, _, deleted = agent(owner, "bubblewrap").have_it(
        call("exec", command=setup),
        call("git_diff", staged=True),
        call("git_commit", message="Second", add_all=False),
        call("git_log"),
        call("git_status"),
        call("git_branch", path=".", action="delete", branch_name="side"),
        call("git_branch", path=".", action="checkout", branch_name="side"),
    )
    assert staged.endswith("+1\n") and "Ada: Second" in log and status == "## main\n?? b\n"
    assert "invalid reference: side" in deleted


@needs("git")
def test_every_field_stays_text(owner):
    ada = agent(owner, "bubblewrap")
    ada.use("exec", command="git init -q; git commit -qm First --allow-empty; git clone -q . b")
    for text in HOSTILE:
        results = ada.have_it(
            one_turn(
                call("git_status", path=text),
                call("git_clone", url=text, path="copy"),
                call("git_push", path="b", remote=text),
                call("git_push", path="b", branch=text),
                call("git_push", path="b", secret=text),
                call("git_branch", path=".", action="create", branch_name=text),
                call("git_clone", url="b", path=text),
            )
        )[-7:]
        assert [each.startswith("Error") for each in results] == [True] * 6 + [False]
        assert (ada.workspace / text / ".git").is_dir()
    assert list(ada.workspace.rglob("x")) == []


def publish_tarball(site, url, name="tiny"):
    packed, facts = io.BytesIO(), {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(facts), "index.js": "console.log('from npm')"}
    with tarfile.open(fileobj=packed, mode="w:gz") as tarball:
        for file, text in files.items():
            member = tarfile.TarInfo(f"package/{file}")
            member.size = len(text)
            tarball.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.0.0": facts | {"dist": {"tarball": f"{url}/{name}.tgz"}}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    site.files |= {f"/{name}.tgz": packed.getvalue(), f"/{name}": json.dumps(listing).encode()}


@needs("npm")
@on_every_backend
def test_an_npm_package_is_there_for_later_commands(owner, backend, site):
    url = f"http://inner.test:{site.port}"
    publish_tarball(site, url)
    _, installed, used = agent(owner, backend).have_it(
        call("write_file", path=".npmrc", content=f"registry={url}"),
        call("install_npm_package", package="tiny"),
        call("exec", command="""mkdir app; cd app; node -e 'require("tiny")'"""),
    )
    assert installed.startswith("added 1 package") and used == "from npm\n"


def test_installers_take_a_name_as_text_and_say_what_is_missing(owner, monkeypatch):
    ada = agent(owner, "bubblewrap")
    monkeypatch.setattr(environment, "SEARCH_PATH", "/nowhere")
    npm, git, option = ada.have_it(
        one_turn(
            call("install_npm_package", package="tiny"),
            call("git_status"),
            call("install_npm_package", package="--requirement=list"),
        )
    )
    assert "lacks npm" in npm and "git is not installed" in git
    assert "no options" in option

    stand_in = ada.workspace / ".local/bin/npm"
    stand_in.parent.mkdir(parents=True)
    stand_in.write_text('#!/bin/sh\necho "$@"')
    stand_in.chmod(0o755)
    calls = (call("install_npm_package", package=text) for text in HOSTILE[:4])
    said = ada.have_it(one_turn(*calls))[-4:]
    assert [each.partition(" -- ")[2] for each in said] == HOSTILE[:4]
