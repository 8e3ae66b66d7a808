import subprocess
import sys

import jsonschema
import pytest
from pydantic import BaseModel

from surefoot.activities.llm import Endpoints, address, schemas
from surefoot.activities.llm.profiles import Profile
from surefoot.errors import ModelError, UsageError
from surefoot.records.messages import Image, Message
from surefoot.records.models import Model, ToolSchema
from surefoot.testing.endpoint import call


class Node(BaseModel):
    name: str
    children: list["Node"]


async def test_settings_images_and_custom_messages_reach_the_endpoint(dial):
    line = dial(["Yes."])
    extra = {"seed": 1, "stream_options": {"include_obfuscation": False}}
    model = Model("gpt-5", temperature=0, reasoning_effort="low", extra_body=extra)
    transcript = [
        Message.user("这是什么？", images=[Image.from_bytes(b"abc", "image/png")]),
        Message.custom("score", 0.5),
        Message.custom("lesson", {"unseen": 1}, content="Look twice."),
    ]

    await line.ask(transcript, model=model, instructions="Help.", limit=77)

    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,YWJj"}}
    assert line.requests[0] == {
        "model": "gpt-5",
        "messages": [
            {"role": "system", "content": "Help."},
            {"role": "user", "content": [{"type": "text", "text": "这是什么？"}, picture]},
            {"role": "user", "content": "Look twice."},
        ],
        "max_completion_tokens": 77,
        "stream": True,
        "stream_options": {"include_usage": True, "include_obfuscation": False},
        "temperature": 0,
        "reasoning_effort": "low",
        "seed": 1,
    }
    assert "这是什么".encode() in line.received[0].body


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_each_request_begins_with_the_bytes_of_the_last(dial, api):
    line = dial(lambda _: call("git.log", b=1, a=2).model_copy(update={"id": "always the same"}))
    transcript = [Message.user("Go")]
    for _ in range(4):
        reply = (await line.ask(transcript, model=Model("m", api=api), tools=["git.log"])).message
        transcript += [reply, Message.result(reply.tool_calls[0], "")]

    bodies = [request.body.partition(b'],"max_')[0] for request in line.received]
    assert all(bodies[turn + 1].startswith(bodies[turn]) for turn in range(3))
    assert b'"tools"' in bodies[0] and b"git.log" not in bodies[-1]


async def test_awkward_tool_names_are_mapped_both_ways(dial):
    names = [
        "files.read",
        "files_read",
        "files/read",
        "x" * 70 + "a",
        "x" * 70 + "b",
        "退款",
        "2fa",
    ]
    line = dial(lambda _, body: [call(tool["function"]["name"]) for tool in body["tools"]])

    completion = await line.ask(tools=names)

    assert [each.name for each in completion.message.tool_calls] == names
    sent = [tool["function"]["name"] for tool in line.requests[0]["tools"]]
    assert all(name.isascii() and name.isidentifier() and len(name) <= 64 for name in sent)
    assert sent[1] == "files_read"


async def test_schemas_are_spelled_out_with_their_meaning_unchanged(dial):
    data = {"type": "array"}
    loose = {"properties": {"type": {"type": "array"}, "o": {"type": "object", "default": data}}}
    given = [{}, loose, Node.model_json_schema()]
    line = dial(["Yes."])

    await line.ask(tools=[ToolSchema(name=f"t{n}", parameters=s) for n, s in enumerate(given)])

    empty, spelled, tree = (tool["function"]["parameters"] for tool in line.requests[0]["tools"])
    assert empty == {"type": "object", "properties": {}}
    assert spelled["properties"] == {
        "type": {"type": "array", "items": {}},
        "o": {"type": "object", "default": {"type": "array"}, "properties": {}},
    }
    assert "$ref" not in tree and tree["required"] == ["name", "children"]
    check = jsonschema.Draft202012Validator(tree).is_valid
    assert check({"name": "a", "children": [{"name": "b", "children": []}]})
    assert not check({"name": "a", "children": [{"name": 1, "children": []}]})


def test_a_plain_schema_is_loosened_but_never_narrowed():
    rule = {"anyOf": [{"required": ["name"]}]}
    plain = schemas.portable(Node.model_json_schema() | rule, plain=True)

    assert "$ref" not in str(plain) and "anyOf" not in plain and "anyOf" in plain["description"]
    leaf = {"name": "c", "children": []}
    jsonschema.validate({"name": "a", "children": [{"name": "b", "children": [leaf]}]}, plain)


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (Node.model_json_schema(), True),
        ({"properties": {"optional": {"type": "string"}}}, False),
        ({"properties": {"free": {"type": "object"}}, "required": ["free"]}, False),
        ({"properties": {"any": {}}, "required": ["any"]}, False),
        ({"properties": {"a": {"type": "string"}}, "required": True}, False),
    ],
)
async def test_output_is_strict_only_where_that_loses_nothing(dial, schema, strict):
    line = dial(["{}"])

    await line.ask(output_schema=schema)

    sent = line.requests[0]["response_format"]["json_schema"]
    assert sent["strict"] is strict
    assert str(sent).count("'additionalProperties': False") == (2 if strict else 0)


async def test_the_key_is_read_for_each_call_and_headers_are_sent(dial, monkeypatch):
    line = dial(lambda _: "Yes.", override=False)
    model = Model("m", extra_headers={"X-Team": "billing"})

    await line.ask(model=model)
    monkeypatch.setenv("OPENAI_API_KEY", " sk-new\r\n")
    await line.ask(model=Model.model_validate_json(model.model_dump_json()))

    keyless, keyed = (request.headers for request in line.received)
    assert "authorization" not in keyless and keyless["content-type"] == "application/json"
    assert (keyed["authorization"], keyed["x-team"]) == ("Bearer sk-new", "billing")


def test_models_that_differ_only_in_a_headers_value_keep_their_own():
    models = [Model("m", extra_headers={"X-Tenant": tenant}) for tenant in ("acme", "zenith")]
    stored = [model.model_dump_json() for model in models]

    read = [Model.model_validate_json(each).extra_headers["X-Tenant"] for each in stored]

    assert read == ["acme", "zenith"] and "acme" not in stored[0]
    with pytest.raises(UsageError, match="'X-Tenant' must be a str"):
        Model("m", extra_headers={"X-Tenant": None})


async def test_openais_own_settings_go_to_no_other_endpoint(dial, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private")
    monkeypatch.setenv("OTHER_KEY", "other")
    line, stand_in = dial(lambda _: "Yes.", override=False), dial(["Yes."])

    await line.ask()
    await line.ask(model=Model("m", base_url=line.url, api_key_env="OTHER_KEY"))
    await stand_in.ask()

    own, other = (request.headers for request in line.received)
    assert own["openai-project"] == own["x-gateway"] == "private"
    assert other["authorization"] == "Bearer other"
    assert "private" not in str(other) + str(stand_in.received[0].headers)


@pytest.mark.parametrize(
    ("tail", "key", "path", "header"),
    [
        ("", "k", "/openai/v1/chat/completions", "api-key"),
        ("/openai/v1/", "eyJ.a.b", "/openai/v1/chat/completions", "authorization"),
        (
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
            "k",
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
            "api-key",
        ),
    ],
)
async def test_azure_urls_work_as_its_portal_shows_them(dial, monkeypatch, tail, key, path, header):
    assert address.profile_of("https://acme.openai.azure.com", "d").azure
    monkeypatch.setattr(address, "profile_of", lambda *_: Profile(azure=True))
    monkeypatch.setenv("AZURE_KEY", key)
    line = dial(["Yes."], override=False)
    url = line.url.removesuffix("/v1") + tail

    await line.ask(model=Model("d", base_url=url, api_key_env="AZURE_KEY"))

    assert line.received[0].path == path
    assert line.received[0].headers.keys() & {"api-key", "authorization"} == {header}


@pytest.mark.parametrize(
    ("model", "kind", "fix"),
    [
        (Model("gpt-5"), "auth", "Set OPENAI_API_KEY"),
        (Model("m", base_url="http://models.invalid", api_key_env="UNSET"), "auth", "Set UNSET"),
        (Model("m", base_url="http://models.invalid", fallback="gpt-5"), "auth", "'gpt-5' needs"),
        (Model("m", api_key_env="GARBLED"), "auth", "GARBLED.*outside ASCII"),
        (Model("m", header_names=["X-From-Another-App"]), "auth", "top level of the app"),
        (Model("m", base_url="localhost:11434"), "not_found", "base_url= to one like"),
        (Model("m", base_url="http://localhost:port"), "not_found", "base_url= to one like"),
    ],
)
def test_check_names_what_is_missing(monkeypatch, model, kind, fix):
    monkeypatch.setenv("GARBLED", "sk-…abc")

    with pytest.raises(ModelError, match=fix) as caught:
        Endpoints().check(model)

    assert caught.value.kind == kind
    Endpoints(override="http://127.0.0.1/v1").check(model)


@pytest.mark.parametrize(
    "url", ["https://u:hunter2@a.invalid", "https://a.invalid?api-key=hunter2"]
)
def test_a_secret_in_a_url_is_refused_since_it_would_be_stored(url):
    with pytest.raises(UsageError, match="api_key_env=") as caught:
        Model("m", base_url=url)

    assert "hunter2" not in str(caught.value)


def test_slow_imports_wait_for_warm_up_and_none_is_left_for_a_call(monkeypatch):
    monkeypatch.setenv("OPENAI_LOG", "info")
    program = """
import asyncio, sys
from surefoot.activities.llm import Endpoints
from surefoot.records.messages import Message
from surefoot.records.models import Model, Setup
from surefoot.testing.endpoint import ScriptedEndpoint

async def main(url):
    endpoints = Endpoints(override=url)
    Endpoints().check(Model("m", base_url=url))
    assert not {"openai", "genai_prices"} & sys.modules.keys()
    await endpoints.warm_up()
    before = set(sys.modules)
    assert "openai" in before
    await endpoints.complete(Setup(model=Model("m")), [Message.user("Hi")], max_output_tokens=9)
    late = [name for name in sys.modules.keys() - before if not name.startswith("pydantic")]
    assert len(late) < 10 and not any(name.startswith("openai") for name in late), late
    await endpoints.aclose()

with ScriptedEndpoint(["Yes."]) as endpoint:
    asyncio.run(main(endpoint.url))
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True)

    assert (done.returncode, done.stderr.decode()) == (0, "")
