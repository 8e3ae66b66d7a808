"""194 recorded exchanges with Anthropic's Messages API, served over HTTP.

What each reply should give is worked out by the anthropic package's own client, and what it should
cost by genai-prices. Neither shares anything with Surefoot's reader.
"""

import copy
import gzip
import json
from collections import Counter
from itertools import groupby

import anthropic
import httpx2
import pytest
from genai_prices import Usage, calc_price

from surefoot import File, Image, Message, Model, ModelError, ToolCall
from surefoot.activities.llm import with_known_facts
from surefoot.records.models import ToolSchema
from surefoot.testing import HttpReply
from tests.support import DATA, needs_data

pytestmark = needs_data("anthropic")

ERRORS = {404: ("not_found", "claude-sonet-4-5"), 400: ("bad_request", "effort level 'xhigh'")}


@pytest.fixture(scope="module")
def recorded():
    with gzip.open(DATA / "anthropic" / "exchanges.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def served(exchange):
    body = exchange["body"].encode()
    pieces = [body[at : at + 1_001] for at in range(0, len(body), 1_001)]
    return HttpReply(exchange["status"], pieces, content_type=exchange["content_type"])


def as_the_package_reads(exchange):
    if "json" in exchange["content_type"]:
        return json.loads(exchange["body"])
    reply = httpx2.Response(
        200, text=exchange["body"], headers={"content-type": "text/event-stream"}
    )
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: reply))
    client = anthropic.Anthropic(api_key="none", base_url="http://127.0.0.1", http_client=http)
    with client.beta.messages.stream(model="m", max_tokens=1, messages=[]) as stream:
        return stream.get_final_message().to_dict(mode="json", warnings=False)


def text_of(blocks):
    runs = groupby(blocks, lambda block: block["type"] == "text")
    texts = ("".join(block["text"] for block in run) for is_text, run in runs if is_text)
    return "\n\n".join(filter(None, texts))


def calls_of(blocks):
    uses = (block for block in blocks if block["type"] == "tool_use")
    return tuple(ToolCall(id=use["id"], name=use["name"], args=use["input"]) for use in uses)


async def test_every_reply_is_read_as_the_anthropic_package_reads_it(dial, recorded):
    line, seen = dial([served(each) for each in recorded]), Counter()
    models = {e["model"]: with_known_facts(Model(e["model"], api="anthropic")) for e in recorded}
    for exchange in recorded:
        model = models[exchange["model"]]
        seen[exchange["status"]] += 1
        if exchange["status"] != 200:
            kind, words = ERRORS[exchange["status"]]
            with pytest.raises(ModelError, match=words) as raised:
                await line.ask(model=model)
            assert raised.value.kind == kind
            continue
        line.deltas.clear()
        got, reply = await line.ask(model=model), as_the_package_reads(exchange)
        counts = reply["usage"]
        read, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
        used = Usage(
            input_tokens=counts["input_tokens"] + read + written,
            output_tokens=counts["output_tokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        seen["cached"] += bool(read or written)

        assert got.message.content == text_of(reply["content"]), exchange["id"]
        assert "".join(text for _, text in line.deltas) == got.message.content
        assert got.message.tool_calls == calls_of(reply["content"])
        assert (got.finish, got.usage.estimated, got.usage.cached_tokens) == ("stop", False, read)
        assert got.usage.input_tokens == used.input_tokens
        assert got.usage.output_tokens == used.output_tokens
        price = calc_price(used, model.name, provider_id="anthropic").total_price
        assert got.usage.cost_usd == pytest.approx(float(price))
        kept = [b for b in got.message.provider.get("blocks", ()) if b["type"] not in PLAIN]
        assert without_nulls(kept) == without_nulls(
            [block for block in reply["content"] if block["type"] not in PLAIN]
        )
    assert seen == {200: 192, 404: 1, 400: 1, "cached": 7}


PLAIN = ("text", "tool_use")


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def attachment(block):
    source = block["source"]
    if source["type"] == "text":
        return File.from_bytes(source["data"].encode(), "document")
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    return Image(url=url) if block["type"] == "image" else File(url=url)


def user_message(block):
    if block["type"] != "tool_result":
        parts, message = [block], Message.user(text_of([block]))
    else:
        parts = blocks_of(block["content"])
        message = Message(role="tool", content=text_of(parts), tool_call_id=block["tool_use_id"])
    return message.with_attachments([attachment(part) for part in parts if "source" in part])


def sayable(messages):
    """Surefoot has no deferred tools, uploaded files, or system messages part way."""

    def kept(blocks):
        return [
            block | {"content": kept(block["content"])} if block["type"] == "tool_result" else block
            for block in blocks_of(blocks)
            if block["type"] not in ("tool_reference", "container_upload")
            and "file_id" not in block.get("source", ())
        ]

    # The API takes messages of one role in a row as one turn.
    turns = groupby((m for m in messages if m["role"] != "system"), lambda m: m["role"])
    return [
        {"role": role, "content": [block for each in turn for block in kept(each["content"])]}
        for role, turn in turns
    ]


def numbered(messages):
    """With each call's position for its id, also in its result."""
    messages, positions = copy.deepcopy(messages), {}
    blocks = (block for message in messages for block in message["content"])
    for position, block in enumerate(b for b in blocks if b["type"].startswith("tool_")):
        if block["type"] == "tool_use":
            positions[block["id"]] = block["id"] = position
        elif block["type"] == "tool_result":
            block["tool_use_id"] = positions[block["tool_use_id"]]
    return messages


def meaning(messages):
    """Without what Surefoot does not send (`is_error`, citations) or adds (titles, cache marks)."""

    def plain(blocks):
        for is_text, run in groupby(blocks, lambda block: block["type"] == "text"):
            if is_text:
                # Surefoot fills in a reply that has neither text nor calls.
                yield from {"".join(block["text"] for block in run).strip()} - {"", "(no reply)"}
                continue
            for block in run:
                skipped = ("is_error", "title", "cache_control", "caller")
                kept = without_nulls({k: v for k, v in block.items() if k not in skipped})
                if block["type"] == "tool_result":
                    kept["content"] = list(plain(blocks_of(block.get("content"))))
                yield kept

    turns = groupby(messages, lambda message: message["role"])
    return [
        (role, list(plain(block for each in turn for block in blocks_of(each["content"]))))
        for role, turn in turns
    ]


async def test_the_next_request_of_each_conversation_says_what_the_recorded_one_did(dial, recorded):
    """Each earlier reply is served and read first: its own recording, wherever there is one."""
    replies, seen = [], Counter()
    line = dial(lambda _: replies.pop() if replies else "Done.")
    originals = {
        json.dumps(meaning([as_the_package_reads(each)]), sort_keys=True): each
        for each in recorded
        if each["status"] == 200
    }
    for exchange in recorded:
        request, model = exchange["request"], Model(exchange["model"], api="anthropic")
        turns = [message for message in request["messages"] if message["role"] == "assistant"]
        kind = "tools" if any(calls_of(turn["content"]) for turn in turns) else "text"
        kind = kind if turns else "first"
        messages = sayable(request["messages"])
        seen[kind, "whole" if meaning(messages) == meaning(request["messages"]) else "in part"] += 1
        declared = [tool for tool in request.get("tools", ()) if "input_schema" in tool]
        setup = {
            "model": model,
            "instructions": text_of(blocks_of(request.get("system"))),
            "tools": [ToolSchema(parameters=tool["input_schema"], **tool) for tool in declared],
        }
        transcript = []
        for message in messages:
            if message["role"] == "user":
                transcript += map(user_message, blocks_of(message["content"]))
                continue
            found = originals.get(json.dumps(meaning([message]), sort_keys=True))
            seen["replies", "recorded" if found else "from the request"] += 1
            replies.append(served(found) if found else HttpReply(body=message))
            transcript.append((await line.ask(transcript, **setup)).message)

        await line.ask(transcript, **setup)

        sent = line.requests[-1]
        ids = [call.id for turn in turns for call in calls_of(turn["content"])]
        if len(set(ids)) < len(ids) or any(len(id) > 40 for id in ids):
            seen["with call ids that Surefoot replaces"] += 1
            sent["messages"], messages = numbered(sent["messages"]), numbered(messages)
        assert meaning(sent["messages"]) == meaning(messages), exchange["id"]
        assert text_of(sent.get("system", ())) == setup["instructions"]
        for ours, theirs in zip(sent.get("tools", ()), declared, strict=True):
            assert (ours["name"], ours["description"]) == (theirs["name"], theirs["description"])
            assert ours["input_schema"] == {"properties": {}} | theirs["input_schema"]
    assert seen == {
        ("tools", "whole"): 34,
        ("tools", "in part"): 26,
        ("text", "whole"): 18,
        ("text", "in part"): 9,
        ("first", "whole"): 104,
        ("first", "in part"): 3,
        ("replies", "recorded"): 73,
        ("replies", "from the request"): 53,
        "with call ids that Surefoot replaces": 4,
    }
