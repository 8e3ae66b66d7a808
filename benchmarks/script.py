"""The work that every contender is given: the task, what the tool returns, and the right answer."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Iterable
from typing import Any, NamedTuple

MODEL = "scripted"
INSTRUCTIONS = "Fetch the records that the task needs, then answer."
REMARK = "I will fetch the next record, and then see whether the task needs any more. " * 3
RESULT_BYTES = 2048
MOST_TURNS = 100_000
TASK_MARK = "Task: "

_LAYER = 10


def task(kind: str, **settings: object) -> str:
    """The endpoint keeps no state, so a task tells it how to reply."""
    return TASK_MARK + json.dumps({"kind": kind, **settings})


def is_streamed(task: str) -> bool:
    return bool(json.loads(task.removeprefix(TASK_MARK)).get("reply_seconds"))


def keys(turn: int, calls: int) -> list[str]:
    return [f"{turn}-{call}" for call in range(calls)]


def record(key: str) -> str:
    """Different for each key, and no easier to compress than prose is."""
    return f"{key} {hashlib.shake_128(key.encode()).hexdigest(RESULT_BYTES // 2)}"[:RESULT_BYTES]


def answer(results: Iterable[str]) -> str:
    """A digest of the tool results in the last prompt, which shows that none was lost."""
    return hashlib.sha256("\n".join(sorted(results)).encode()).hexdigest()


def right_answer(turns: int, calls: int) -> str:
    return answer(record(key) for turn in range(1, turns) for key in keys(turn, calls))


class Graph(NamedTuple):
    steps: list[dict[str, Any]]
    in_waves: float
    """The seconds that it would take if each layer waited for the whole of the one before."""


def graph(size: int, critical_path: float) -> Graph:
    """Layers of ten steps of uneven length. Each step waits for two of the layer before."""
    chance = random.Random(6)
    lengths = [chance.lognormvariate(0, 0.8) for _ in range(size)]
    after: list[list[int]] = []
    ends: list[float] = []
    for step, length in enumerate(lengths):
        layer = step - step % _LAYER
        after.append(chance.sample(range(layer - _LAYER, layer), 2) if layer else [])
        ends.append(length + max((ends[earlier] for earlier in after[step]), default=0))
    scale = critical_path / max(ends)
    steps = [
        {
            "id": f"s{step}",
            "tool": "work",
            "args": {"key": f"s{step}", "seconds": length * scale},
            "after": [f"s{earlier}" for earlier in after[step]],
        }
        for step, length in enumerate(lengths)
    ]
    waves = sum(max(lengths[layer : layer + _LAYER]) for layer in range(0, size, _LAYER))
    return Graph(steps, waves * scale)
