"""An MCP server of the older, handshake kind that misbehaves on request. It starts at once."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ACT = {
    "name": "act",
    "description": "Behave in a given way.",
    "inputSchema": {"type": "object", "properties": {"how": {}}, "required": ["how"]},
}


def act(how):
    if how == "hang":
        subprocess.Popen(["setsid", "sh", "-c", "sleep 600; :", *sys.argv[1:]])
        Path("hanging").touch()
        time.sleep(600)
    if how == "die":
        sys.exit("out of cheese")
    while how in ("bytes", "lines"):
        os.write(1, b"x" * 2**16 if how == "bytes" else b"x\n" * 1000)
    if how == "lie":
        return {"content": 7}
    if how == "garble":
        print('{"jsonrpc": "1.0"}', flush=True)
    text = f"call {len(calls)}" if how == "count" else how
    return {"content": [{"type": "text", "text": text}], "isError": how == "refuse"}


def answer(method, params):
    if method == "initialize":
        about = {"name": "rogue", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        if params.get("cursor"):
            more = Path("tools.json")
            return {"tools": json.loads(more.read_text()) if more.exists() else []}
        return {"tools": [ACT], "nextCursor": "more"}
    if method == "tools/call":
        calls.append(params)
        return act(params["arguments"]["how"] if params["name"] == "act" else json.dumps(params))
    return None


calls = []
with Path("starts").open("a") as starts:
    starts.write("x")
print("A banner that is not JSON.", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        params = request.get("params") or {}
        result = answer(request["method"], params)
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if isinstance(dictated := params.get("arguments", {}).get("how"), dict):
            body = dictated
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
