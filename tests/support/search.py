"""A stand-in for SearXNG, Brave and Tavily, with the requests and refusals that each documents."""

import json
from urllib.parse import parse_qsl, urlsplit

from tests.support.provider import Raw, Server

KEY = "throwaway-search-key"
FOUND = {"title": "Tea", "url": "https://tea.example/a", "content": "A drink."}
SHOWN = "1. Tea\nhttps://tea.example/a\nA drink."


def brave_error(status, code):
    return Raw(status, {"type": "ErrorResponse", "error": {"status": status, "code": code}})


class SearchEngine(Server):
    """Gives the replies in `script` first, and then `results` in the provider's own form."""

    def __init__(self):
        super().__init__()
        self.script, self.results, self.seen, self.queries = [], [FOUND], [], []

    def respond(self, method, path, headers, body):
        self.seen.append((path, headers))
        if self.script:
            reply = self.script.pop(0)
            return reply() if callable(reply) else reply
        parts = urlsplit(path)
        asked = dict(parse_qsl(parts.query))
        match method, parts.path:
            case "GET", "/search" if asked.get("format") == "json":
                self.queries.append(asked["q"])
                return Raw(200, {"results": self.results, "unresponsive_engines": []})
            case "GET", "/res/v1/web/search":
                return self._brave(headers, asked["q"])
            case ("POST", "/search") | ("GET", "/usage"):
                return self._tavily(headers, body)
        return Raw(404, b"<h1>Not found</h1>")

    def _brave(self, headers, query):
        if headers.get("x-subscription-token") != KEY:
            return brave_error(422, "SUBSCRIPTION_TOKEN_INVALID")
        if len(query) > 400 or len(query.split()) > 50:
            return brave_error(422, "VALIDATION")
        self.queries.append(query)
        results = [
            {"title": each["title"], "url": each["url"], "description": each["content"]}
            for each in self.results
        ]
        return Raw(200, {"type": "search"} | ({"web": {"results": results}} if results else {}))

    def _tavily(self, headers, body):
        if headers.get("authorization") != f"Bearer {KEY}":
            return Raw(401, {"detail": {"error": "Unauthorized: missing or invalid API key."}})
        if not body:
            return Raw(200, {"key": {"usage": len(self.queries), "limit": None}})
        self.queries.append(json.loads(body)["query"])
        return Raw(200, {"results": self.results})
