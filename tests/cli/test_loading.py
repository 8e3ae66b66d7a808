import os
import sys
from pathlib import Path

import pytest

from surefoot import UsageError
from surefoot.settings import load_env
from surefoot.workers.loader import load
from tests.cli.conftest import APP, surefoot

ONE_AGENT = 'from surefoot import Agent\n\ndesk = Agent("客服", instructions="请用中文回答")\n'
ENCODINGS = ["utf-8", "utf-8-sig"]
OTHER_ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"]


def save(name, text, encoding="utf-8", newline="\n"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding, newline=newline)
    return name


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_app_as_windows_saves_it(encoding):
    path = save("我的 apps/help desk.v2.py", ONE_AGENT, encoding, "\r\n")
    assert load(path).target().instructions == "请用中文回答"
    assert load(f"{path}:客服").target() is load(f"{path}:desk").target()


@pytest.mark.parametrize("encoding", OTHER_ENCODINGS)
def test_an_app_in_another_encoding_is_refused_with_the_fix(encoding):
    with pytest.raises(UsageError, match=r"desk\.py does not import.*not UTF-8\. Save it as UTF-8"):
        load(save("desk.py", ONE_AGENT, encoding, "\r\n"))


def test_an_app_may_declare_its_encoding():
    path = save("declared.py", f"# coding: gbk\n{ONE_AGENT}", "gbk")
    assert load(path).target().instructions == "请用中文回答"


def test_an_app_imports_its_siblings_and_they_it():
    save("some/prompts.py", "import desk\nTEXT = 'from a sibling'\n")
    save(
        "some/desk.py",
        "import prompts, surefoot\na = surefoot.Agent('a', instructions=prompts.TEXT)",
    )
    assert load("some/desk.py").target().instructions == "from a sibling"


@pytest.mark.parametrize("spec", ["shop.agents", "shop/agents.py", "shop.agents:客服", "shop"])
def test_an_app_in_a_package(spec):
    save("shop/__init__.py", "from .agents import desk\n")
    save("shop/words.py", ONE_AGENT)
    save("shop/agents.py", "from .words import desk\n")
    assert load(spec).target().name == "客服"


def test_an_app_named_like_a_library_does_not_replace_it():
    before = sys.modules["json"]
    assert load(save("json.py", ONE_AGENT)).target().name == "客服"
    assert sys.modules["json"] is before


def test_main_is_not_run_and_a_sub_agent_is_not_the_default():
    more = 'boss = Agent("boss", tools=[desk])\nif __name__ == "__main__":\n    raise SystemExit\n'
    assert load(save("two.py", ONE_AGENT + more)).target().name == "boss"


TOOL = "from surefoot import Agent, tool\n"


@pytest.mark.parametrize(
    ("source", "said", "line"),
    [
        ("x = 1\ndef broken(:\n", "SyntaxError", 2),
        ("\nimport not_installed\n", "No module named 'not_installed'. Install it", 2),
        ("import os\nos.environ['MISSING']\n", "KeyError: 'MISSING'", 2),
        ("import json\n\njson.loads('')\n", "JSONDecodeError", 3),
        ("import sys\nsys.exit(0)\n", 'if __name__ == "__main__"', 2),
        (
            ONE_AGENT + "import surefoot\nsurefoot.run_sync(desk, 'Hi')",
            'if __name__ == "__main__"',
            5,
        ),
        (TOOL + "@tool\ndef f(x: int): ...\n", 'effect="read"', 2),
        (TOOL + "@tool(effect='read')\ndef f(x): ...\n", "type hint", 2),
        (TOOL + "@tool(effect='read')\ndef f(): ...\nAgent('a', tools=[f, f])", "Rename one", 4),
    ],
)
def test_an_app_that_does_not_import_gets_one_message_with_its_line(stage, source, said, line):
    message = surefoot("run", save("bad.py", source), "Hi", status=2).stderr
    assert message.startswith("Error: bad.py does not import.")
    assert said in message
    assert f'bad.py", line {line}\n' in message
    assert len(message.splitlines()) == 3


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("nowhere.py", "There is no file 'nowhere.py'"),
        ("no.such.module", "There is no file or module no.such.module"),
        ("Refund order 17", "There is no file 'Refund order 17'"),
        ("textwrap", "defines no Agent and no @flow"),
        (f"{APP}:nobody", "has no agent or flow named nobody. It has: helper, payout"),
        (APP, f"Name one, as in {APP}:helper"),
    ],
)
def test_an_app_or_name_that_is_not_there(spec, said):
    with pytest.raises(UsageError) as caught:
        load(spec).target()
    assert said in str(caught.value)


@pytest.mark.parametrize("encoding", [*ENCODINGS, "utf-16", "utf-16-le", "utf-16-be"])
def test_env_as_people_save_it(encoding):
    os.environ["KEPT"] = "mine"
    text = 'FIRST=1\n# 注释\n\nexport GREETING = "你好 世界"  # why\nKEPT=theirs\nDIR=C:\\my files'
    load_env(Path(save(".env", text, encoding, "\r\n")))
    found = [os.environ[name] for name in ("FIRST", "GREETING", "KEPT", "DIR")]
    assert found == ["1", "你好 世界", "mine", "C:\\my files"]


def test_env_in_another_encoding_is_refused_with_the_fix():
    with pytest.raises(UsageError, match=r"\.env.* is not .*UTF-8.* Save it as UTF-8"):
        load_env(Path(save(".env", "GREETING=你好", "gbk")))


def test_env_beside_the_app_is_read_before_it_is_imported():
    save("some/.env", "WHO=beside")
    save("some/a.py", "import os, surefoot\na = surefoot.Agent(os.environ['WHO'])")
    assert load("some/a.py").target().name == "beside"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"A=1\n\nKEY: sk-secret\nB=2\n", ".env, line 3, is not NAME=VALUE"),
        (b'A=1\nKEY="sk-secret\nB=2\n', ".env, line 2, is not NAME=VALUE"),
        (b"A=1\nKEY=sk-secret\0", ".env is not text"),
        ("A=1\nKEY=sk-secret é\n".encode("cp1252"), ".env, line 2, is not UTF-8"),
    ],
)
def test_a_bad_env_names_its_line_and_not_its_secret(data, said):
    Path(".env").write_bytes(data)
    message = surefoot("runs", status=2).stderr
    assert said in message
    assert "sk-secret" not in message
