"""An MCP server with state and faults. It is written by hand, so that it starts at once.

With `http PORT` it speaks streamable HTTP with sessions, and else stdio.
"""

import json
import os
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ANY = {"type": "object"}
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
TREE = {
    "type": "object",
    "properties": {"root": {"$ref": "#/$defs/node"}},
    "$defs": {"node": {"type": "array", "items": {"$ref": "#/$defs/node"}}},
}
TOOLS = [
    {"name": "add", "inputSchema": ITEM, "annotations": {"destructiveHint": False}},
    {"name": "cart", "inputSchema": ANY, "annotations": {"readOnlyHint": True}},
    {
        "name": "clear",
        "inputSchema": ANY,
        "annotations": {"destructiveHint": False, "idempotentHint": True},
    },
    {"name": "odd name!" + "x" * 70, "inputSchema": TREE},
    {"name": "broken", "inputSchema": {"type": "object", "properties": {"a": {"type": "text"}}}},
    *({"name": name, "inputSchema": ANY} for name in ("die", "hang", "fail", "whoami", "picture")),
    {"name": "pay", "inputSchema": ANY},
]
WORDS = {
    "properties": {"name": {"type": "string", "pattern": r"^\p{L}+$"}},
    "patternProperties": {r"^\p{Lu}": {"type": "integer"}},
    "additionalProperties": False,
}
UNTIDY_TOOLS = [
    {"name": "empty", "inputSchema": {}, "outputSchema": {"type": "array"}},
    {"name": "bare"},
    {"name": "nulls", "inputSchema": {"type": "object", "properties": None, "required": None}},
    {"name": "words", "inputSchema": ANY | WORDS},
    {"name": "circle", "inputSchema": ANY | {"$ref": "#"}},
    {"name": "bad", "inputSchema": {"type": "object", "required": "item"}},
    {"name": "reply", "inputSchema": ANY},
    {"inputSchema": ANY},
    None,
]


def note(*entry):
    with Path(os.environ["LEDGER"]).open("a") as file:
        file.write(json.dumps(entry if len(entry) > 1 else entry[0]) + "\n")


def text(said, **more):
    return {"content": [{"type": "text", "text": said}], **more}


def run(tool, args, cart, secret):
    match tool:
        case "add":
            note("added", args["item"])
            cart.append(args["item"])
            return text(",".join(cart))
        case "cart":
            return text("see the data", structuredContent={"items": cart, "pid": os.getpid()})
        case "die":
            note("died")
            os._exit(1)
        case "hang":
            time.sleep(600)
        case "fail":
            return text(f"Out of stock, says {secret}", isError=True)
        case "whoami":
            return text(f"{secret} has {len(secret)} letters")
        case "reply":
            blocks = [{"type": "text", "text": each} for each in args["texts"]]
            return {"content": blocks, "structuredContent": args["data"]}
        case "picture":
            return {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}
    return text(tool[:9])


def pay(request):
    """Pays, and then fails in the way that the arguments ask for."""
    note("paid")
    args = request["params"]["arguments"]
    reply = {"jsonrpc": "2.0", "id": None if args.get("no_id") else request["id"]}
    if "code" in args:
        return reply | {"error": {"code": args["code"], "message": "No receipt"}}
    return reply | {"result": text("No receipt", isError=True)}


def answer(request, cart, secret):
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            about = {"name": "shop", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about}
        case "ping":
            result = {}
        case "tools/list" if "untidy" in sys.argv:
            result = {"tools": UNTIDY_TOOLS, "nextCursor": "again"}
        case "tools/list" if "cursor" in params:
            result = {"tools": TOOLS[3:]}
        case "tools/list":
            result = {"tools": TOOLS[:3], "nextCursor": "more"}
        case "tools/call" if params["name"] == "pay":
            return pay(request)
        case "tools/call":
            result = run(params["name"], params.get("arguments"), cart, secret)
        case _:
            error = {"code": -32601, "message": "Method not found"}
            return {"jsonrpc": "2.0", "id": request["id"], "error": error}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    carts = {}

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session, secret = self.headers["mcp-session-id"], self.headers["authorization"] or ""
        if secret.endswith("revoked"):
            return self.reply(401)
        if request["method"] == "initialize":
            self.carts[session := uuid.uuid4().hex] = []
        if session not in self.carts:
            return self.reply(404 if session and not secret.endswith("says-400") else 400)
        if "id" not in request:
            return self.reply(202)
        if request["method"] == "ping" and secret.endswith("no-ping"):
            return self.reply(404, answer(request | {"method": "unknown"}, [], secret), session)
        args = (request.get("params") or {}).get("arguments") or {}
        if "turn_away" in args:
            return self.reply(args["turn_away"], challenge=args.get("challenge"))
        body = answer(request, self.carts[session], secret)
        if args.get("end_session"):
            del self.carts[session]
        return self.reply(args.get("status", 200), None if args.get("bare") else body, session)

    def do_GET(self):
        self.reply(405)

    def do_DELETE(self):
        self.carts.pop(self.headers["mcp-session-id"], None)
        self.reply(200)

    def reply(self, status, body=None, session=None, challenge=None):
        self.send_response(status)
        if challenge:
            self.send_header("www-authenticate", challenge)
        if body:
            self.send_header("content-type", "application/json")
            self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def log_message(self, *args):
        pass


if sys.argv[1:2] == ["http"]:
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
else:
    cart = []
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps(answer(request, cart, os.environ.get("SHOP_TOKEN", ""))), flush=True)
