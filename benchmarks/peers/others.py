"""nanobot and pi, told only where the model is."""

import json
import subprocess
from contextlib import suppress
from dataclasses import replace

from websockets.sync.client import connect

from benchmarks.cost import JOB
from benchmarks.peers import installing
from benchmarks.peers.runtime import Runtime

AGENT = JOB["agent"]


class Peer(Runtime):
    """`asking(text)` is its command that answers one message and ends, in one conversation."""

    def __init__(self, **tools):
        """`tools` are its names for those of the job, where they differ."""
        super().__init__()
        self.tools = tools

    def in_own_words(self, answer):
        """It keeps a fact in a file, and ends the job with a reply in place of `sleep`."""
        [(tool, given)] = answer.calls
        if tool == "sleep":
            return replace(answer, calls=[])
        if tool == "remember_fact":
            tool, given = "write_file", {"path": f"notes/{given['key']}", "content": given["value"]}
        return replace(answer, calls=[(self.tools.get(tool, tool), given)])

    def job_command(self):
        return self.asking(AGENT["genesis_prompt"])

    def start_seconds(self):
        seconds = self.seconds_to_request(lambda: self.launch(*self.asking("Hello.")))
        self.wait_for_the_end()
        return seconds


class Nanobot(Peer):
    title = f"nanobot {installing.NANOBOT}"
    installed, fill = installing.CACHE / f"nanobot-{installing.NANOBOT}", installing.nanobot
    program = installed / "bin/nanobot"

    def __init__(self):
        super().__init__()
        self.environment["TIKTOKEN_CACHE_DIR"] = str(self.installed)
        self.workspace = self.folder / ".nanobot/workspace"
        self.workspace.mkdir(parents=True)
        self.run(self.program, "onboard")
        file = self.folder / ".nanobot/config.json"
        settings = json.loads(file.read_text())
        settings["agents"]["defaults"]["model"] = f"openai/{AGENT['model']}"
        settings["providers"]["openai"] |= {"apiKey": "sk-none", "apiBase": self.provider.url}
        settings["channels"]["websocket"]["token"] = "throwaway"
        file.write_text(json.dumps(settings))

    def asking(self, text):
        return self.program, "agent", "--message", text

    def fall_asleep(self):
        """Its gateway, which is how it stays on, after a message on its default channel."""

        def connected():
            with suppress(ConnectionRefusedError):
                return connect("ws://127.0.0.1:8765/?token=throwaway", proxy=None)

        self.launch(self.program, "gateway", "--foreground")
        with self.wait_for(connected) as chat:
            chat.send("Hello.")
            while json.loads(chat.recv(40))["event"] != "stream_end":
                pass


class Pi(Peer):
    title = f"pi {installing.PI}"
    installed, fill = installing.CACHE / f"pi-{installing.PI}", installing.pi
    program = installed / "node_modules/.bin/pi", "--model", f"openai/{AGENT['model']}"

    def __init__(self):
        super().__init__(exec="bash", read_file="read", write_file="write")
        path = f"{self.installed}/node/bin:{self.environment['PATH']}"
        self.environment |= {"PATH": path, "OPENAI_API_KEY": "sk-none"}
        self.workspace, settings = self.folder / "workspace", self.folder / ".pi/agent"
        for folder in (self.workspace, settings):
            folder.mkdir(parents=True)
        models = {"providers": {"openai": {"baseUrl": self.provider.url}}}
        (settings / "models.json").write_text(json.dumps(models))

    def asking(self, text):
        return *self.program, "--continue", "--print", text

    def fall_asleep(self):
        """It is not made to stay on. The nearest is to wait for another program's next prompt."""
        self.launch(*self.program, "--mode", "rpc", stdin=subprocess.PIPE)
        prompts = self.enter_context(self.process.stdin)
        print(json.dumps({"type": "prompt", "message": "Hello."}), file=prompts, flush=True)
        self.wait_for(lambda: "agent_end" in self.printed())
