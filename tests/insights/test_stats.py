"""`stats`: its figures against independent calculations, its advice, and the files it reads."""

import gzip
import itertools
import json
import random
import re
from collections import defaultdict

import pytest

from surefoot import Limits, UsageError
from surefoot.insights.estimates import Chains, Rate
from surefoot.insights.exports import load_trajectories
from surefoot.insights.stats import summarize
from surefoot.testing import call, load_trajectory, serve
from tests.apps import store
from tests.support import DATA, needs_data

TAUBENCH = DATA / "taubench" / "trajectories.jsonl.gz"


def conversation(*calls, **about):
    messages = [{"role": "user", "content": "Héllo"}]
    for name, args, result in calls:
        asked = {"id": "c", "function": {"name": name, "arguments": json.dumps(args)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
        messages.append({"role": "tool", "tool_call_id": "c", "content": result})
    return {"messages": [*messages, {"role": "assistant", "content": "Bye"}], **about}


def stats_of(tmp_path, conversations):
    (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, conversations)))
    return summarize(load_trajectories(tmp_path / "c.jsonl"))


@needs_data("taubench")
def test_taubench_agrees_with_counting_by_hand(cli):
    with gzip.open(TAUBENCH, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    stats = json.loads(cli("stats", TAUBENCH, "--json").stdout)
    rewards = defaultdict(list)
    for row in rows:
        rewards[row["task_id"]].append(row["reward"])
    draws = [
        [all(draw) for case in rewards.values() for draw in itertools.combinations(case, k)]
        for k in (1, 2, 3, 4)
    ]
    assert stats["pass_k"] == pytest.approx([sum(each) / len(each) for each in draws])
    assert (stats["success"]["count"], stats["runs"]) == (sum(draws[0]), 136)
    assert stats["success_means"] == "reward"
    assert stats["success_by_case"]["low"] < stats["success"]["low"]
    told = [m for row in rows for m in row["messages"] if m["role"] == "tool"]
    for tool in stats["tools"]:
        results = [m["content"] for m in told if m["name"] == tool["name"]]
        failed = sum(result.startswith("Error") for result in results)
        assert (tool["failures"]["count"], tool["failures"]["of"]) == (failed, len(results))

    def spelt(row):
        said = (m["name"] if m["role"] == "tool" else m["role"] for m in row["messages"])
        return f" {' '.join(word for word in said if word != 'assistant')} "

    flows = [advice for advice in stats["advice"] if advice["kind"] == "flow"]
    assert flows[0]["tools"] == ["get_user_details", "get_reservation_details"]
    for advice in flows:
        pattern = " " + "".join(f"({tool} )+" for tool in advice["tools"])
        assert advice["runs"] == sum(bool(re.search(pattern, spelt(row))) for row in rows)


def test_intervals_and_p_match_known_values():
    rate = Rate.among([True] * 81 + [False] * 182)  # Newcombe (1998), the first example.
    assert (rate.low, rate.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert Chains([(2, True), *[(2, False)] * 3]).per_step().value == pytest.approx(0.5)
    dice = random.Random(1)
    lengths = [dice.randint(1, 25) for _ in range(3000)]
    chains = Chains([(n, dice.random() < 0.92**n) for n in lengths])
    p = chains.per_step()
    assert 0.91 < p.low < 0.92 < p.high < 0.93
    assert chains.explains(p.value)
    flat = Chains([(n, dice.random() < 0.5) for n in lengths])
    assert not flat.explains(flat.per_step().value)


def test_advice_tells_dependent_calls_from_independent_ones_and_retries_that_pay(tmp_path):
    calls = [
        ("find", {"name": "bo"}, '{"id": "u-71"}'),
        ("profile", {"id": "u-71"}, "nice"),
        ("weather", {"city": "Oslo"}, "Error: busy"),
        ("weather", {"city": "Oslo"}, "cold"),
        ("save", {"n": 1}, "saved"),
    ]
    runs = [conversation(*calls, reward=n % 2, effects={"save": "write"}) for n in range(20)]
    advice = stats_of(tmp_path, runs).advice
    assert [(each.kind, each.tools) for each in advice] == [
        ("flow", ("find", "profile", "weather", "save")),
        ("retry", ("weather",)),
        ("shorten", ()),
    ]
    assert "raise retries=" in advice[1].text
    assert "keep a run to 1 step;" in advice[2].text
    free = [conversation(calls[0], calls[3], reward=1)] * 20
    assert not stats_of(tmp_path, free[:19]).advice
    assert [each.kind for each in stats_of(tmp_path, free).advice] == ["flow", "parallel"]


async def test_exports_are_measured_by_how_their_runs_ended(cli, tmp_path):
    def model(messages):
        return "Done." if messages[-1].role == "tool" else call("get_order", order_id="404")

    async with serve(store.desk, model=model) as client:
        for turns in (1, 2):
            run = await client.start(store.desk, "Go", limits=Limits(max_turns=turns))
            await run.result()
            trajectory = await run.trajectory()
            (tmp_path / f"{turns}.json").write_text(trajectory.model_dump_json(indent=1))
    assert load_trajectory(tmp_path / "2.json") == trajectory
    said = cli("stats", "desk", ".", "2.json").stdout
    for part in ("that the run completed", "1 of 2: 50.0%", "max_turns 1", "Too few runs"):
        assert part in said
    assert re.search(r"get_order +2 +2 ", said)


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: "\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig"),
        lambda rows: json.dumps(rows, indent=2, ensure_ascii=False).encode("utf-16"),
        lambda rows: "".join(json.dumps(row, indent=2) for row in rows).encode("utf-16-le"),
        lambda rows: gzip.compress(json.dumps(rows).encode("utf-16")),
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, save):
    (tmp_path / "f").write_bytes(
        save([conversation(reward=1), conversation(reward=0.5), conversation()])
    )
    runs = load_trajectories(tmp_path / "f")
    assert [(run.task, run.reward) for run in runs] == [("Héllo", r) for r in (1, 0.5, None)]
    stats = summarize(runs)
    assert (stats.success_means, stats.success.count) == ("mixed", 2)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b'{"format": 2, "steps": "new"}', "in format 2, and this Surefoot reads up to 1"),
        (b'{"format": 1}', "run_id: Field required"),
        (b'{"messages": []}\n{"messages": [', "line 2, is not JSON"),
        (b'{"messages": [], "reward": NaN}', "NaN is not a JSON value"),
        (b'{"messages": [], "reward": "good"}', "reward"),
        (b'{"messages": [{"role": "tool"}]}', r"messages\[0\] is a tool result"),
        (b"[1]", "neither a trajectory"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-9], "damaged gzip"),
        (b"", "holds no trajectory"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(tmp_path, data, said):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(UsageError, match=said):
        load_trajectories(tmp_path / "f")
