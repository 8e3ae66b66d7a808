"""What came of an eval."""

from __future__ import annotations

from collections import defaultdict
from xml.etree import ElementTree

from surefoot.insights.estimates import pass_k
from surefoot.records.base import Record, visible
from surefoot.records.trajectory import Trajectory


class Trial(Record):
    """One run of one case."""

    case: str
    number: int
    faults: tuple[str, ...]
    """Why it did not pass. None, if it did."""
    seconds: float
    trajectory: Trajectory
    """With the trial's `case`, and a `reward` of 1 if it passed and 0 if not."""

    @property
    def passed(self) -> bool:
        return not self.faults


class Evaluation(Record):
    name: str
    """Of the agent or flow."""
    trials: tuple[Trial, ...]
    stood_in: tuple[str, ...] = ()
    """The tools that were called, and gave a placeholder in place of running."""

    @property
    def cases(self) -> dict[str, list[Trial]]:
        cases = defaultdict(list)
        for trial in self.trials:
            cases[trial.case].append(trial)
        return dict(cases)

    @property
    def pass_rate(self) -> float:
        return sum(trial.passed for trial in self.trials) / len(self.trials)

    @property
    def pass_k(self) -> tuple[float, ...]:
        """pass^1, pass^2, ...: the chance that so many trials of a case all pass."""
        return pass_k([[trial.passed for trial in trials] for trials in self.cases.values()])

    def require(self, pass_rate: float = 1) -> None:
        """Raise `AssertionError`, with the faults, if fewer trials passed than this share."""
        __tracebackhide__ = True
        if self.pass_rate < pass_rate:
            faults = [f"{t.case}, trial {t.number}: {f}" for t in self.trials for f in t.faults]
            raise AssertionError("\n".join([f"{self.pass_rate:.0%} of trials passed.", *faults]))

    def junit(self) -> str:
        """JUnit XML, with a test for each trial."""
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=_xml(self.name),
            tests=str(len(self.trials)),
            failures=str(sum(not trial.passed for trial in self.trials)),
            errors="0",
            time=f"{sum(trial.seconds for trial in self.trials):.3f}",
        )
        properties = ElementTree.SubElement(suite, "properties")
        for k, chance in enumerate(self.pass_k, 1):
            ElementTree.SubElement(properties, "property", name=f"pass^{k}", value=f"{chance:.4f}")
        for trial in self.trials:
            test = ElementTree.SubElement(
                suite,
                "testcase",
                classname=_xml(self.name),
                name=_xml(f"{trial.case} [{trial.number}]"),
                time=f"{trial.seconds:.3f}",
            )
            if trial.faults:
                failure = ElementTree.SubElement(test, "failure", message=_xml(trial.faults[0]))
                failure.text = _xml("\n".join(trial.faults))
        ElementTree.indent(root)
        body = ElementTree.tostring(root, encoding="unicode")
        return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def _xml(text: str) -> str:
    """XML cannot hold control characters or the last two of a plane, even escaped."""
    return visible(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
