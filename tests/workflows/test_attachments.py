"""Files and images in tasks and tools' results."""

import json
import random

import pytest
from mcp import types
from pydantic import BaseModel

from surefoot import Agent, Context, File, Image, Message, Model, ModelError, UsageError, flow, tool
from surefoot.activities.llm import Endpoints
from surefoot.activities.mcp.attachments import with_attachments
from surefoot.cli.options import task_for
from surefoot.records.identity import call_digest
from surefoot.records.models import Setup
from surefoot.testing import HttpReply, ScriptedEndpoint, call, serve
from tests.support import deploys, history, request

APIS = ("chat", "responses", "anthropic")
NOTES = File.from_bytes("Zoë owes 5 €.".encode(), "notes.txt")
PHOTO = Image.from_bytes(b"\x89PNG" + bytes(300), "image/png")


def pdf(seed, size=300):
    return File.from_bytes(b"%PDF-1.7\n" + random.Random(seed).randbytes(size), f"{seed}.pdf")


class Case(BaseModel):
    number: int
    scans: list[Image | File]


@tool(effect="read")
def fetch(n: int) -> Case:
    return Case(number=n, scans=[PHOTO, pdf(n, 200_000)])


@tool(effect="irreversible")
def pay() -> None: ...


def attached(messages):
    return [each for message in messages for each in message.attachments]


@pytest.mark.parametrize("api", APIS)
async def test_they_reach_the_model_from_a_task_a_sub_agents_task_and_a_result(api):
    reader = Agent("reader", model=Model("m", api=api), tools=[fetch])

    @flow
    async def desk(ctx: Context, invoice: File) -> str:
        case = await ctx.call(fetch, 2)
        return await ctx.run(reader, ["Read", invoice, case.scans[0], NOTES])

    seen = []

    def script(messages, body):
        seen.append((messages, json.dumps(body, ensure_ascii=False)))
        return "Read." if any(m.role == "tool" for m in messages) else call("fetch", n=1)

    async with serve(reader, desk, model=script) as client:
        for target, task in [(reader, ["Read", pdf(0), PHOTO, NOTES]), (desk, pdf(0))]:
            assert (await (await client.start(target, task)).result()).output == "Read."
            messages, body = seen[-1]
            binary = [each for each in attached(messages) if each != NOTES]
            assert binary == [PHOTO, pdf(0), PHOTO, pdf(1, 200_000)]
            assert "Zoë owes 5 €." in body and "notes.txt" in body
            (result,) = (m.content for m in messages if m.role == "tool")
            assert "[file 1.pdf, attached as" in result and len(result) < 200


async def test_a_large_file_is_stored_once_and_outlives_a_deploy_a_fork_and_a_follow_up():
    invoice, scan = pdf(0, 200_000), pdf(1, 200_000)
    agent = Agent("clerk", tools=[fetch, pay])
    seen = []

    def script(messages):
        seen.append(attached(messages))
        turn = sum(message.role == "assistant" for message in messages)
        return [call("fetch", n=1), call("pay")][turn] if turn < 2 else "Done."

    async with deploys(script) as deploy:
        async with deploy(agent) as client:
            run = await client.start(agent, ["Pay this", invoice])
            asked = await request(run)
        async with deploy(agent) as client:
            await run.approve(asked.id, by="ana")
            assert (await run.result()).output == "Done."
            last = (await run.trajectory()).steps[-1].number
            for later in [
                await run.fork(at=last),
                await client.start(agent, "And?", follows=run.id),
            ]:
                assert (await later.result()).output == "Done."
            events = (await history(client, run)).events

    assert seen == [[invoice]] + [[invoice, PHOTO, scan]] * 4
    assert sum(event.ByteSize() for event in events) < 100_000
    stored = "".join(map(str, events)).count("external_payloads {")
    assert stored == 2


async def test_a_model_that_cannot_take_one_says_so_and_falls_back():
    refusal = HttpReply(400, {"error": {"message": "unknown variant `file`, expected `text`"}})
    linked = [Message.user("Read", files=[File(url="https://example.com/a.pdf")])]
    with ScriptedEndpoint([refusal, "Read."]) as endpoint:
        endpoints = Endpoints(override=endpoint.url)

        def ask(messages, **settings):
            setup = Setup(model=Model("m", **settings))
            return endpoints.complete(setup, messages, max_output_tokens=99)

        with pytest.raises(ModelError, match="holds PDFs, which this model may not take"):
            await ask([Message.user("Read", files=[pdf(0)])])
        with pytest.raises(ModelError, match="cannot take a file by its URL"):
            await ask(linked)
        assert (await ask(linked, fallback=Model("other", api="responses"))).model == "other"
        await endpoints.aclose()


@pytest.mark.parametrize(
    ("data", "name"), [(b"", "a.txt"), (b"PK\x03\x04\xff", "a.docx"), (b"<html>", "a.pdf")]
)
def test_a_file_that_no_model_could_read_is_refused(data, name):
    with pytest.raises(UsageError, match=name):
        File.from_bytes(data, name)


def test_the_command_line_attaches_files(tmp_path):
    (path := tmp_path / "notes.txt").write_text(NOTES.text, encoding="utf-8")
    assert task_for(None, "Read", (PHOTO.url,), (str(path),)) == ["Read", PHOTO, NOTES]
    with pytest.raises(UsageError, match="Cannot read"):
        task_for(None, "Read", (), (str(tmp_path / "missing.pdf"),))


def test_an_mcp_result_keeps_its_shape_and_gains_what_models_take():
    blob = {"uri": "file:///a/0.pdf", "mime_type": "application/pdf", "blob": pdf(0).inline[1]}
    content = [
        types.EmbeddedResource(resource=types.BlobResourceContents(**blob)),
        types.ImageContent(data="AAAA", mime_type="image/svg+xml"),
    ]
    file = pdf(0).model_dump()
    assert with_attachments("Here.", content) == ["Here.", file]
    assert with_attachments({"n": 1}, content) == {"n": 1, "_attachments": [file]}


def test_an_image_is_the_same_argument_as_it_was_before_it_had_a_tag():
    now, before = PHOTO.model_dump(), {"url": PHOTO.url}
    assert call_digest("show", {"image": now}) == call_digest("show", {"image": before})
