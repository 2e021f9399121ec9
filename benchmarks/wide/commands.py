"""Every command, each in a process of its own."""

import json
import os
import shlex
import signal
import subprocess
import sys

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.features.shop.ports import ExposedPort, ExposedPorts
from benchmarks.effort import Effort
from benchmarks.wide.tools import QUERY, two_requests, use
from docs.generate import every_command
from tests.support.owner import wait_until

READ_IT_ALL = (
    *("audit --verify", "doctor", "ledger", "backup", "restore"),  # Their job is the history.
    "withdraw",  # It checks every page of the books before it trusts them.
    "retire",  # It counts the results that buyers can still collect.
    "disconnect",  # It removes all that the chat has left.
)
SERVERS = ("web", "practice serve")
NOT_TIMED = {
    "close-order": "It needs an order that a restore left in doubt, and changes one row.",
    "connect matrix": "It needs a homeserver, and writes what `connect telegram` does.",
    "supervise": "It is `run`, kept alive in a pod. `benchmarks.fleet` measures it.",
}
# In an order in which each has what it needs. They run in the folder above the home.
WHILE_RUNNING = ["say Hello. --wait", "chat", "go-live --yes", "go-live"]
LINES = [
    *("status", "logs", "logs --json", "notices", "audit", "audit --verify", "report"),
    *("report --days 7", "ledger", "ledger --json", "ledger --format csv"),
    *("ledger --format beancount", "say Hello.", "jobs", "jobs 1", "say Here. --file lines.jsonl"),
    *("run --until-idle", "fund 5", "fund --take 1"),
    *("key OPENAI_API_KEY", "config get name", "config set pace.max_turns 50", "config list"),
    *(
        "reconcile",
        "wallet show",
        "wallet export key.json",
        "approvals",
        "deny {denied}",
        "approve {approved}",
    ),
    *("cancel", "ports", "ports --close 8001", "orders", "services"),
    "services --all",
    "services show shout",
    "services publish echo --description Echo. --price 0.01 --command cat",
    *("services show echo", "services withdraw echo", "memory list", "memory list --archived"),
    *(f"memory search '{QUERY}'", "memory import lines.jsonl", "memory forget tea-1"),
    *("memory add 'Bill on Fridays.'", "skills add ./SKILL.md --yes", "skills list"),
    *("skills remove mate --yes", "soul", "soul --history", "constitution", "changes"),
    *("market", "market weather"),
    *("packages list", "packages remove --all"),
    *("changes 2", "revert 2 --force", "proposals", "proposals 1 --dismiss"),
    *("secrets add TOKEN --hosts 127.0.0.1", "secrets list", "secrets remove TOKEN"),
    *("mcp add rogue --command {rogue}", "mcp refresh rogue", "mcp list", "mcp remove rogue"),
    *("screen lines.jsonl", "children", "children history Cy", "children clean-up Cy --yes"),
    *("identity", "messages", "messages show 1", "messages send {payee} Hello. --url {door}"),
    *("notify add {webhook} --name hook", "notify list", "notify test", "notify remove hook"),
    *("key TELEGRAM_BOT_TOKEN", "connect telegram --api-url {telegram}", "disconnect telegram"),
    *("doctor", "metrics", "autostart", "conway login", "conway status", "conway reconcile"),
    "go-live withdraw --to {payee} --yes",
    *("conway top-up 5 --yes", "conway models", "conway register", "conway sandbox create --yes"),
    *("conway sandbox list", "conway sandbox port {sandbox} 8402"),
    *("conway sandbox read {sandbox} /note", "conway sandbox delete {sandbox} --yes"),
    "import {original} --rpc-url {rpc} --conway-url {conway} --home imported",
    "conway withdraw --to {payee} --amount 1 --yes",
    *("fleet status", "fleet pause", "fleet stop", "fleet resume --yes"),
    *("web --port 0 --json", "practice serve --port 0 --json --home practice"),
    *("practice faucet {payee} 1 --port {port}", "pause", "resume", "stop", "backup ada.age"),
    *("restore ada.age --home restored", "withdraw --to {payee} --amount 1 --yes"),
    *("retire --to {payee} --yes", "demo"),
    "practice trial --model openai:gpt-5.2 --base-url {model} --days 3 --page trial.html --yes",
    "init --name Bo --genesis Wait. --model openai:gpt-5.2 --base-url {model} --yes --home other",
]


def left_out():
    lines = [shlex.split(line) for line in (*WHILE_RUNNING, *LINES, *NOT_TIMED)]
    commands = sorted((words for words, _ in every_command()), key=len, reverse=True)
    covered = {next(c for c in commands if tuple(line[: len(c)]) == c) for line in lines}
    return sorted(" ".join(words) for words in set(commands) - covered)


def efforts(owner, places):
    _prepare(owner)
    places["denied"], places["approved"] = two_requests(owner)
    agent = owner.start("run", stdout=subprocess.DEVNULL)
    wait_until(lambda: owner.status["process_running"])
    found = {line: _effort(owner, line) for line in WHILE_RUNNING}
    agent.terminate()
    agent.wait()
    return found | {_label(line): _effort(owner, line.format(**places)) for line in LINES}


def _label(line):
    return line.partition(" {")[0].partition(" --description")[0].partition(" --name")[0]


def _prepare(owner):
    folder = owner.home.parent
    owner.set(shop__public_url=f"http://127.0.0.1:{owner.json('config', 'get', 'shop.port')}")
    (folder / "lines.jsonl").write_text(json.dumps({"id": "tea-1", "text": "Tea is at four."}))
    (folder / "SKILL.md").write_text("---\nname: mate\ndescription: Brew mate.\n---\nSteep it.")
    ExposedPorts(Core(Home.at(owner.home))).add(ExposedPort(8001, "sleep 600", 0))
    use(owner, "spawn_child", name="Cy", genesis="Wait.", amount_usd="1")
    use(owner, "stop_child", name="Cy")


def _effort(owner, line):
    steps = owner.home.parent / "steps"
    environment = {
        "AUTOMATON_HOME": str(owner.home),
        "AUTOMATON_PASSPHRASE": "correct horse",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.effort", steps, *shlex.split(line)],
        cwd=owner.home.parent,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE if line.startswith(SERVERS) else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdin.write(b"a-line-of-input\n")
        process.stdin.close()
        if process.stdout:
            assert process.stdout.readline(), line
            process.send_signal(signal.SIGINT)
        complaint = process.stderr.read().decode()
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{line}: {complaint}"
    return Effort(used.ru_utime + used.ru_stime, int(steps.read_text()))
