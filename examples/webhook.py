"""Tell a chat channel about each request, through an incoming webhook.

    WEBHOOK_URL=https://... python examples/webhook.py

If the webhook fails, the request is still in `surefoot inbox` and the console.
"""

import json
import os
import urllib.request
from datetime import timedelta

import surefoot
from surefoot import Approval, Context, Request, ToolContext, flow, tool


@tool(effect="idempotent", timeout=timedelta(seconds=15))
def tell_the_channel(ctx: ToolContext, request: Request) -> None:
    """Post a request to the approvers' channel."""
    text = f"{request.title}\nDecide in the console, or see `surefoot inbox` ({request.id})."
    # As plain text, so that a model's words cannot mention people or forge links.
    message = {"blocks": [{"type": "section", "text": {"type": "plain_text", "text": text}}]}
    headers = {"Content-Type": "application/json", "Idempotency-Key": ctx.idempotency_key}
    post = urllib.request.Request(os.environ["WEBHOOK_URL"], json.dumps(message).encode(), headers)
    urllib.request.urlopen(post, timeout=10).close()


@tool(
    effect="irreversible",
    approval=Approval(on_request=tell_the_channel, timeout=timedelta(hours=4)),
)
def drop_table(name: str) -> str:
    """Stands in for something that cannot be taken back."""
    return f"Dropped {name}."


@flow
async def clean_up(ctx: Context, table: str) -> str:
    return await ctx.call(drop_table, name=table)


if __name__ == "__main__":
    print(surefoot.run_sync(clean_up, "sessions_2019").output)
