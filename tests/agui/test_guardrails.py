from datetime import timedelta

from surefoot import Agent, Guardrails
from surefoot.testing import Streamed, call, serve
from tests.agui.chat import Chat, http_client, site


async def test_a_browser_gets_only_the_output_that_passed_from_whoever_answered():
    guardrails = Guardrails(output=lambda ctx, reply: "a card" if "4111" in reply else None)
    triage = Agent("concierge", handoffs=[Agent("billing")], guardrails=guardrails)
    leak = Streamed("Card 4111 " * 10, pause=timedelta(milliseconds=40))
    async with (
        serve(triage, model=[call("transfer_to_billing"), leak, "Paid."]) as client,
        site(client) as url,
        http_client(url) as http,
    ):
        chat = Chat(http)
        blocked, passed = await chat.say("Which card?"), await chat.say("Is it paid?")
        assert blocked.of("RUN_ERROR") and "Card 4111" not in str([*blocked, *passed])
        assert [event["delta"] for event in passed.of("TEXT_MESSAGE_CONTENT")] == ["Paid."]
        assert (await client.get(passed.state["runId"]).result()).agent == "billing"
