"""An index changes how many sources a search looks at, and never what it finds."""

import random

from surefoot.provenance import tracing, values
from surefoot.provenance.index import Index
from surefoot.provenance.sources import FORGOTTEN, source
from surefoot.provenance.tracing import Tracer
from surefoot.records.provenance import Source

VALUES = [
    *("NO11 2222", "no112222", "NO11", "2222", "pay NO112222 now", "x", "--", "", "İİ", "i̇", "ß"),
    *("SS", "17.00", "17", "A-17", 17, 17.0, 17.5, 170, -17, 1e-7, True, "y" * 10_001 + " 17"),
]


def any_source(chance):
    value, args = chance.choice(VALUES), dict(zip("ab", chance.sample(VALUES, 2), strict=True))
    kind = chance.choice(["write", "write", "result", "result", "edit", "error", "code", "gone"])
    if kind in ("write", "gone"):
        return Source(args=args) if kind == "write" else FORGOTTEN
    trusted = kind != "error" and chance.random() < 0.8
    return source(kind, value, trusted=trusted, args=args, step=chance.randrange(1, 99))


def test_the_same_is_found_with_and_without_an_index():
    chance, args = random.Random(1), {f"v{n}": value for n, value in enumerate(VALUES[:-1])}
    for _ in range(150):
        sources = [any_source(chance) for _ in range(10)]
        first, last = sorted(chance.sample(range(11), 2))
        indexed = (first, Index(sources[first:last]))
        quick = Tracer([*sources[:first], *sources[last:]], tainted=True, indexed=indexed)
        assert quick.trace(args, args) == Tracer(sources, tainted=True).trace(args, args)


def test_a_short_text_is_searched_as_a_long_one_is(monkeypatch):
    texts = [f"{a}{b}{c}" for a in ("", "1.", "a-", " ") for b in VALUES[:-1] for c in ("", ".0")]
    cases = [(t, v, whole) for t in texts for v in VALUES[:-1] for whole in (False, True)]
    short = [values.mentions(text, value, whole=whole) for text, value, whole in cases]
    monkeypatch.setattr(values, "_SHORT_TEXT", -1)
    assert short == [values.mentions(text, value, whole=whole) for text, value, whole in cases]


def test_a_search_looks_at_no_more_of_many_writes_than_of_few(monkeypatch):
    looked, inner = [], tracing.Tracer._squashed_arguments
    monkeypatch.setattr(Tracer, "_squashed_arguments", lambda *a: looked.append(a) or inner(*a))

    def looks(count):
        looked.clear()
        writes = Index([Source(args={"account": f"NO{n:09}"}) for n in range(count)])
        found = [source("result", "NO999999999", trusted=True)]
        args = {"account": "NO999999999"}
        _, problems = Tracer(found, tainted=True, indexed=(0, writes)).trace(
            args, args, ["account"]
        )
        assert not problems
        return len(looked)

    assert looks(1_000) == looks(10)
