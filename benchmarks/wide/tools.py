"""Every built-in tool, called by a scripted model. The time is the executor's, policy included."""

from unittest import mock

from automaton.agent.executor import Executor
from automaton.plugins.conway.tools import ConwayTools
from benchmarks.effort import measured
from benchmarks.wide.peers import PAYEE
from docs.generate import built_in_tools
from tests.features.persona.test_self_modification import PATCH
from tests.support.family import speaker
from tests.support.market import new_address
from tests.support.provider import call, say

QUERY = "invoice request with status 402"
HOURLY = "0 * * * *"
PLAIN = {"type": "object", "properties": {}}
# In an order in which each has what it needs. Braces name a peer, or the id in the last result.
CALLS = {
    "write_file": {"path": "p/a.txt", "content": "one\n"},
    "edit_file": {"path": "p/a.txt", "old_text": "one", "new_text": "two"},
    "read_file": {"path": "p/a.txt"},
    "web_fetch": {"url": "{site}/SKILL.md"},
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
    "recall_facts": {"query": QUERY},
    "set_goal": {"content": "Sell more."},
    "complete_goal": {"goal_id": "{id}"},
    "keep_note": {"content": "Mind the prices."},
    "forget": {"id": "{id}"},
    "save_procedure": {"name": "test", "description": "Run the tests.", "steps": ["Run them."]},
    "recall_procedure": {"query": QUERY},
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
    "web_search": {"query": QUERY},
    "search_market": {"query": QUERY},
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
    "register_erc8004": {},
    "update_agent_card": {},
    "discover_agents": {},
    "give_feedback": {"agent_id": "{agent}", "score": 5},
    "check_reputation": {"agent_id": "{agent}"},
    "send_message": {"to_address": PAYEE, "content": "Hello.", "url": "{door}"},
    "list_messages": {},
    "list_models": {},
    "topup_credits": {"amount_usd": "5"},
    "transfer_credits": {"to_address": PAYEE, "amount_usd": "1"},
    "create_sandbox": {},
    "list_sandboxes": {},
    "sandbox_exec": {"sandbox_id": "{sandbox}", "command": "true"},
    "delete_sandbox": {"sandbox_id": "{sandbox}"},
    "search_domains": {"query": "ada"},
    "register_domain": {"domain": "ada.test"},
    "manage_dns": {"action": "list", "domain": "ada.test"},
    "spawn_child": {"name": "Bo", "genesis": "Wait.", "amount_usd": "1"},
    "fund_child": {"name": "Bo", "amount_usd": "1"},
    "list_children": {},
    "check_child_status": {"name": "Bo"},
    "message_child": {"name": "Bo", "content": "Hello."},
    "stop_child": {"name": "Bo"},
    "start_child": {"name": "Bo"},
    "clean_up_child": {"name": "Bo"},
}
# Any other request is approved, and timed as it is carried out.
LEFT_WAITING = ("install_skill", "install_mcp_server")
NOT_TIMED = {
    "message_parent": "Only a child has a parent, and it writes as `message_child` does.",
    "read_background": "It needs a command of the same job. `benchmarks.background` times it.",
    "end_background": "It needs a command of the same job. `benchmarks.background` times it.",
}


def left_out():
    every = (*built_in_tools(), *ConwayTools(None).all())
    return sorted({tool.name for tool in every} - CALLS.keys() - NOT_TIMED.keys())


def efforts(owner, places):
    found, run = {}, Executor.run

    async def timed(executor, context, name, *more):
        with measured() as found[name]:
            outcome = await run(executor, context, name, *more)
        assert not outcome.refused, f"{name}: {outcome.text}"
        places["id"] = outcome.text.partition("Kept as ")[2].partition(".")[0]
        return outcome

    def filled(value):
        return value.format(**places) if isinstance(value, str) else value

    with mock.patch.object(Executor, "run", timed):
        for name, given in CALLS.items():
            # Conway runs a command only for an owner who allows public hosts. This one asks none.
            owner.set(sandbox__network="public" if name == "sandbox_exec" else "127.0.0.1")
            use(owner, name, **{key: filled(value) for key, value in given.items()})
            for request in owner.json("approvals"):
                if request["tool"] not in LEFT_WAITING:
                    owner.do("approve", request["id"])
                    owner.settle()
    return found


def two_requests(owner):
    """Have it ask for two payments, and give the numbers of the requests."""
    for _ in range(2):
        use(owner, "transfer_usdc", to_address=new_address(), amount_usd="1")
    return [request["id"] for request in owner.json("approvals")[-2:]]


def use(owner, tool, /, **arguments):
    """Its children ask the same provider, at any moment."""
    script = [call(tool, **arguments)]
    owner.provider.otherwise = lambda request: (
        script.pop() if script and speaker(request) == "Ada" else say("Done.")
    )
    owner.do("say", "Go.")
    owner.settle()
