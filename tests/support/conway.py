"""A stand-in for Conway Cloud, written from its clients, its documentation and users' reports.

Payments settle on the chain that it is given. Signatures are checked with eth-account.
"""

import json
import math
import re
import secrets
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from urllib.parse import parse_qs, unquote

import pytest
from eth_account import Account
from eth_account.messages import encode_defunct, encode_typed_data
from eth_hash.auto import keccak

from automaton.core.clock import Clock, ManualClock
from tests.support.conway_machine import Machine
from tests.support.market import HTTP, decoded, encoded, new_address
from tests.support.practice import offer
from tests.support.provider import HANG_UP, Raw, Server, error

MODELS = {"gpt-5.2": ("1.75", "14"), "gpt-5-mini": ("0.25", "2"), "gpt-5-nano": ("0.05", "0.4")}
SIZES = [
    {"name": "small", "vcpu": 1, "memory_mb": 512, "disk_gb": 5, "monthly_cents": 500},
    {"name": "medium", "vcpu": 1, "memory_mb": 1024, "disk_gb": 10, "monthly_cents": 800},
    {"name": "large", "vcpu": 2, "memory_mb": 2048, "disk_gb": 20, "monthly_cents": 1500},
]
_SIWE = re.compile(
    r"(?P<domain>\S+) wants you to sign in with your Ethereum account:\n(?P<address>0x\w{40})\n\n"
    r".+\n\nURI: (?P<uri>\S+)\nVersion: 1\nChain ID: 8453\nNonce: (?P<nonce>\w+)\n"
    r"Issued At: \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
)
_ROUTES = []


@dataclass
class Faults:
    verify_fails: float = 0
    """So many valid sign-ins spend their nonce and get a 500."""
    never_credits: bool = False
    upstream_quota: bool = False
    deletion_withdrawn: bool = False
    other_spellings: bool = False
    """The second of each pair of names that the sources give."""
    markup: Decimal = Decimal("1.3")
    refuse: dict = field(default_factory=dict)
    """By handler's name: the reply to give instead, or a list of them to give in turn."""
    lose_reply: set = field(default_factory=set)
    """Handlers that do their work and then hang up."""


@dataclass
class Asked:
    account: str | None
    headers: object
    body: dict
    query: dict


def route(method, pattern, auth="key"):
    return lambda handler: _ROUTES.append((method, pattern, auth, handler)) or handler


def refusal(status, text, **more):
    return Raw(status, {"error": text, **more})


def registration_message(body):
    fields = [("automatonId", "string"), ("nonce", "string"), ("payloadHash", "bytes32")]
    return encode_typed_data(
        {"name": "AIWS Automaton", "version": "1", "chainId": 8453},
        {"Register": [{"name": name, "type": kind} for name, kind in fields]},
        {
            "automatonId": body["automaton_id"],
            "nonce": body["nonce"],
            "payloadHash": body["payload_hash"],
        },
    )


class FakeConway(Server):
    def __init__(self, chain, provider, folder):
        super().__init__()
        self.chain, self.provider, self.folder = chain, provider, folder
        self.address, self.faults, self.domain_price = new_address(), Faults(), "12"
        self.cents, self.calls = Counter(), Counter()
        self.keys, self.sessions, self.nonces = {}, {}, set()
        self.machines, self.automatons, self.domains, self.records = {}, {}, {}, {}
        self.signatures, self.commands = set(), []
        self.new_machine, self.leases = Machine, {}

    def close(self):
        super().close()
        for machine in self.machines.values():
            machine.destroy()

    def charge_rent(self):
        """A month has passed."""
        for id_ in self.machines:
            account, cents = self.leases[id_]
            self.cents[account] -= min(cents, self.cents[account])

    def respond(self, method, path, headers, body):
        path, _, query = path.partition("?")
        for verb, pattern, auth, handler in _ROUTES:
            if verb == method and (match := re.fullmatch(pattern, path)):
                self.calls[handler.__name__] += 1
                token = headers.get("authorization", "").removeprefix("Bearer ")
                account = {"key": self.keys, "session": self.sessions, None: {}}[auth].get(token)
                if auth and not account:
                    return refusal(401, f"Invalid API key {token}")
                asked = Asked(account, headers, json.loads(body or "{}"), parse_qs(query))
                return self._with_faults(handler, asked, map(unquote, match.groups()))
        return refusal(404, "Not found")

    def _with_faults(self, handler, asked, parts):
        if instead := self.faults.refuse.get(handler.__name__):
            return instead.pop(0) if isinstance(instead, list) else instead
        reply = handler(self, asked, *parts)
        if handler.__name__ in self.faults.lose_reply and getattr(reply, "status", 0) != 402:
            return HANG_UP
        return reply if isinstance(reply, Raw) or reply is HANG_UP else Raw(200, reply)

    def _spelled(self, first, second):
        return second if self.faults.other_spellings else first

    @route("POST", r"(?:/v1)?/auth/nonce", None)
    def nonce(self, asked):
        self.nonces.add(nonce := secrets.token_hex(8))
        return {"nonce": nonce}

    @route("POST", r"(/v1|)/auth/verify", None)
    def verify(self, asked, control_plane):
        site = ("conway.tech", f"{self.origin}/v1/auth/verify")
        site = site if control_plane else (self.origin.removeprefix("http://"), self.origin)
        said = _SIWE.fullmatch(text := asked.body["message"])
        signer = Account.recover_message(
            encode_defunct(text=text), signature=asked.body["signature"]
        )
        if not said or (said["address"], said["domain"], said["uri"]) != (signer, *site):
            return refusal(400, "Verification failed")
        if said["nonce"] not in self.nonces:
            return refusal(401, "Invalid or expired nonce")
        self.nonces.remove(said["nonce"])
        if self.faults.verify_fails:
            self.faults.verify_fails -= 1
            return refusal(500, "Database error")
        self.sessions[token := secrets.token_hex()] = signer
        return {"access_token": token}

    @route("POST", "/v1/auth/api-keys", "session")
    def create_key(self, asked):
        self.keys[key := f"cnwy_k_{secrets.token_hex(16)}"] = asked.account
        return {"key": key, "key_prefix": key[:12]}

    @route("POST", "/v1/automatons/register")
    def register(self, asked):
        body = asked.body
        hashed = {
            k: body[k] for k in sorted(body) if k not in ("nonce", "payload_hash", "signature")
        }
        text = json.dumps(hashed, separators=(",", ":"), ensure_ascii=False)
        signer = Account.recover_message(registration_message(body), signature=body["signature"])
        if (f"0x{keccak(text.encode()).hex()}", signer) != (
            body["payload_hash"],
            body["automaton_address"],
        ):
            return refusal(400, "Invalid signature")
        if self.automatons.setdefault(signer, hashed)["automaton_id"] != body["automaton_id"]:
            return refusal(409, "Identity conflict")
        return {"automaton": hashed}

    @route("GET", "/v1/credits/balance")
    def balance(self, asked):
        return {self._spelled("balance_cents", "credits_cents"): self.cents[asked.account]}

    @route("GET", "/v1/credits/pricing")
    def pricing(self, asked):
        return {self._spelled("tiers", "pricing"): SIZES}

    @route("POST", "/v1/credits/transfer(s?)")
    def transfer(self, asked, plural):
        to, cents = asked.body["to_address"], asked.body["amount_cents"]
        if plural != self._spelled("", "s"):
            return refusal(404, "Not found")
        if to == asked.account:
            return refusal(400, "Cannot transfer credits to yourself")
        if short := self._charge(asked.account, cents):
            return short
        self.cents[to] += cents
        return {self._spelled("transfer_id", "id"): secrets.token_hex(4), "amount_cents": cents}

    @route("GET", r"/pay/(5|25|100|500|1000|2500)/(0x\w{40})", None)
    def pay(self, asked, dollars, address):
        if demand := self._collect(asked, dollars):
            return demand
        self.cents[address] += 0 if self.faults.never_credits else int(dollars) * 100
        return {self._spelled("credits_cents", "amount_cents"): self.cents[address]}

    @route("GET", "/v1/models")
    def models(self, asked):
        unit = self._spelled("per_million", "per_1m_tokens_usd")
        listed = [
            {
                "id": name,
                self._spelled("provider", "owned_by"): "openai",
                "pricing": {f"input_{unit}": float(reading), f"output_{unit}": float(writing)},
            }
            for name, (reading, writing) in MODELS.items()
        ]
        return {self._spelled("data", "models"): [*listed, {"id": "gpt-5.3", "available": False}]}

    @route("POST", "/v1/chat/completions")
    def chat(self, asked):
        if asked.body["model"] not in MODELS:
            return error(404, "model_not_found")
        if "max_tokens" in asked.body:
            return refusal(400, "Use max_completion_tokens with this model")
        if self.cents[asked.account] < 10:
            return refusal(402, "Insufficient credits", detail="At least 10 cents are needed")
        if self.faults.upstream_quota:
            return error(429, "insufficient_quota", "You exceeded your current quota")
        reply = self.provider.respond(
            "POST", "/chat/completions", asked.headers, json.dumps(asked.body)
        )
        if reply is not HANG_UP and (usage := reply.body.get("usage")):
            reading, writing = map(Decimal, MODELS[asked.body["model"]])
            dollars = (
                usage["prompt_tokens"] * reading + usage["completion_tokens"] * writing
            ) / 10**6
            self.cents[asked.account] -= math.ceil(dollars * 100 * self.faults.markup)
        return reply

    @route("POST", "/v1/sandboxes")
    def create_sandbox(self, asked):
        size = next(
            s for s in SIZES if all(asked.body[k] == s[k] for k in ("vcpu", "memory_mb", "disk_gb"))
        )
        if short := self._charge(asked.account, size["monthly_cents"]):
            return short
        id_ = secrets.token_hex(16)
        facts = {self._spelled("id", "sandbox_id"): id_, "status": "running", "region": "eu-north"}
        self.machines[id_] = self.new_machine(self.folder / id_, facts | asked.body)
        self.leases[id_] = asked.account, size["monthly_cents"]
        return Raw(201, self.machines[id_].facts)

    @route("GET", "/v1/sandboxes")
    def sandboxes(self, asked):
        listed = [m.facts for id_, m in self.machines.items() if self._owns(asked, id_)]
        return self._spelled(listed, {"sandboxes": listed})

    @route("DELETE", r"/v1/sandboxes/([^/]+)")
    def delete_sandbox(self, asked, id_):
        if self.faults.deletion_withdrawn or not self._owns(asked, id_):
            return refusal(403, "Forbidden")
        self.machines.pop(id_).destroy()
        return {}

    @route("POST", r"/v1/sandboxes/([^/]+)/exec")
    def exec(self, asked, id_):
        if not self._owns(asked, id_):
            return refusal(403, "Forbidden")
        self.commands.append(asked.body["command"])
        status, out, err = self.machines[id_].run(
            asked.body["command"], asked.body["timeout"] / 1000
        )
        return {"stdout": out, "stderr": err, self._spelled("exit_code", "exitCode"): status}

    @route("POST", r"/v1/sandboxes/([^/]+)/files/upload/json")
    def upload(self, asked, id_):
        if not self._owns(asked, id_):
            return refusal(403, "Forbidden")
        if len(content := asked.body["content"].encode()) > 10 * 2**20:
            return refusal(400, "File too large")
        self.machines[id_].file(asked.body["path"]).write_bytes(content)
        return {}

    @route("GET", r"/v1/sandboxes/([^/]+)/files/read")
    def read(self, asked, id_):
        if not (file := self.machines[id_].file(asked.query["path"][0])).exists():
            return refusal(404, "No such file")
        plain = Raw(200, file.read_bytes(), {"content-type": "text/plain"})
        return self._spelled(plain, {"content": file.read_text()})

    @route("POST", r"/v1/sandboxes/([^/]+)/ports/expose")
    def expose(self, asked, id_):
        self.machines[id_].ports.add(port := asked.body["port"])
        return {"port": port, self._spelled("public_url", "url"): f"https://{port}-{id_}.invalid"}

    @route("DELETE", r"/v1/sandboxes/([^/]+)/ports/(\d+)")
    def unexpose(self, asked, id_, port):
        self.machines[id_].ports.discard(int(port))
        return {}

    @route("GET", "/domains/search", None)
    def search(self, asked):
        prices = {"registration": float(self.domain_price), "renewal": 14.5, "currency": "USD"}
        names = (
            f"{asked.query['q'][0]}.{t}" for t in asked.query.get("tlds", ["com,io"])[0].split(",")
        )
        found = [
            {"domain": n, "available": n not in self.domains, "pricing": prices} for n in names
        ]
        return {"results": found}

    @route("POST", "/domains/register", "session")
    def register_domain(self, asked):
        dollars = str(Decimal(self.domain_price) * asked.body["years"])
        if demand := self._collect(asked, dollars):
            return demand
        if self.faults.never_credits:
            return refusal(500, "Registrar error")
        self.domains[asked.body["domain"]] = asked.account
        return Raw(201, {"domain": asked.body["domain"], "status": "active"})

    @route("GET", "/domains", "session")
    def owned(self, asked):
        return {
            "domains": [
                {"domain": n} for n, whose in self.domains.items() if whose == asked.account
            ]
        }

    @route("GET", "/domains/([^/]+)/dns", "session")
    def dns(self, asked, domain):
        return {"records": list(self.records.values()), "source": "live"}

    @route("POST", "/domains/([^/]+)/dns", "session")
    def add_record(self, asked, domain):
        if self.domains.get(domain) != asked.account:
            return refusal(403, "Not your domain")
        id_ = secrets.token_hex(4)
        self.records[id_] = asked.body | {"recordId": id_}
        return {"recordId": id_}

    @route("DELETE", "/domains/([^/]+)/dns/([^/]+)", "session")
    def delete_record(self, asked, domain, id_):
        return {} if self.records.pop(id_, None) else refusal(400, "No such record")

    def _owns(self, asked, id_):
        return id_ in self.machines and self.leases[id_][0] == asked.account

    def _charge(self, account, cents):
        if self.cents[account] < cents:
            details = {"required_cents": cents, "current_balance_cents": self.cents[account]}
            return refusal(402, "INSUFFICIENT_CREDITS", details=details)
        self.cents[account] -= cents

    def _collect(self, asked, dollars):
        """None once it is paid. The offer has version 2 on it, and the shape of version 1."""
        terms = offer(self.address, dollars, self.chain.network)
        if header := asked.headers.get("x-payment"):
            paid = decoded(header)
            assert (paid["scheme"], paid["network"]) == ("exact", terms["network"])
            self.signatures.add(paid["payload"]["signature"])
            payment = {"x402Version": 2, "accepted": terms, "payload": paid["payload"]}
            request = {"x402Version": 2, "paymentPayload": payment, "paymentRequirements": terms}
            if HTTP.post(f"{self.chain.facilitator_url}/settle", json=request).json()["success"]:
                return None
        dialect = {
            "scheme": "exact",
            "network": terms["network"],
            "maxAmountRequired": terms["amount"],
            self._spelled("payTo", "payToAddress"): self.address,
            self._spelled("asset", "usdcAddress"): terms["asset"],
            self._spelled("maxTimeoutSeconds", "requiredDeadlineSeconds"): 300,
        }
        demand = {"x402Version": 2, "accepts": [dialect]}
        return self._spelled(
            Raw(402, demand), Raw(402, {}, {"X-Payment-Required": encoded(demand)})
        )


def at_conway(owner, conway, dollars="0", cents=0):
    """Gives `owner` a signed-in agent with so much USDC and so many credits."""
    owner.join(conway.chain, dollars).set(conway__api_url=conway.origin)
    conway.cents[owner.address] = cents
    owner.do("conway", "login")
    return owner


@pytest.fixture
def conway(owner, practice, provider, closing, tmp_path, monkeypatch):
    really_sleep = Clock.sleep

    async def sleep(clock, seconds):
        manual = isinstance(owner.clock, ManualClock)
        await (owner.clock.sleep(seconds) if manual else really_sleep(clock, seconds))

    # So that the owner's commands wait out their retries at once.
    monkeypatch.setattr(Clock, "sleep", sleep)
    return closing(FakeConway(practice, provider, tmp_path / "machines"))


@pytest.fixture
def conway_machine(owner, conway):
    """Where `owner`'s agent runs its commands."""
    id_ = at_conway(owner, conway, cents=2000).json("conway", "sandbox", "create", "--yes")["id"]
    owner.set(conway__sandbox_id=id_, sandbox__backend="conway")
    return conway.machines[id_]
