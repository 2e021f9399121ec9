"""A real Matrix homeserver on loopback, with its usual rate limits, and its users."""

import json
import secrets
import subprocess
import time
from urllib.parse import quote

import httpx2

from automaton.core.serving import free_port
from tests.support.owner import wait_until


class Synapse:
    def __init__(self, program, folder):
        folder.mkdir()
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        settings = {
            "server_name": "localhost",
            "report_stats": False,
            "pid_file": str(folder / "pid"),
            "signing_key_path": str(folder / "signing.key"),
            "media_store_path": str(folder / "media"),
            "database": {"name": "sqlite3", "args": {"database": str(folder / "db")}},
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            # Faster than the usual one in five seconds, but bursts still get 429.
            "rc_message": {"per_second": 5, "burst_count": 10},
        }
        (file := folder / "homeserver.yaml").write_text(json.dumps(settings))
        self._command = [program, "-c", file]
        subprocess.run([*self._command, "--generate-keys"], check=True, capture_output=True)
        self._log = (folder / "log").open("w")
        self._process = subprocess.Popen(self._command, stdout=self._log, stderr=self._log)
        wait_until(self._answers, 90)

    def _answers(self):
        assert self._process.poll() is None
        try:
            return httpx2.get(f"{self.url}/_matrix/client/versions").is_success
        except httpx2.TransportError:
            return False

    def close(self):
        self._process.kill()
        self._process.wait()
        self._log.close()


class MatrixUser:
    def __init__(self, synapse, name):
        self._client = httpx2.Client(base_url=f"{synapse.url}/_matrix/", timeout=30)
        account = {"username": name, "password": "throwaway", "auth": {"type": "m.login.dummy"}}
        registered = self.call("POST", "client/v3/register", json=account).json()
        self.id, self.token, self.room = registered["user_id"], registered["access_token"], None
        self._client.headers["authorization"] = f"Bearer {self.token}"

    def call(self, method, path, **more):
        while (reply := self._client.request(method, path, **more)).status_code == 429:
            time.sleep(reply.json()["retry_after_ms"] / 1000)
        return reply

    def in_room(self, method, path, **more):
        return self.call(method, f"client/v3/rooms/{quote(self.room)}/{path}", **more)

    def join(self, room):
        self.room = room
        return self.in_room("POST", "join", json={})

    def send(self, content, kind="m.room.message"):
        sent = self.in_room("PUT", f"send/{kind}/{secrets.token_hex(8)}", json=content)
        return sent.raise_for_status().json()["event_id"]

    def write(self, text, **more):
        return self.send({"msgtype": "m.text", "body": text, **more})

    def react(self, event, key):
        relation = {"rel_type": "m.annotation", "event_id": event["event_id"], "key": key}
        return self.send({"m.relates_to": relation}, "m.reaction")

    def upload(self, content):
        return self.call("POST", "media/v3/upload", content=content).json()["content_uri"]

    def download(self, event):
        media = event["content"]["url"].removeprefix("mxc://")
        return self.call("GET", f"client/v1/media/download/{media}").content

    def read(self):
        """What others have written in the room, oldest first."""
        events = self.in_room("GET", "messages", params={"dir": "b", "limit": 200}).json()["chunk"]
        return [e for e in reversed(events) if e["sender"] != self.id and "body" in e["content"]]

    def sees_typing(self, other):
        time.sleep(0.1)
        # The server would answer the very same request from its cache.
        sync = self.call("GET", "client/v3/sync", params={"timeout": secrets.randbelow(10**6)})
        events = sync.json()["rooms"]["join"][self.room]["ephemeral"]["events"]
        return any(other.id in event["content"].get("user_ids", ()) for event in events)

    def wait_for(self, words):
        def found():
            time.sleep(0.1)
            return next((e for e in self.read() if words in e["content"]["body"]), None)

        return wait_until(found)

    def close(self):
        self._client.close()


def connect(owner, synapse, bot, user):
    """Returns the code, once the user has joined the room."""
    owner.do("key", "MATRIX_ACCESS_TOKEN", stdin=bot.token)
    pairing = owner.json("connect", "matrix", "--homeserver", synapse.url, "--owner", user.id)
    user.join(pairing["room"]).raise_for_status()
    return pairing["code"]
