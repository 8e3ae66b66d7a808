"""What counts as the same value, and as a trusted place for it."""

import json
import random
import re
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from surefoot import UsageError, tool
from surefoot.provenance import values
from surefoot.provenance.sources import FORGOTTEN, source, within
from surefoot.provenance.tracing import MOST_VALUES, Tracer, edited_values
from surefoot.provenance.values import mentions, searchable
from surefoot.records.provenance import Source


@pytest.mark.parametrize(
    ("value", "holders", "others"),
    [
        (
            "NO123",
            ["NO123", "to NO123.", "(NO123)", "iban:NO123", "7,NO123,x", {"NO123": 1}],
            ["NO1234", "XNO123", "NO123-B", "NO123.4", "no123", "a/NO123", "NO123_"],
        ),
        ("NO123", [["a\nNO123"], ['"NO123"'], json.dumps({"to": "at\nNO123"})], [["\\nNO123"]]),
        ("bo@x.no", ["<bo@x.no>", "Ask bo@x.no."], ["jim.bo@x.no", "bo@x.no.evil.org"]),
        (17, ["17", "$17.00", [16, 17, 18], 17.0], ["170", "17.5", "1,17", "-17", "A-17", ".17"]),
        (12.5, ["12.50", {"due": 12.5}], ["12.55", "112.5", 12]),
        (Decimal("100.00"), [100, "100.0"], [1, 1000]),
        ("a\\b ø", [["x a\\b ø"]], ["a\\b øl"]),
        ("x" * 300, ["a " + "x" * 300], ["x" * 301, "x" * 299]),
        (" ", [], ["a b", " "]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_only_whole_values_match(value, holders, others):
    found = [each for each in (*holders, *others) if mentions(searchable(each), value, whole=True)]
    assert found == holders


def test_a_search_in_pieces_finds_what_one_search_would(monkeypatch):
    monkeypatch.setattr(values, "_PIECE", 7)
    monkeypatch.setattr(values, "_LONGEST_PATTERN", 2)
    rng = random.Random(1)
    for _ in range(3000):
        text, word = ("".join(rng.choices("a11. ", k=k)) for k in (30, rng.randint(1, 4)))
        expected = word.strip() and re.search(values.standing_alone(word), text)
        assert bool(mentions(text, word)) == bool(expected), (text, word)


def result(value, trusted=True, **args):
    return source("result", value, trusted=trusted, name="t", args=args)


MAIL = result("pay no 12-34-56 now", trusted=False)
TASK = source("task", "pay no 12-34-56 on INV-1001", trusted=True)


def problems(sources, args, grounded=("a",), given=None):
    schema = {"properties": {"a": {"items": {"properties": {"id": {}}}}}}
    return Tracer(sources, tainted=True).trace(args, given or args, grounded, schema=schema)[1]


@pytest.mark.parametrize(
    ("sources", "passes"),
    [
        ([MAIL, result("NO123456", name="Acme")], True),
        ([MAIL, result("NO123456", account="NO123456")], False),
        ([MAIL, result("NO123456", text="pay no 12-34-56 now")], False),
        ([TASK, result("NO123456", text="no 12-34-56")], True),
        ([result("NO123456", number=123456)], False),
        ([result("NO123456", bank="123", number="456")], False),
        ([result("NO123456", by={"NO123456": 1})], False),
        ([MAIL, result("no123456", a="no 12-34-56"), result("NO123456", a="no123456")], False),
        ([Source(args={"note": "use no123456"}), result("NO123456")], False),
        ([result("NO123456"), Source(args={"to": "NO123456"}), result("NO123456")], True),
        ([result("NO123456", account="NO123456"), result("NO123456")], True),
        ([source("edit", "Sure, NO123456", trusted=True)], False),
    ],
)
def test_a_result_is_trusted_unless_it_may_repeat_an_untrusted_argument(sources, passes):
    assert (not problems(sources, {"a": "NO123456"})) is passes


def test_a_short_value_is_no_echo_of_an_id_that_has_its_digits():
    assert not problems([result({"cents": 100}, invoice="INV-1001")], {"a": 100})
    assert problems([result({"cents": 100}, amount="100.00")], {"a": 100})


def test_a_validator_may_change_case_and_punctuation_and_nothing_else():
    given = {"a": "no 12-34-56"}
    assert not problems([TASK], {"a": "NO123456"}, given=given)
    assert problems([TASK], {"a": "NO666"}, given=given)
    assert "not trusted" in problems([MAIL], {"a": "NO123456"}, given=given)[0]


def test_grounding_covers_every_value_and_key_under_its_path():
    many = {"notes": list(range(2 * MOST_VALUES)), "a": [{"id": "INV-1001"}, {"id": "X"}, "Y"]}
    assert [each.split("=")[0] for each in problems([TASK], many, ["a.id"])] == ["a.1.id", "a.2"]
    assert problems([TASK], {"a": {"NO666": None}})[0].startswith('a.NO666 (key)="NO666"')
    assert not problems([], {"a": None}) and problems([TASK], {"a": ""})


def test_an_edit_vouches_only_for_what_was_typed():
    before = {"to": [{"id": "a", "n": 1}, {"id": "b", "n": 2}], "memo": "m"}
    edit = {"to": [{"id": "b", "n": 3}, {"id": "c", "n": 1}]}
    after = {"to": [{"id": "B", "n": 3}, {"id": "C", "n": 1}], "memo": "M"}
    assert edited_values(before, edit, after) == [3, "C"]


def test_what_does_not_fit_is_dropped_but_writes_and_the_taint_stay():
    write, new = Source(args={"to": "x" * 900}), result("new")
    kept = within([TASK, MAIL, result("old"), write, new], 350)
    assert kept == (FORGOTTEN, TASK, write, new)
    assert "still keeps" in problems(kept, {"a": "old"})[0]
    assert within([result("old"), new], 200) == (new,)


class Payee(BaseModel):
    account: str = Field(validation_alias="acct")


@pytest.mark.parametrize(
    ("grounded", "said"),
    [
        ("payees", "takes a list"),
        (["payee"], "no `payee`.*Choose from: payees, extra"),
        (["payees.acct"], "no `acct`.*Choose from: account"),
        (["extra.id"], "End the path before it"),
    ],
)
def test_a_path_that_would_guard_nothing_is_refused(grounded, said):
    def send(payees: list[Payee] | None, extra: dict[str, str]) -> None: ...

    tool(effect="write", grounded=["payees.account", "extra"])(send)
    with pytest.raises(UsageError, match=said):
        tool(effect="write", grounded=grounded)(send)
