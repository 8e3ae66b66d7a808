r"""A support desk: triage hands off to billing, which reads a PDF and refunds a double charge.

    python examples/support.py

That needs no key: a script plays the model, and the refund is approved for you. The script's last
reply quotes a card number, which the output guardrail blocks. With a real model:

    export SUREFOOT_MODEL=gpt-5-mini OPENAI_API_KEY=...
    surefoot run examples/support.py:triage "I paid this twice." \
        --file examples/support_data/invoice.pdf
"""

import asyncio
import re
from pathlib import Path

import surefoot.testing
from surefoot import Agent, Context, File, Guardrails, Run, ToolError, tool
from surefoot.testing import call

INVOICE = Path(__file__).parent / "support_data" / "invoice.pdf"
CHARGES = {
    "INV-204": [
        {"id": "ch_1", "cents": 12_000, "card": "4111 1111 1111 1111"},
        {"id": "ch_2", "cents": 12_000, "card": "4111 1111 1111 1111"},
    ]
}


@tool(effect="read")
def find_charges(invoice: str) -> list[dict[str, object]]:
    """The card charges for an invoice."""
    if invoice not in CHARGES:
        raise ToolError(f"There is no invoice {invoice}.")
    return CHARGES[invoice]


@tool(effect="irreversible", grounded=["charge"])
def refund(charge: str) -> str:
    """Refund one charge in full."""
    return f"Refunded {charge}."


def no_card_numbers(ctx: Context, reply: str) -> str | None:
    return "The reply has a card number." if re.search(r"\d(?:[ -]?\d){12,18}", reply) else None


billing = Agent(
    "billing",
    description="Invoices, charges and refunds.",
    instructions="You settle billing questions. Look up the charges before you refund one.",
    tools=[find_charges, refund],
    handoffs=["triage"],
)
triage = Agent(
    "triage",
    description="Anything that is not about money.",
    instructions="You greet customers. Hand anything about money to billing.",
    handoffs=[billing],
    guardrails=Guardrails(output=no_card_numbers),
)

SCRIPT = [
    call("transfer_to_billing"),
    call("find_charges", invoice="INV-204"),
    call("refund", charge="ch_2"),
    "INV-204 was charged twice, so I have refunded 120.00 EUR.",
    "It went to your card 4111 1111 1111 1111.",
]


async def show(run: Run[str]) -> None:
    async for event in run.events():
        if event.type == "handoff":
            print(f"  ({event.source} hands off to {event.target})")
        elif event.type == "approval_requested":
            print(f"  (ana approves {event.request.title})")
            await run.approve(event.request.id, by="ana")
    result = await run.result()
    if result.status == "completed":
        print(f"{result.agent}: {result.output}")
    else:
        print(f"  ({(await run.trajectory()).why})")


async def main() -> None:
    async with surefoot.testing.serve(triage, model=SCRIPT) as client:
        print(f"customer: I paid this twice. [{INVOICE.name}]")
        first = await client.start(triage, ["I paid this twice.", File.from_file(INVOICE)])
        await show(first)
        print("customer: Which card was that?")
        await show(await client.start(triage, "Which card was that?", follows=first.id))


if __name__ == "__main__":
    asyncio.run(main())
