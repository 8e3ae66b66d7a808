"""A FastAPI app with a chat page and a webhook. It needs no key.

    uv run examples/web_app/main.py [PORT]

With SUREFOOT_MODEL set, it uses that model and your Temporal, where runs outlive the process.
"""

import hmac
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Header, HTTPException, Request
from fastapi.staticfiles import StaticFiles
from shop import Settlement, scripted_model, signature_of, support

import surefoot
from surefoot.agui import app


def current_user(request: Request) -> dict | None:
    """Stands in for your sign-in. Here anyone can claim any name: check a session instead."""
    name = request.cookies.get("user")
    return {"user": name} if name else None


def approver(request: Request) -> str | None:
    """Customers confirm their own refunds. Without this, only staff could, in the console."""
    return request.cookies.get("user")


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    if os.environ.get("SUREFOOT_MODEL"):
        serving = surefoot.serve(support)
    else:
        serving = surefoot.testing.serve(support, model=scripted_model)
    async with serving as client:
        api.state.client = client
        api.mount("/agent", app(client, support, caller=current_user, decide=approver))
        api.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
        yield


api = FastAPI(lifespan=lifespan)


@api.post("/webhooks/bank", status_code=204)
async def settled(request: Request, x_signature: Annotated[str, Header()] = "") -> None:
    body = await request.body()
    if not hmac.compare_digest(x_signature.encode(), signature_of(body).encode()):
        raise HTTPException(401, "The signature does not match.")
    event = Settlement.model_validate_json(body)
    try:
        # With the event's id, a second delivery changes nothing.
        await request.app.state.client.notify(event.run_id, "settled", event, id=event.id)
    except (surefoot.RunNotFound, surefoot.UsageError) as error:
        raise HTTPException(410, str(error)) from None


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    os.environ["BANK_WEBHOOK"] = f"{url}webhooks/bank"
    print(f"Open {url}", flush=True)
    # Open streams would hold up a shutdown. Cutting them loses nothing.
    config = uvicorn.Config(api, log_level="warning", timeout_graceful_shutdown=2)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
