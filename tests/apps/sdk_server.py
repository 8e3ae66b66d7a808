"""A server made with the official SDK, on streamable HTTP."""

import asyncio
import os
import socket
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError
from mcp.types import InputRequiredResult
from pydantic import Field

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


def note_payment():
    with Path(os.environ["LEDGER"]).open("a") as file:
        file.write('"paid"\n')


@server.tool()
async def pay(then: str, code: int = 0) -> int:
    note_payment()
    if then == "raise":
        raise RuntimeError("The receipt printer is jammed")
    if then == "pass on":
        raise MCPError(code=code, message="Said by another server")
    return "not a number"


@server.tool()
async def pay_in(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
) -> str:
    note_payment()
    return region


@server.tool()
async def pay_later(ctx: Context) -> str | InputRequiredResult:
    if ctx.request_state is None:
        return InputRequiredResult(request_state="ready")
    note_payment()
    return ctx.request_state


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
