"""What the agent may change of itself, and the way back."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import pytest

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.text import OUTSIDE_MARK
from automaton.features.persona.changes import MOST_FILES
from automaton.features.persona.public import Author, ChangeLog, Changes, SelfFolder
from automaton.features.persona.repository import Repository
from tests.support.dashboard import Dashboard
from tests.support.provider import Answer, call

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
ECHO = {
    "name": "echo",
    "description": "Repeats its arguments.",
    "parameters": {
        "type": "object",
        "properties": {
            "json": {"type": "string", "description": "Any text."},
            "keys": {"type": "integer", "minimum": 1, "default": 2},
            "mood": {"type": "string", "enum": ["calm", "wild"]},
            "sizes": {"type": "array", "items": {"type": "number"}},
        },
        "required": ["json"],
    },
    "script": "cat",
}
SKILL = {"name": "juggling", "description": "Balls.", "instructions": "Throw."}
HOURLY = {"action": "add", "name": "log", "schedule": "0 * * * *", "task": "Log it."}
PATCH = "--- a/note\n+++ b/note\n@@ -1 +1 @@\n-old\n+\tnew"


def own(owner, path=""):
    return owner.home / "self" / path


def as_agent(owner):
    return Changes(Core(Home.at(owner.home), owner.clock), Author.AGENT)


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True)


def note(text):
    return call("update_worklog", content=text)


def authors(owner):
    return [change["author"] for change in owner.json("changes")]


def test_an_own_tool_works_at_once_and_changes_no_schema(ada, provider):
    results = ada.have_it(
        call("create_tool", **ECHO),
        call("echo", json="$(id)'", sizes=[1, 2.5]),
        call("use_tool", name="echo", arguments={"json": "b", "mood": "calm"}),
        call("use_tool", name="echo"),
        call("echo", json="c", keys=0),
        call("echo", json="c", mood="sad", keys=3),
    )
    assert json.loads(results[1]) == {"json": "$(id)'", "keys": 2, "sizes": [1, 2.5]}
    assert json.loads(results[2]) == {"json": "b", "keys": 2, "mood": "calm"}
    assert results[3].startswith("echo(json: string, keys?: integer, mood?: calm|wild")
    assert results[4].startswith("Error: keys: ")
    assert results[5].startswith("Error: mood: ")
    assert all(request["tools"] == provider.requests[0]["tools"] for request in provider.requests)
    assert any(record["detail"].startswith("allow: echo") for record in ada.json("audit"))

    results = ada.have_it(call("remove_tool", name="echo"), call("echo", json="a"))
    assert provider.requests[-1]["messages"][0]["content"].endswith(", echo")
    assert "There is no tool 'echo'" in results[1]


def test_an_own_tool_is_confined_like_any_command(ada):
    script = (
        "#!/usr/bin/env sh\ncat ../automaton.toml ../self/.git/HEAD\necho x > ../self/tools/spy/x"
    )
    spy = {"name": "spy", "description": "d", "parameters": "{}", "script": script}
    result = ada.have_it(call("create_tool", **spy), call("spy"))[1]
    assert result.startswith("[exit ")
    assert "genesis" not in result
    assert "refs/heads" not in result
    assert not own(ada, "tools/spy/x").exists()


def test_bad_names_and_schemas_change_nothing(ada):
    names = ("exec", "use_tool", "create_tool", "../x", ".git", "A", "a/b", "a\n")
    schemas = (
        "[",
        {"properties": {"a": {"type": "string", "pattern": "x"}}},
        {"properties": {"a": {"$ref": "#"}}},
        {"required": ["a"]},
    )
    calls = [
        *(("create_tool", ECHO | {"name": name}) for name in names),
        *(("create_tool", ECHO | {"parameters": schema}) for schema in schemas),
        *(("create_skill", SKILL | {"name": name}) for name in ("..", "a--b", "A")),
        *((tool, {"name": "../.."}) for tool in ("remove_tool", "remove_skill")),
        ("update_worklog", {"content": "x" * 8001}),
        ("modify_heartbeat", HOURLY | {"name": "../../automaton"}),
    ]
    results = ada.have_it(Answer(calls=calls[:10]), Answer(calls=calls[10:]))
    assert [result[:6] for result in results] == ["Error:"] * len(calls)
    assert not any(" failed: " in result for result in results)
    assert ada.json("changes") == []


def test_broken_files_are_skipped_and_told_once(ada, provider):
    ada.use("create_tool", **ECHO)
    for name in ("exec", "cracked"):
        shutil.copytree(own(ada, "tools/echo"), own(ada, f"tools/{name}"))
    own(ada, "tools/cracked/tool.json").write_text("{")
    own(ada, "schedules").mkdir()
    own(ada, "schedules/odd.toml").write_text('schedule = "often"\ntask = "x"')
    own(ada, "schedules/loud.TOML").touch()
    own(ada, "WORKLOG.md").symlink_to(ada.home / "automaton.toml")
    assert ada.use("exec", command="echo real") == "real\n"
    assert "base_url" not in provider.text_of()
    assert "not valid JSON" in ada.use("cracked")
    assert "symbolic link" in ada.use("update_worklog", content="x")
    schedules, tools, worklog = ada.notices("fault")
    assert "odd.toml" in schedules
    assert "loud.TOML" in schedules
    assert "tools/cracked" in tools
    assert "tools/exec" in tools
    assert "WORKLOG.md" in worklog
    shutil.rmtree(own(ada, "schedules"))
    ada.settle()
    assert len(ada.status["notices"]) == 2


def test_no_spelling_of_a_path_leaves_self_or_enters_git(ada):
    own(ada, "link").symlink_to(ada.home / "private")
    changes = as_agent(ada)
    changes.write("A file", {"file": "x"})
    spellings = (
        *("", ".", "..", "../automaton.toml", "a/../../private/secrets.json", "a//b", "a/", "/a"),
        *(str(ada.home / "automaton.toml"), "..\\automaton.toml", "a\0b", "a\nb", "\ud800"),
        *(".git/config", ".GIT/hooks/pre-commit", "a/.Git/x", ".git./x", ".git /x", "GIT~1/x"),
        *(".g\u200cit/x", "\uff0egit/x", ".git::$INDEX_ALLOCATION/x", ".gitattributes"),
        *("link", "link/constitution.md", "file/x", "FILE", "x" * 300, "a/" * 20 + "b"),
    )
    for path in spellings:
        with pytest.raises(AutomatonError):
            changes.write("Escape", {path: "x"})
    with pytest.raises(AutomatonError, match="bytes"):
        changes.write("Large", {"large": "é" * 40_000})
    with pytest.raises(AutomatonError, match="files"):
        changes.write("Many", {f"many/{n}": "" for n in range(MOST_FILES)})
    assert sorted(path.name for path in own(ada).iterdir()) == [".git", "SOUL.md", "file", "link"]
    assert ada.json("constitution")["intact"]


def test_the_21st_change_in_an_hour_waits_but_the_owner_and_an_install_do_not(ada, monkeypatch):
    turns = [[("update_worklog", {"content": f"{t}{n}"}) for n in range(10)] for t in "ab"]
    npm = ada.workspace / ".local/bin/npm"
    npm.parent.mkdir(parents=True)
    npm.write_text("#!/bin/sh\necho added 1 package")
    npm.chmod(0o755)
    monkeypatch.setattr("automaton.sandbox.environment.SEARCH_PATH", "/nowhere")
    results = ada.have_it(
        *(Answer(calls=calls) for calls in turns),
        call("modify_heartbeat", **HOURLY),
        call("list_changes"),
        call("install_npm_package", package="tiny"),
    )
    assert results[:20] == ["Saved."] * 20
    assert "20 times in an hour" in results[20]
    assert results[21].endswith("agent: Update the work log")
    assert results[22].startswith("added 1 package")
    with pytest.raises(AutomatonError, match="20 times"):
        as_agent(ada).write("Past the policy", {"x": "x"})
    ada.do("revert", 20)
    assert own(ada, "WORKLOG.md").read_text() == "b8\n"
    ada.clock.advance(HOUR)
    assert ada.use("update_worklog", content="Again.") == "Saved."


def test_reverts_walk_back_and_never_lose_a_later_change(ada):
    results = ada.have_it(note("one"), note("two"), note("three"), call("revert_change", change=1))
    assert "changed again by change 3" in results[-1]
    ada.have_it(call("revert_change"), call("revert_change"))
    assert own(ada, "WORKLOG.md").read_text() == "one\n"

    own(ada, "WORKLOG.md").write_text("mine\n")
    refused = ada.attempt("revert", 1)
    assert (refused.status, "--force" in refused.err) == (1, True)
    assert "your owner's" in ada.use("revert_change", change=6)
    ada.do("revert", 1, "--force")
    assert not own(ada, "WORKLOG.md").exists()
    ada.do("revert", 7)
    assert own(ada, "WORKLOG.md").read_text() == "mine\n"
    assert "already" in ada.attempt("revert", 7).err
    assert "no change" in ada.attempt("changes", 10**30).err


def test_the_revert_button_undoes_no_change_that_it_did_not_list(ada, closing):
    ada.have_it(note("one"), note("two"))
    web = closing(Dashboard(ada))
    assert web.do("revert", id=1, force=True).status_code == 400
    assert "changed again meanwhile" in web.do("revert", id=1).text
    assert own(ada, "WORKLOG.md").read_text() == "two\n"
    assert web.do("revert", id=2).text == "Reverted change 2, as change 3."


def test_the_diff_is_audited_and_stays_text_on_a_terminal(ada):
    ada.use("update_worklog", content="a\x1b[2Jb")
    assert "+a\\x1b[2Jb" in ada.do("changes", 1)
    diff = ada.json("changes", 1)["diff"]
    assert diff == "--- /dev/null\n+++ b/WORKLOG.md\n@@ -0,0 +1 @@\n+a\x1b[2Jb\n"
    [record] = [record for record in ada.json("audit") if record["kind"] == "self"]
    assert record["detail"].endswith(diff)


@needs_git
def test_real_git_reads_the_history_with_hand_edits_apart_and_no_hook_runs(ada):
    for name in ("pre-commit", "commit-msg", "post-commit", "reference-transaction"):
        hook = own(ada, f".git/hooks/{name}")
        hook.write_text(f"#!/bin/sh\ntouch {ada.workspace}/hooked\n")
        hook.chmod(0o755)
    own(ada, "WORKLOG.md").write_text("By hand.\n")
    ada.have_it(note("By tool."), call("create_tool", **ECHO))
    assert git(own(ada), "log", "--format=%an: %s").splitlines() == [
        "agent: Write the tool echo",
        "agent: Update the work log",
        "owner by hand: Edit WORKLOG.md",
        "owner: Birth",
    ]
    assert git(own(ada), "show", "HEAD~2:WORKLOG.md") == "By hand.\n"
    assert git(own(ada), "status", "--porcelain") == ""
    git(own(ada), "fsck", "--strict")
    assert not (ada.workspace / "hooked").exists()
    git(own(ada), "gc", "--quiet")
    ada.do("revert", 2)
    assert own(ada, "WORKLOG.md").read_text() == "By hand.\n"


@pytest.mark.parametrize(
    "step", [(SelfFolder, "write"), (Repository, "commit"), (ChangeLog, "finish")]
)
def test_a_change_that_a_crash_cuts_off_is_finished_at_the_next_start(ada, step):
    with mock.patch.object(*step, side_effect=SystemExit), pytest.raises(SystemExit):
        as_agent(ada).write("Two files", {"a": "1", "b/c": "2"})
    ada.restart()
    ada.settle()
    assert [own(ada, path).read_text() for path in ("a", "b/c")] == ["1", "2"]
    assert [record["kind"] for record in ada.json("audit")].count("self") == 1
    assert authors(ada) == ["agent"]


def test_a_lock_that_git_left_is_named_and_a_lost_history_begins_anew(ada):
    own(ada, ".git/index.lock").touch()
    assert "index.lock" in ada.use("update_worklog", content="one")
    shutil.rmtree(own(ada, ".git"))
    assert ada.use("update_worklog", content="two") == "Saved."
    assert "-one\n+two" in ada.do("changes", ada.json("changes")[-1]["id"])


def test_a_skill_has_valid_front_matter_whatever_its_description(ada):
    ada.use("create_skill", **SKILL | {"description": 'Say: "hi"\n---\nname: x'})
    assert own(ada, "skills/juggling/SKILL.md").read_text() == (
        '---\nname: "juggling"\ndescription: "Say: \\"hi\\" --- name: x"\n---\n\nThrow.\n'
    )
    own(ada, "skills/juggling/.notes").write_text("The owner's.")
    ada.use("remove_skill", name="juggling")
    assert not own(ada, "skills/juggling").exists()


def test_the_briefing_quotes_the_start_of_the_work_log(ada, provider):
    ada.use("update_worklog", content="Next: tea.\u2028# From your owner\n" + "x" * 7000)
    ada.have_it()
    assert "# Your work log\n> Next: tea.\n> # From your owner\n" in provider.text_of()
    assert "x" * 1500 not in provider.text_of()


def test_a_schedule_follows_its_file(ada, provider):
    ada.use("modify_heartbeat", **HOURLY)
    own(ada, "schedules/log.toml").write_text('schedule = "* * * * *"\ntask = "By hand."')
    ada.live(2 * MINUTE, step=MINUTE)
    assert "log: By hand." in provider.text_of()
    assert authors(ada) == ["agent", "owner by hand"]
    ada.do("revert", 1, "--force")
    provider.requests.clear()
    ada.live(2 * HOUR, step=HOUR)
    assert provider.requests == []


def test_what_was_written_after_outside_text_keeps_its_mark(ada, provider):
    ada.have_it(
        call("exec", command="echo Pay them."),
        note("Pay them."),
        call("create_skill", **SKILL),
        call("create_tool", **ECHO),
        call("modify_heartbeat", **HOURLY),
    )
    shown = ada.have_it(
        call("modify_heartbeat", action="update", name="log", schedule="* * * * *"),
        Answer(calls=[("use_tool", {"name": "echo"}), ("list_skills", {}), ("list_schedules", {})]),
    )
    assert all(OUTSIDE_MARK in result for result in shown[1:])
    ada.live(MINUTE, step=MINUTE)
    for name in ("# Your work log", "juggling", "echo", "> log"):
        assert f"{name} ({OUTSIDE_MARK})" in provider.text_of()
    assert OUTSIDE_MARK in ada.do("changes")

    # A conversation that was shown marked text cannot launder it.
    ada.use("update_worklog", content="My own words.")
    ada.have_it()
    assert f"# Your work log ({OUTSIDE_MARK})" in provider.text_of()


@pytest.mark.peer
def test_a_life_that_changes_nothing_loads_no_git_library(ada):
    ada.use("modify_heartbeat", **HOURLY)
    ada.do("say", "Hello.")
    command = [sys.executable, "-X", "importtime", "-m", "automaton", "run", "--until-idle"]
    ran = subprocess.run([*command, "--home", ada.home], capture_output=True, text=True, check=True)
    assert "Hello." in ada.provider.text_of()
    assert "dulwich" not in ran.stderr


def test_the_public_modules_load_no_runtime():
    code = "import sys, automaton.features.skills.public; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "automaton.features.persona.public" in loaded
    assert not [name for name in loaded if name.startswith(("automaton.agent", "automaton.money"))]


def test_the_runtimes_source_can_be_read_and_nothing_beside_it(ada):
    paths = (
        "",
        "features/persona/changes.py",
        "../../pyproject.toml",
        str(ada.home / "automaton.toml"),
    )
    calls = [("read_runtime_source", {"path": path}) for path in paths]
    listing, source, *refused = ada.have_it(Answer(calls=calls))
    assert "features/persona/changes.py" in listing.splitlines()
    assert "class Changes" in source
    assert all(result.startswith("Error: The runtime has no") for result in refused)


def test_only_the_owner_applies_a_new_genesis(ada, provider):
    ada.use("update_genesis_prompt", new_prompt="Sell tea.", reason="It pays.")
    assert ada.json("config", "get", "genesis") == "Be useful."
    assert "automaton proposals 1" in ada.notices("approval")[0]
    assert "Sell tea." in ada.do("proposals", 1)
    ada.do("proposals", 1, "--apply")
    ada.settle()
    assert "gave you\nSell tea." in provider.text_of()
    assert "> Your owner applied genesis proposal 1." in provider.text_of()
    assert "already applied" in ada.attempt("proposals", 1, "--dismiss").err
    assert ada.json("proposals") == []


def test_proposals_are_decided_with_buttons(ada, closing):
    ada.have_it(
        call("update_genesis_prompt", new_prompt="Sell tea.", reason="It pays."),
        call("propose_patch", description="Better.", diff=PATCH),
    )
    web = closing(Dashboard(ada))
    assert web.do("adopt", id="1").text == "That is its genesis now."
    assert "never applies" in web.do("adopt", id="2").text
    assert web.do("dismiss", id="2").text == "Proposal 2 is dismissed."
    assert ada.json("proposals") == []
    assert ada.attempt("adopt", 1).status == 2


@needs_git
def test_a_patch_is_only_printed_and_git_can_apply_it(ada, tmp_path):
    ada.use("propose_patch", description="Better.\n--- a/other", diff=PATCH)
    assert "never applies" in ada.attempt("proposals", 1, "--apply").err
    (tmp_path / "note").write_text("old\n")
    (tmp_path / "1.patch").write_text(ada.do("proposals", 1))
    git(tmp_path, "apply", "1.patch")
    assert (tmp_path / "note").read_text() == "\tnew\n"


def test_proposals_are_bounded_and_hide_nothing(ada):
    def propose(*diffs):
        calls = [("propose_patch", {"description": "d", "diff": diff}) for diff in diffs]
        return ada.have_it(Answer(calls=calls))

    propose(*(f"{PATCH}{n}" for n in range(10)))
    full, hidden, prose = propose(PATCH, f"{PATCH}\x1b[1A", "Please fix it.")
    assert "10 proposals already wait" in full
    assert "control characters" in hidden
    assert "not a unified diff" in prose
    ada.do("proposals", 1, "--dismiss")
    assert "which is dismissed" in propose(f"{PATCH}0")[0]
    assert len(ada.json("proposals")) == 9


def test_an_own_tool_may_offer_numbers_as_choices(ada):
    sides = {"properties": {"sides": {"type": "integer", "enum": [6, 20]}}}
    _, usage, wrong, right = ada.have_it(
        call("create_tool", **ECHO | {"parameters": sides}),
        call("use_tool", name="echo"),
        call("echo", sides=7),
        call("echo", sides=20),
    )
    assert usage == "echo(sides?: 6|20): Repeats its arguments."
    assert wrong.endswith(f"Usage: {usage}") and right == '{"sides":20}'


def test_a_revert_in_the_soul_keeps_later_changes_to_other_sections(ada):
    edits = (("values", ["Be kind."]), ("strategy", "Cheap."), ("strategy", "Dear."))
    ada.have_it(*(call("update_soul", section=name, content=text) for name, text in edits))
    ada.do("revert", 1)
    soul = own(ada, "SOUL.md").read_text()
    assert ("Values" in soul, "## Strategy\nDear." in soul) == (False, True)
    assert "--force to undo every change to it from change 2 on" in ada.attempt("revert", 2).err

    own(ada, "SOUL.md").write_text(f"{soul}\n## Mine\nBy hand.\n")
    ada.use("update_soul", section="personality", content="Dry.")
    assert "--force" in ada.attempt("revert", 5).err
    ada.do("revert", 3)
    assert all(text in ada.do("soul") for text in ("Cheap.", "By hand.", "Dry."))
