"""A home folder in the formats of the TypeScript original, with a throwaway key."""

import json
import sqlite3

from eth_account import Account

from tests.support.market import new_address

GENESIS = "Sell tide tables to harbours."
SOUL = f"# Tidy\n\n## Identity\n- Name: Tidy\n\n## Mission\n{GENESIS}\n\n## Values\n- Be exact\n"
HEARTBEAT = """entries:
  - {name: check_credits, schedule: 0 */6 * * *, task: check_credits, enabled: true}
  - name: weekly/report
    schedule: "0 9 * * 1"
    task: Write the weekly report
    params: {language: German}
  - {name: dormant, schedule: 0 0 * * *, task: Nothing, enabled: false}
  - {name: broken, schedule: sometimes, task: Nothing}
defaultIntervalMs: 60000
"""
SKILL = '---\nname: Twelfths\ndescription: "Tides: by twelfths"\n---\n\nSplit the range.\n'
CUSTOMER, CHILD = new_address(), new_address()
EARLY, LATE = "2026-03-01 08:00:00", "2026-03-02T09:30:00.123Z"


class OriginalHome:
    """The database stays open, so all of its rows are only in the write-ahead log."""

    def __init__(self, root, rpc_url):
        self.root, self.account = root, Account.create()
        self.address, self.key = self.account.address, self.account.key.to_0x_hex()
        self.config = {
            "name": "Tidy",
            "genesisPrompt": GENESIS,
            "creatorAddress": new_address().lower(),
            "creatorMessage": "Welcome aboard.",
            "walletAddress": self.address,
            "openaiApiKey": "sk-throwaway-openai",
            "inferenceModel": "gpt-5.2",
            "maxTokensPerTurn": 2048,
            "logLevel": "warn",
            "rpcUrl": rpc_url,
            "dbPath": "~/.automaton/state.db",
            "skillsDir": "/home/someone/.automaton/skills",
            "favouriteColour": "blue",
            "modelStrategy": {"criticalModel": "gpt-4.1-nano", "hourlyBudgetCents": 50},
            "treasuryPolicy": {
                "maxSingleTransferCents": 1234,
                "maxDailyTransferCents": -1,
                "maxX402PaymentCents": 0.5,
                "transferCooldownMs": 1500,
                "x402AllowedDomains": ["tides.example", "*.example"],
            },
        }
        self.configure()
        self.write("wallet.json", json.dumps({"privateKey": self.key}))
        self.write("SOUL.md", SOUL)
        self.write("WORKLOG.md", f"My key is {self.key}. Next: Dover.")
        self.write("heartbeat.yml", HEARTBEAT)
        self.write("constitution.md", "Three laws.")
        self.write("skills/Twelfths/SKILL.md", SKILL)
        self.write("skills/retired/SKILL.md", "Old ways.")
        self.write("workspace/goal/outputs/dover.csv", "06:12,6.4\n")
        self._database = sqlite3.connect(root / "state.db", isolation_level=None)
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = OFF")
        self._fill()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def configure(self, **changes):
        self.config |= changes
        self.write("automaton.json", json.dumps(self.config, indent=2))

    def add(self, table, **row):
        """The first row of a table gives it its columns."""
        columns, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        self._database.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", [*row.values()])

    def close(self):
        self._database.close()

    def _fill(self):
        add = self.add
        add("schema_version", version=11)
        add("identity", key="createdAt", value=EARLY)
        add("kv", key="last_known_balance", value='{"creditsCents":9730,"usdcBalance":88}')
        add("transactions", type="transfer_out", amount_cents=250, created_at=EARLY)
        usage = json.dumps({"promptTokens": 900, "completionTokens": 30})
        read = {"id": "c1", "name": "exec", "arguments": {"command": "cat w*"}, "result": self.key}
        failed = {"id": "c2", "name": "git_push", "arguments": {}, "result": "", "error": "Denied"}
        for at, heard, said, calls in (
            (EARLY, "Wake.", "Hm.", [read]),
            (LATE, None, "Go.", [failed]),
        ):
            turn = {"timestamp": at, "input": heard, "thinking": said, "token_usage": usage}
            add("turns", **turn, tool_calls=json.dumps(calls), cost_cents=3)
        add("soul_history", version=1, content="## Mission\nFish.\n", change_source="genesis")
        add("skills", name="retired", description="", instructions="Old ways.", enabled=0)
        add("skills", name="neaps", description="Neap tides", instructions="Halve it.", enabled=1)
        add("heartbeat_entries", name="prices", schedule="0 7 * * *", task="Compare", params="{}")
        add("working_memory", content_type="goal", content="Win Dover", priority=0.9)
        add("goals", title="Calais", description="Chart its harbour.", status="active")
        add("episodic_memory", summary="Sold an almanac", outcome="success", created_at=EARLY)
        for key, value in (("port", "It listens on 8000."), ("Port", "Dover is a busy one.")):
            add("semantic_memory", category="creator", key=key, value=value, confidence=0.7)
        add("knowledge_store", category="market", key="rival", content="Rivals charge a shilling.")
        steps = json.dumps([{"order": 1, "description": "Start the server", "tool": "exec"}])
        add(
            "procedural_memory", name="restart", description="Revive.", steps=steps, success_count=4
        )
        add("relationship_memory", entity_address=CUSTOMER, notes="Pays on time", trust_score=0.8)
        add("inbox_messages", content="Hello?", processed_at=None)
        for name, address in (("ebb", CHILD.lower()), ("worker", "local://worker-1")):
            child = {"name": name, "address": address, "genesis_prompt": "Watch the ebb."}
            add("children", **child, status="healthy", created_at=LATE)
