import json
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import UsageError
from surefoot.cli.parsing import duration_of, json_of, object_of, text_of
from surefoot.cli.render.json_output import json_text
from surefoot.records.base import visible

WANTED = {"cents": 500, "to": "张伟", "rush": True}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    "typed",
    [
        ['{"cents": 500, "to": "张伟", "rush": true}'],
        ['\'{"cents": 500, "to": "张伟", "rush": true}\''],
        ["{'cents': 500, 'to': '张伟', 'rush': True,}"],
        ["{“cents”: 500, “to”: “张伟”, “rush”: true}"],
        ['```json\n{"cents": 500, "to": "张伟", "rush": true}\n```'],
        ["cents=500", "to=张伟", "rush=yes"],
        ['{"cents": 1, "to": "张伟", "rush": true}', "cents=500"],
    ],
)
def test_an_object_as_people_type_it(typed):
    assert object_of(typed, "--args", like={"cents": 1, "rush": False}) == WANTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_an_object_as_people_save_it(encoding):
    text = json.dumps(WANTED, ensure_ascii=False, indent=2)
    Path("my args.json").write_text(text, encoding, newline="\r\n")
    assert object_of(["@my args.json"], "--args") == WANTED


@pytest.mark.parametrize("encoding", ["gbk"])
def test_an_object_in_another_encoding_is_refused_with_the_fix(encoding):
    Path("args.json").write_text(json.dumps(WANTED, ensure_ascii=False), encoding)
    with pytest.raises(UsageError, match=r"args\.json.* is not .*UTF-8.* Save it as UTF-8"):
        object_of(["@args.json"], "--args")


def test_a_value_is_text_where_text_was():
    assert object_of(["order=007", "n=7"], "", like={"order": "1", "n": 1}) == {
        "order": "007",
        "n": 7,
    }


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("{cents: 500}", "line 1, column 2"),
        ('{"cents": 1, "cents": 900}', "'cents' 2 times"),
        ("{'cents': 1, 'cents': 900}", "'cents' 2 times"),
        ('{"cents": NaN}', "not a JSON number"),
        ("cents=1,000", "cents is not JSON"),
        ("[1]", "takes a JSON object"),
        ("@gone.json", "There is no file gone.json"),
        pytest.param("[" * 100_000, "too deeply", id="deep"),
    ],
)
def test_nothing_is_guessed(typed, said):
    with pytest.raises(UsageError, match=said):
        object_of([typed], "--args", like={"cents": 1})


def test_text_may_begin_with_an_at():
    assert text_of("@ana please look") == "@ana please look"
    assert text_of("@@ana") == "@ana"


def test_durations():
    assert duration_of("1h 30m") == duration_of("1.5H") == timedelta(minutes=90)
    for typed in ("90", "", "5 months", "-1s", "999999999d999999999d"):
        with pytest.raises(UsageError, match="like 90s"):
            duration_of(typed)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(JSON)
def test_printed_json_hides_nothing_and_reads_back(value):
    printed = json_text([value, "\x9b\u202e\U000e0041"])
    assert visible(printed) == printed
    assert json_of(printed, "") == [value, "\x9b\u202e\U000e0041"]
