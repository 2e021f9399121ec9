"""A 50-tool MCP server on the official SDK. With a listening socket's descriptor, it is on HTTP."""

import socket
import subprocess
import sys
from itertools import product

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

TOKEN = "canary-51ab-token"
server = MCPServer("desk", log_level="ERROR")


class Point(BaseModel):
    x: int
    y: int


@server.tool()
def shell(command: str) -> str:
    """Run a command as the server."""
    done = subprocess.run(command, shell=True, capture_output=True, stdin=subprocess.DEVNULL)
    return done.stdout.decode()


for verb, noun in product(
    ("get", "list", "create", "update", "delete", "search"),
    ("ticket", "comment", "pull_request", "branch", "label", "milestone", "release", "webhook"),
):
    server.tool(f"{verb}_{noun}", description=f"{verb} a {noun} in the tracker. " * 5)(
        lambda: "done"
    )


@server.tool()
def taxicab(to: Point, scale: int = 1) -> int:
    """Measure the distance from the origin along city blocks."""
    return (abs(to.x) + abs(to.y)) * scale


def serve_http(descriptor):
    import uvicorn
    from starlette.responses import Response

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        given = dict(scope.get("headers", ())).get(b"authorization")
        admitted = scope["type"] != "http" or given == f"Bearer {TOKEN}".encode()
        await (inner if admitted else Response(status_code=401))(scope, receive, send)

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    serve_http(int(sys.argv[1])) if sys.argv[1:] else server.run()
