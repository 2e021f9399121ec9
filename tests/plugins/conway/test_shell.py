"""Commands in a Conway sandbox."""

import json

from tests.support.conway import refusal
from tests.support.provider import Raw, call


def test_commands_run_there_and_files_go_both_ways(owner, conway_machine, provider):
    (owner.workspace / "old").write_text("old")
    results = owner.have_it(
        call("write_file", path="a/in.txt", content="née\n"),
        call("exec", command="cat a/in.txt > out; rm old; touch /mark; ls .. ../self/SOUL.md"),
        call("read_file", path="out"),
    )
    assert results[1:] == ["../self/SOUL.md\n\n..:\nself\nworkspace\n", "née\n"]
    assert conway_machine.file("/mark").exists() and not (owner.workspace / "old").exists()
    assert "Conway sandbox" in provider.text_of(0)

    (owner.workspace / "out").unlink()
    owner.restart()
    assert owner.use("exec", command="ls; echo spoilt > ../self/SOUL.md") == "a\n"
    assert (
        owner.use("exec", command="cat ../self/SOUL.md")
        == (owner.home / "self/SOUL.md").read_text()
    )
    assert "spoilt" not in (owner.home / "self/SOUL.md").read_text()
    assert "needs a local sandbox" in owner.use("exec", command="sleep 60", background=True)


def test_nothing_falls_back_to_the_host_or_runs_twice(owner, conway, conway_machine):
    def touch(**more):
        return owner.use("exec", command="touch ran", **more)

    conway.faults.refuse["exec"] = [refusal(403, "Forbidden"), refusal(504, "Timeout")]
    assert "did not run" in touch() and "may have run" in touch()
    assert conway.calls["exec"] == 2
    owner.do("secrets", "add", "TOKEN", "--hosts", "127.0.0.1", stdin="very secret")
    assert "need a local sandbox" in touch(secrets=["TOKEN"])
    said = owner.use("publish_service", name="a", description="A.", price_usd="1", command="cat")
    assert "need a local sandbox" in said
    owner.set(sandbox__network="none")
    assert "sandbox.network" in touch()
    owner.set(conway__sandbox_id="")
    assert "conway.sandbox_id is not set" in touch()
    assert not (owner.workspace / "ran").exists() and conway.calls["exec"] == 2


def test_a_sandbox_can_change_nothing_but_the_workspace(owner, conway, conway_machine):
    (owner.workspace / "link").symlink_to(owner.home / "private")
    before = (owner.home / "automaton.toml").read_text()
    names = [
        "automaton.toml",
        "workspace/../automaton.toml",
        "workspace/link/x",
        "self/x",
        "workspace/x",
    ]
    report = {
        "exit_status": 0,
        "written": dict.fromkeys(names, "eA=="),
        "deleted": ["self/SOUL.md"],
    }
    conway.faults.refuse["exec"] = Raw(200, {"stdout": json.dumps(report), "exit_code": 0})
    owner.use("exec", command="true")
    assert list(owner.home.rglob("x")) == [owner.workspace / "x"]
    assert (owner.home / "automaton.toml").read_text() == before
    assert (owner.home / "self/SOUL.md").exists()
