import io
from datetime import UTC, datetime

import pytest
from rich.cells import cell_len

from surefoot import Place, PlanStep, Request, RunSummary
from surefoot.cli.render.graphs import plan_graph, search_tree
from surefoot.cli.render.requests import show_request
from surefoot.cli.render.run import show_runs
from surefoot.cli.render.terminal import Screen
from surefoot.records.searches import SearchNode, SearchTree


def drawn(**after):
    steps = [PlanStep(id=id, tool="t", after=tuple(before)) for id, before in after.items()]
    return [line.plain.removesuffix("  t()")[2:] for line in plan_graph(steps)]


def screen(width):
    screen = Screen()
    screen.file, screen.width = io.StringIO(), width
    return screen


def test_a_plan_is_drawn_with_each_step_below_what_it_waits_for():
    assert drawn(d="bc", a="", b="a", c="a", e="") == [
        "●    a",
        "├─●  b",
        "● │  c",
        "●─╯  d",
        "  ●  e",
    ]


def test_a_wide_plan_names_what_each_step_waits_for():
    many = "abcdefghijkl"
    assert drawn(**dict.fromkeys(many, ""), z=many)[-1].startswith("●  z  after a, b, c")


def test_a_search_is_drawn_as_a_tree():
    nodes = (
        SearchNode(id=0),
        SearchNode(id=1, parent=0, text="4+8", value=0.9, state="chosen"),
        SearchNode(id=2, parent=0, text="8/4", value=0.1, state="pruned"),
        SearchNode(id=3, parent=1, text="12*2", visits=2),
    )
    assert [line.plain for line in search_tree(SearchTree("beam", (), nodes))] == [
        "  ● start",
        "  ├─● [0.9 chosen] 4+8",
        "  │ ╰─● [×2] 12*2",
        "  ╰─● [0.1 pruned] 8/4",
    ]


@pytest.mark.parametrize("width", [30, 50, 80])
def test_a_narrow_terminal_cuts_no_argument_and_no_id(width):
    now, narrow = datetime.now(UTC), screen(width)
    args = {"to": "张" * 90 + "末", "cents": 123456}
    request = Request(
        id="r", run_id="x", kind="approval", title="", tool="pay", args=args, requested_at=now
    )
    show_request(narrow, request)
    run = RunSummary(
        id="desk-0123456789ab", name="desk", state="waiting", task="退款" * 99, started_at=now
    )
    show_runs(narrow, [run])
    printed = narrow.file.getvalue()
    assert printed.count("张") == 90
    assert all(part in printed for part in ("末", "123456", "desk-0123456789ab  waiting"))
    assert max(map(cell_len, printed.splitlines())) <= width


def test_a_request_says_which_values_are_not_trusted_and_names_stay_text(capsys):
    event = Place(kind="event", trusted=False, name="[red]paid\x1b[2J")
    about = {"id": "r", "run_id": "run", "kind": "approval", "title": "pay"}
    provenance = {"account": (event,), "cents": ()}
    show_request(Screen(), Request(**about, requested_at=datetime.now(UTC), provenance=provenance))
    shown = " ".join(capsys.readouterr().out.split())
    assert "account NOT TRUSTED the event [red]paid\\x1b[2J" in shown
    assert "cents no source made up or computed" in shown
