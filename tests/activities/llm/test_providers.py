"""The `Provider` interface, and what the openai package's client may and may not do for it."""

import pytest

from surefoot.activities.llm import address
from surefoot.activities.llm.address import Service
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.profiles import Profile
from surefoot.activities.llm.providers import PROVIDERS, openai_client
from surefoot.activities.llm.providers.base import Provider
from surefoot.activities.llm.reply_builder import ReplyBuilder
from surefoot.errors import ModelError
from surefoot.records.models import Model
from surefoot.testing.endpoint import HttpReply

SDK_VARIABLES = (
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "OPENAI_API_VERSION",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
)
CUSTOM_HEADERS = ("Authorization", "api-key", "X-Gateway", "User-Agent", "accept")


class PlainReply(ReplyBuilder):
    def read_whole(self, body):
        self.text.add(body["said"])
        self.finish = "stop"

    def read_event(self, event):
        self.read_whole(event)


class Plain(Provider):
    """An API with its own variables, header, request, reply and errors."""

    service = Service("http://plain.invalid", "PLAIN_URL", "PLAIN_KEY", paths=())
    # The scripted endpoint serves no other paths.
    path = "/chat/completions"

    def build_request(self, prompt):
        return {"messages": [{"role": "user", "content": prompt.entries()[-1].text.upper()}]}

    def reply_builder(self, prompt, on_text):
        return PlainReply(prompt, on_text)

    def classify_error(self, status, body, headers):
        return Failure("unavailable" if status == 418 else "not_found", "said no")

    def connect(self, http):
        return lambda to, body: http.post(to.url, content=body, headers={"x-plain": to.key})


async def test_a_new_provider_gets_retries_errors_and_fallbacks_from_being_listed(
    dial, monkeypatch
):
    monkeypatch.setitem(PROVIDERS, "plain", Plain())
    said, no = HttpReply(body={"said": "Yes."}), HttpReply(500)
    line = dial([HttpReply(418), said, no, no, "From chat."], override=False)
    monkeypatch.setenv("PLAIN_URL", line.url)
    monkeypatch.setenv("PLAIN_KEY", "plain-key")
    model = Model("m", api_key_env="PLAIN_KEY").model_copy(update={"api": "plain"})

    completion = await line.ask(model=model)
    with pytest.raises(ModelError, match=r"said no.*PLAIN_URL"):
        await line.ask(model=model)
    fallen = await line.ask(model=model.model_copy(update={"fallback": (Model("m"),)}))

    assert (completion.message.content, completion.attempts) == ("Yes.", 2)
    assert line.requests[0] == {"messages": [{"role": "user", "content": "HELLO"}]}
    assert line.received[0].headers["x-plain"] == "plain-key"
    assert fallen.message.content == "From chat."


@pytest.mark.parametrize("azure", [False, True])
@pytest.mark.parametrize("key", ["", "own-key", "eyJ.a.b"])
async def test_no_variable_of_the_openai_package_reaches_another_endpoint(
    dial, monkeypatch, azure, key
):
    monkeypatch.setattr(address, "profile_of", lambda *_: Profile(azure=azure))
    for name in SDK_VARIABLES:
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{h}: private" for h in CUSTOM_HEADERS))
    monkeypatch.setenv("OWN_KEY", key)
    line = dial(lambda _: "Yes.", override=False)
    extra = {} if key else {"X-Api-Key": "own-key"}

    await line.ask()
    await line.ask(model=Model("m", base_url=line.url, api_key_env="OWN_KEY", extra_headers=extra))

    sent = line.received[1]
    assert (sent.path, sent.headers["user-agent"]) == ("/v1/chat/completions", "surefoot")
    assert "private" not in str(sent.headers) and "stainless" not in str(sent.headers)
    assert str(sent.headers).count(key or "own-key") == 1


@pytest.mark.parametrize(
    ("key", "extra", "sent"),
    [("", {}, None), ("own", {}, "Bearer own"), ("own", {"Authorization": "Token t"}, "Token t")],
)
async def test_authorization_comes_only_from_the_model(dial, monkeypatch, key, extra, sent):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer custom")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "admin")
    monkeypatch.setenv("OPENAI_API_KEY", key)
    line = dial(["Yes."], override=False)

    await line.ask(model=Model("m", extra_headers=extra))

    assert line.received[0].headers.get("authorization") == sent


async def test_a_password_and_a_query_in_the_variable_are_sent_as_written(dial, monkeypatch):
    line = dial(["Yes."], override=False)
    monkeypatch.setenv("OPENAI_BASE_URL", line.url.replace("//", "//u:p@") + "?a=1&a=2&b=")

    await line.ask()

    assert line.received[0].path == "/v1/chat/completions?a=1&a=2&b="
    assert line.received[0].headers["authorization"] == "Basic dTpw"


async def test_a_client_is_reused_until_the_key_changes(dial, monkeypatch):
    line = dial(lambda _: "Yes.", override=False)
    await line.endpoints.warm_up()
    made, make = [], openai_client.AsyncOpenAI
    monkeypatch.setattr(openai_client, "AsyncOpenAI", lambda **kw: made.append(kw) or make(**kw))

    for key in ("old", "old", "new", "new"):
        monkeypatch.setenv("OPENAI_API_KEY", key)
        await line.ask()

    assert [given["api_key"] for given in made] == ["old", "new"]


async def test_a_redirect_is_not_followed(dial):
    elsewhere = dial(["Yes."])
    line = dial([HttpReply(307, headers={"Location": f"{elsewhere.url}/chat/completions"})])

    with pytest.raises(ModelError, match="HTTP 307"):
        await line.ask()

    assert not elsewhere.received


async def test_an_error_that_breaks_off_is_not_taken_for_an_endpoint_that_is_down(dial):
    line = dial([HttpReply(503, ["Overloa"], broken=True)])

    with pytest.raises(ModelError, match="broke off its reply"):
        await line.ask(model=Model("m", retries=0))


async def test_the_proxy_variables_are_heeded(dial, monkeypatch):
    line, proxy = dial([], override=False), dial(["Through the proxy."])
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)

    assert (await line.ask()).message.content == "Through the proxy."
    assert not line.received
