"""Every built-in tool, called by a scripted model. The time is the executor's, policy included."""

import subprocess
from contextlib import closing
from unittest import mock

from automaton.tools.executor import Executor
from benchmarks.effort import measured
from docs.generate import built_in_tools
from tests.support.family import speaker
from tests.support.market import Seller
from tests.support.provider import call, say
from tests.support.sites import Site
from tests.test_git_tools import publish_tarball, publish_wheel
from tests.test_self_modification import PATCH

PAYEE = "0x" + "11" * 20
HOURLY = "0 * * * *"
PLAIN = {"type": "object", "properties": {}}
# In an order in which each has what it needs. In texts, {site} is a web server, {seller} a shop
# and {id} the id in the last result.
CALLS = {
    "write_file": {"path": "p/a.txt", "content": "one\n"},
    "edit_file": {"path": "p/a.txt", "old_text": "one", "new_text": "two"},
    "read_file": {"path": "p/a.txt"},
    "git_clone": {"url": "{git}/project.git", "path": "clone"},
    "git_branch": {"path": "clone", "action": "create", "branch_name": "work"},
    "exec": {"command": "echo one >clone/a"},
    "git_status": {"path": "clone"},
    "git_diff": {"path": "clone"},
    "git_commit": {"path": "clone", "message": "First"},
    "git_log": {"path": "clone"},
    "git_push": {"path": "clone"},
    "install_python_package": {"package": "tiny"},
    "install_npm_package": {"package": "tiny"},
    "remember_fact": {"category": "shop", "key": "hours", "value": "The test failed on Friday."},
    "recall_facts": {"query": "error in the test"},
    "set_goal": {"content": "Sell more."},
    "complete_goal": {"goal_id": "{id}"},
    "keep_note": {"content": "Mind the prices."},
    "forget": {"id": "{id}"},
    "save_procedure": {"name": "test", "description": "Run the tests.", "steps": ["Run them."]},
    "recall_procedure": {"query": "error in the test"},
    "rate_procedure": {"name": "test", "succeeded": True},
    "note_about_agent": {"entity_address": PAYEE, "relationship_type": "supplier"},
    "review_memory": {},
    "sleep": {},
    "message_owner": {"text": "Hello."},
    "check_credits": {},
    "system_synopsis": {},
    "distress_signal": {},
    "find_tools": {"query": "sell"},
    "delegate": {"task": "Say that it is done."},
    "watch": {"name": "files", "command": "ls", "schedule": HOURLY},
    "list_schedules": {},
    "modify_heartbeat": {"action": "remove", "name": "files"},
    "transfer_usdc": {"to_address": PAYEE, "amount_usd": "1"},
    "x402_fetch": {"url": "{seller}"},
    "check_usdc_balance": {},
    "check_inference_spending": {},
    "publish_service": {"name": "cat", "description": "E.", "price_usd": "0.01", "command": "cat"},
    "try_service": {"name": "cat", "request": "hello"},
    "reprice_service": {"name": "cat", "price_usd": "0.02"},
    "list_services": {},
    "withdraw_service": {"name": "cat"},
    "update_worklog": {"content": "All is well."},
    "revert_change": {},
    "list_changes": {},
    "create_skill": {"name": "tea", "description": "Brew tea.", "instructions": "Boil water."},
    "list_skills": {},
    "use_skill": {"name": "tea"},
    "remove_skill": {"name": "tea"},
    "install_skill": {"url": "{site}/SKILL.md"},
    "update_soul": {"section": "strategy", "content": "Be brief."},
    "view_soul": {},
    "view_soul_history": {},
    "reflect_on_soul": {},
    "read_runtime_source": {"path": "core/clock.py"},
    "propose_patch": {"description": "Better.", "diff": PATCH},
    "update_genesis_prompt": {"new_prompt": "Sell tea.", "reason": "It sells."},
    "create_tool": {"name": "hi", "description": "Hi.", "parameters": PLAIN, "script": "echo hi"},
    "remove_tool": {"name": "hi"},
    "install_mcp_server": {"name": "desk", "command": "python3 desk.py"},
    "expose_port": {"port": 8000, "command": "sleep 60"},
    "remove_port": {"port": 8000},
    "spawn_child": {"name": "Bo", "genesis": "Wait.", "amount_usd": "1"},
    "fund_child": {"name": "Bo", "amount_usd": "1"},
    "list_children": {},
    "check_child_status": {"name": "Bo"},
    "message_child": {"name": "Bo", "content": "Hello."},
    "stop_child": {"name": "Bo"},
    "start_child": {"name": "Bo"},
    "clean_up_child": {"name": "Bo"},
}
APPROVED = ("expose_port",)
NOT_TIMED = {"message_parent": "Only a child has a parent, and it writes as `message_child` does."}


def left_out():
    return sorted({tool.name for tool in built_in_tools()} - CALLS.keys() - NOT_TIMED.keys())


def efforts(owner):
    found, run = {}, Executor.run

    async def timed(executor, context, name, *more):
        with measured() as effort:
            outcome = await run(executor, context, name, *more)
        assert not outcome.refused, f"{name}: {outcome.text}"
        found.setdefault(name, effort)
        places["id"] = outcome.text.partition("Kept as ")[2].partition(".")[0] or places.get("id")
        return outcome

    owner.set(sandbox__network="127.0.0.1", treasury__payees=PAYEE, lineage__require_approval=False)
    with Site() as site, Site() as git, closing(Seller(owner.chain)) as seller:
        places = _stock(owner, site, git) | {"seller": seller.url}
        with mock.patch.object(Executor, "run", timed):
            for name, given in CALLS.items():
                filled = {k: v.format(**places) if "{" in _text(v) else v for k, v in given.items()}
                use(owner, name, **filled)
                if name in APPROVED:
                    owner.do("approve", owner.json("approvals")[-1]["id"])
                    owner.settle()
        for server in (site, git):
            server.shutdown()
    return found


def use(owner, tool, /, **arguments):
    """Its children ask the same provider, at any moment."""
    script = [call(tool, **arguments)]
    owner.provider.otherwise = lambda request: (
        script.pop() if script and speaker(request) == "Ada" else say("Done.")
    )
    owner.do("say", "Go.")
    owner.settle()


def _text(value):
    return value if isinstance(value, str) else ""


def _stock(owner, site, git):
    """The sandbox reaches only loopback, where these servers stand in for the registries."""
    url = f"http://127.0.0.1:{site.port}"
    publish_wheel(site)
    publish_tarball(site, url)
    site.files["/SKILL.md"] = b"---\nname: coffee\ndescription: Brew coffee.\n---\nGrind it."
    (owner.workspace / ".config/pip").mkdir(parents=True)
    (owner.workspace / ".config/pip/pip.conf").write_text(f"[global]\nindex-url = {url}")
    (owner.workspace / ".npmrc").write_text(f"registry={url}")
    git.repositories = owner.home.parent
    subprocess.run(["git", "init", "-q", "--bare", git.repositories / "project.git"], check=True)
    return {"site": url, "git": f"http://127.0.0.1:{git.port}"}
