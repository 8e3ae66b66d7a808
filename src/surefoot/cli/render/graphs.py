"""Plans drawn as graphs, and searches as trees."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.text import Text

from surefoot.cli.render.terminal import brief, padded, text
from surefoot.records.base import call_text
from surefoot.records.plans import Plan, PlanStep
from surefoot.records.searches import SearchTree

_MAX_LANES = 10
_NODE = "●"
_STEP_STYLES = {"done": "green", "running": "cyan", "failed": "red", "skipped": "dim"}
_NODE_STYLES = {"chosen": "green", "failed": "red", "pruned": "dim"}


def has_new_steps(plan: Plan, before: Plan | None) -> bool:
    """A planner that has nothing to add shows only the steps that it had finished."""
    earlier = before.steps if before else ()
    return any(step not in earlier for step in plan.steps)


def plan_graph(steps: Sequence[PlanStep], states: Mapping[str, str] | None = None) -> list[Text]:
    """A row for each step, with a line down to each step that waits for it."""
    steps = _in_order(steps)
    rows = _lanes(steps)
    drawn = max(map(len, rows), default=0) < 2 * _MAX_LANES
    lanes_width = max(map(len, rows), default=0) if drawn else 1
    names = [brief(step.id, 24) for step in steps]
    names_width = max(map(cell_len, names), default=0)
    lines = []
    for step, name, row in zip(steps, names, rows, strict=True):
        state = "" if states is None else states.get(step.id, "waiting")
        style = _STEP_STYLES.get(state, "")
        left, _, right = (row if drawn else _NODE).ljust(lanes_width).partition(_NODE)
        after = "" if drawn or not step.after else f"after {brief(', '.join(step.after), 60)}: "
        work = call_text(step.tool, step.args, 400) if step.tool else brief(step.task or "")
        lines.append(
            text(
                *("  ", (left, "dim"), (_NODE, style), (right, "dim"), "  "),
                (padded(name, names_width + 2), "cyan"),
                (state and f"{state:8} ", style),
                (after, "dim"),
                ("" if step.tool else "model: ", "magenta"),
                work,
            )
        )
    return lines


def _in_order(steps: Sequence[PlanStep]) -> list[PlanStep]:
    """As written, but none before what it waits for. A custom strategy may show any graph."""
    left, ordered = list(steps), []
    while left:
        unplaced = {step.id for step in left}
        ready = next((step for step in left if unplaced.isdisjoint(step.after)), left[0])
        left.remove(ready)
        ordered.append(ready)
    return ordered


def _lanes(steps: Sequence[PlanStep]) -> list[str]:
    """A step keeps its lane until the last step that waits for it."""
    last_use = {id: row for row, step in enumerate(steps) for id in step.after}
    lanes: dict[int, str] = {}
    rows: list[str] = []
    above = None
    for row, step in enumerate(steps):
        joined = [lane for lane, id in lanes.items() if id in step.after]
        ended = [lane for lane in joined if last_use[lanes[lane]] == row]
        # A node right under another would seem to wait for it.
        free = (lane for lane in range(len(lanes) + 2) if lane not in lanes and lane != above)
        own = above = min(ended) if ended else next(free)
        first, last = min([own, *joined]), max([own, *joined])
        cells = []
        for lane in range(max([own, *lanes]) + 1):
            side = 0 if lane == first else 2 if lane == last else 1
            if lane == own:
                cell = _NODE
            elif lane in joined:
                cell = ("╰┴╯" if lane in ended else "├┼┤")[side]
            else:
                cell = "│" if lane in lanes else "─" if first < lane < last else " "
            cells.append(cell + ("─" if first <= lane < last else " "))
        rows.append("".join(cells).rstrip())
        lanes = {lane: id for lane, id in lanes.items() if lane not in ended}
        if last_use.get(step.id, row) > row:
            lanes[own] = step.id
    return rows


def search_tree(tree: SearchTree) -> list[Text]:
    youngest = {node.parent: node.id for node in tree.nodes}
    lines, trunks = [], list[str]()
    for depth, node in tree.walk():
        is_last = youngest[node.parent] == node.id
        del trunks[max(depth - 1, 0) :]
        branch = "".join(trunks) + ("╰─" if is_last else "├─") if depth else ""
        if depth:
            trunks.append("  " if is_last else "│ ")
        style = _NODE_STYLES.get(node.state, "")
        facts = [
            *([] if node.value is None else [f"{node.value:.3g}"]),
            *([f"×{node.visits}"] if node.visits else []),
            *([node.state] if style else []),
        ]
        about = (f"[{' '.join(facts)}] " if facts else "", "dim")
        words = (brief(node.text) or "start", style)
        lines.append(text("  ", (branch, "dim"), (f"{_NODE} ", style), about, words))
    return lines
