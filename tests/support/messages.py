"""Those who write to an agent, and a relay. They sign and check with eth-account, not our code."""

import json
import re
from datetime import UTC, datetime

from eth_account import Account
from eth_account.messages import encode_defunct
from eth_utils import keccak

from tests.support.market import HTTP
from tests.support.provider import Raw, Server


def sending(fields):
    content = fields["content"]
    is_hex = re.fullmatch("0x[0-9a-fA-F]*", content)
    hashed = keccak(hexstr=content) if is_hex else keccak(text=content)
    return encode_defunct(text=f"Conway:send:{fields['to']}:0x{hashed.hex()}:{fields['signed_at']}")


def signer_of(statement, signature):
    return Account.recover_message(statement, signature=signature).lower()


def door_of(agent):
    return re.search(r"at (http\S+)\.$", agent.do("messages", "--tail", 0))[1]


class Correspondent:
    def __init__(self, agent, door=None):
        self.agent, self.account, self._door = agent, Account.create(), door
        self.address = self.account.address

    def signed(self, content, *, to=None, age=0):
        moment = datetime.fromtimestamp(self.agent.clock.now() - age, UTC)
        fields = {
            "from": self.address.lower(),
            "to": (to or self.agent.address).lower(),
            "content": content,
            "signed_at": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        }
        signature = self.account.sign_message(sending(fields)).signature.to_0x_hex()
        return fields | {"signature": signature}

    def post(self, fields):
        self._door = self._door or door_of(self.agent)
        return self.agent.during(HTTP.post, f"{self._door}/v1/messages", json=fields)

    def write(self, content, **how):
        return self.post(self.signed(content, **how))

    def fetch(self, receipt):
        url = f"{self._door}/v1/messages/{receipt.json()['id']}"
        return self.agent.during(HTTP.get, url).json()


class FakeRelay(Server):
    """Conway's relay as its client sees it. It also stands in for another agent's door.

    `faults` are the next replies to senders, whose messages it keeps all the same.
    """

    def __init__(self, clock):
        super().__init__()
        self.clock, self.kept, self.faults, self.polls = clock, [], [], []
        self.passes_signatures = False

    def respond(self, method, path, headers, body):
        fields = json.loads(body)
        if path == "/v1/messages/poll":
            return self._poll(headers, fields)
        assert (method, path) == ("POST", "/v1/messages")
        if not self._proves(
            fields["from"], sending(fields), fields["signature"], fields["signed_at"]
        ):
            return Raw(401, {"error": "bad signature"})
        self.kept.append(fields)
        return self.faults.pop(0) if self.faults else Raw(200, {"id": f"m{len(self.kept) - 1}"})

    def _proves(self, address, statement, signature, at):
        assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", at)
        age = self.clock.now() - datetime.fromisoformat(at).timestamp()
        return signer_of(statement, signature) == address and -60 <= age <= 300

    def _poll(self, headers, wanted):
        address, at = headers["x-wallet-address"], headers["x-timestamp"]
        statement = encode_defunct(text=f"Conway:poll:{address}:{at}")
        if not self._proves(address, statement, headers["x-signature"], at):
            return Raw(401, {"error": "bad signature"})
        self.polls.append(wanted)
        start = int(wanted.get("cursor", 0))
        page = [
            self._handed_out(number, fields)
            for number, fields in enumerate(self.kept)
            if number >= start and fields.get("mailbox", fields["to"]) == address
        ][: wanted["limit"]]
        onward = {"next_cursor": str(int(page[-1]["id"][1:]) + 1)} if page else {}
        return Raw(200, {"messages": page, **onward})

    def _handed_out(self, number, fields):
        shown = ["from", "to", "content", *["signature"] * self.passes_signatures]
        times = dict.fromkeys(("signedAt", "createdAt"), fields["signed_at"])
        return {"id": f"m{number}", **{name: fields[name] for name in shown}, **times}


def mail(agent, *fields):
    listed = agent.json("messages", "--tail", 1000)
    rows = [tuple(message[field] for field in fields) for message in listed]
    return rows if len(fields) > 1 else [row[0] for row in rows]


def marked(text, marks="", number=1):
    return f"{text}\n\n-- automaton id={number:032x}{marks}"


def letter_id(fields):
    return re.search(r"id=(\w+)", fields["content"])[1]
