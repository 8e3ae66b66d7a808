"""A server made with the official SDK, on streamable HTTP."""

import asyncio
import os
import socket

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("maths", log_level="ERROR")
released = asyncio.Event()


@server.tool()
async def slow_sum(numbers: list[int], ctx: Context) -> int:
    await ctx.report_progress(1, 2, "adding")
    await released.wait()
    return sum(numbers)


@server.tool()
async def release() -> str:
    released.set()
    return "released"


@server.tool()
async def die(ctx: Context) -> None:
    await ctx.report_progress(1, 2)
    os._exit(1)


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
