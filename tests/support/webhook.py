"""What Apprise posts to, on loopback."""

import json

from tests.support.provider import Raw, Server

TOKEN = "s3cr3t-token-0123456789"


class Webhook(Server):
    """Keeps each letter that `takes` accepts."""

    def __init__(self, scheme="json"):
        super().__init__()
        self.url = f"{self.origin.replace('http', scheme)}/{TOKEN}"
        self.takes = lambda letter: True
        self.tries, self.letters = 0, []

    def respond(self, method, path, headers, body):
        self.tries += 1
        if not self.takes(letter := json.loads(body)):
            return Raw(500, {})
        self.letters.append(letter)
        return Raw(200, {})

    @property
    def kinds(self):
        return [letter["title"].rpartition(": ")[2] for letter in self.letters]

    def texts(self, kind):
        return [each["message"] for each in self.letters if each["title"].endswith(kind)]
